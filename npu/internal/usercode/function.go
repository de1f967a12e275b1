package usercode

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/internal/scalar"
)

// Function is a Go function, with hooks that work only if it was written in a cell. The caller supplies
// the hooks, so that a program that only loads kernels does not link go/ssa.
type Function struct {
	Value any
	// Translate may fail, and the function then runs as it is.
	Translate func(fn any) (*scalar.Program, error)
	// Isolate is set for a cell's function, which can be stopped.
	Isolate func(ctx context.Context, body func()) error
}

// function is a Go function that is called as it is.
type function struct {
	reflect.Value
	overSlices bool
	// inputs and outputs are what it has if no signature says otherwise.
	inputs, outputs int
	// One over slices takes so many of them, and then so many ints.
	slices, sizes int

	guard
}

func isFloat(t reflect.Type) bool { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }

func newFunction(fn Function) (*function, error) {
	f := &function{Value: reflect.ValueOf(fn.Value), guard: guard{isolate: fn.Isolate}}
	if f.isolate == nil {
		f.isolate = isolateCompiled
	}
	if f.Kind() == reflect.Func && !f.IsNil() && !f.Type().IsVariadic() {
		t := f.Type()
		scalars := 0
		for in := range t.Ins() {
			switch {
			case isFloat(in):
				scalars++
			case in.Kind() == reflect.Slice && isFloat(in.Elem()) && f.sizes == 0:
				f.slices++
			case in == reflect.TypeFor[int]():
				f.sizes++
			}
		}
		results := slices.Collect(t.Outs())
		if scalars > 0 && scalars == t.NumIn() && len(results) > 0 && !slices.ContainsFunc(results, func(t reflect.Type) bool { return !isFloat(t) }) {
			f.inputs, f.outputs = scalars, len(results)
			return f, nil
		}
		if f.slices > 1 && f.slices+f.sizes == t.NumIn() && len(results) == 0 {
			f.overSlices, f.inputs, f.outputs = true, f.slices-1, 1
			return f, nil
		}
	}
	return nil, fmt.Errorf("it must be a function of floats, as func(x float64) float64, or of slices of them with the outputs first, as func(y, x []float32); it is a %T", fn.Value)
}

func (f *function) callOnElements(b *batch) error {
	switch fn := f.Interface().(type) {
	case func(float64) float64:
		for i, x := range b.in[0] {
			b.out[i] = fn(x)
		}
	case func(float32) float32:
		for i, x := range b.in[0] {
			b.out[i] = float64(fn(float32(x)))
		}
	case func(float64, float64) float64:
		for i, x := range b.in[0] {
			b.out[i] = fn(x, b.in[1][i])
		}
	default:
		args := make([]reflect.Value, len(b.in))
		for i := range args {
			args[i] = reflect.New(f.Type().In(i)).Elem()
		}
		for i := range b.out {
			for j, arg := range args {
				arg.SetFloat(b.in[j][i])
			}
			b.out[i] = f.Call(args)[b.output].Float()
		}
	}
	return nil
}

// unwritten is a NaN that no arithmetic gives, and that a float32 can hold.
var unwritten = float64(math.Float32frombits(0x7fc5a5a5))

func (f *function) callOnRows(k *npu.Kernel, b *batch) error {
	shapes := slices.Concat(b.outShape, b.inShape)
	args, data := make([]reflect.Value, len(shapes)), make([]floatSlice, len(shapes))
	for i, shape := range shapes {
		args[i] = reflect.MakeSlice(f.Type().In(i), shape.Len(), shape.Len())
		data[i] = floatsOf(args[i])
	}
	if f.sizes > 0 {
		for _, name := range axisNames(k.In) {
			i := slices.IndexFunc(k.In, func(o npu.Operand) bool { return slices.Contains(o.Axes, name) })
			args = append(args, reflect.ValueOf(b.inShape[i][slices.Index(k.In[i].Axes, name)]))
		}
	}
	blank, results := slices.Repeat([]float64{unwritten}, longest(nil, b.outShape)), make([]float64, longest(nil, b.outShape))
	for row := range b.rows {
		for i, shape := range b.outShape {
			data[i].set(blank[:shape.Len()])
		}
		for i, shape := range b.inShape {
			data[len(k.Out)+i].set(b.in[i][row*shape.Len():][:shape.Len()])
		}
		f.Call(args)
		for i, shape := range b.outShape {
			values := results[:shape.Len()]
			data[i].get(values)
			if at := slices.IndexFunc(values, func(v float64) bool { return math.Float64bits(v) == math.Float64bits(unwritten) }); at >= 0 {
				return fmt.Errorf("it left element %d of output %d unwritten, or read it before writing it; that has %d", at, i, len(values))
			}
			if i == b.output {
				copy(b.out[row*len(values):], values)
			}
		}
	}
	return nil
}

// floatSlice is an argument of one width or the other.
type floatSlice struct {
	narrow []float32
	wide   []float64
}

func floatsOf(v reflect.Value) floatSlice {
	if v.Type().Elem().Kind() == reflect.Float32 {
		return floatSlice{narrow: unsafe.Slice((*float32)(v.UnsafePointer()), v.Len())}
	}
	return floatSlice{wide: unsafe.Slice((*float64)(v.UnsafePointer()), v.Len())}
}

func (s floatSlice) set(values []float64) {
	copy(s.wide, values)
	simd.ToFloat32(s.narrow, values)
}

func (s floatSlice) get(values []float64) {
	copy(values, s.wide)
	simd.ToFloat64(values[:len(s.narrow)], s.narrow)
}
