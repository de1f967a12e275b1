package ref

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"

	"npulab/internal/abort"
	"npulab/internal/simd"
	"npulab/npu"
)

// call is the name of the array function that the user called.
type call string

func (c call) fail(format string, args ...any) {
	panic(fmt.Errorf("ref.%s: %w", string(c), fmt.Errorf(format, args...)))
}

func (c call) checked(t *npu.Tensor, err error) *npu.Tensor {
	if err != nil {
		c.fail("%w", err)
	}
	return t
}

func (c call) zeros(dtype npu.DType, shape npu.Shape) *npu.Tensor {
	return c.checked(npu.Zeros(dtype, shape...))
}

// dense stores a view in row-major order.
func (c call) dense(x strided) *npu.Tensor {
	if shape := x.shape(); slices.Contains(shape, 0) {
		return c.zeros(x.dtype, shape)
	}
	var t *npu.Tensor
	err := abort.Try(func() { t, _ = newEvaluator(nil).tensor(x) })
	return c.checked(t, err)
}

// axis counts an axis of a tensor of the given rank from the front.
func (c call) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		c.fail("axis %d is out of range for %d axes", axis, rank)
	}
	return (axis + rank) % rank
}

// axes is [call.axis] for a list, in which none may come twice.
func (c call) axes(axes []int, rank int) []int {
	resolved := make([]int, 0, len(axes))
	for _, a := range axes {
		if slices.Contains(resolved, c.axis(a, rank)) {
			c.fail("axis %d is given twice", a)
		}
		resolved = append(resolved, c.axis(a, rank))
	}
	return resolved
}

// Array makes a tensor of a Go number or bool, of slices or arrays of those
// nested to any depth, of a slice of tensors, or of a gonum matrix or vector.
// The type follows Go's: int gives I64, and float64 gives F64.
//
// Every parameter of type any that stands for an array takes the same.
func Array(values any) *npu.Tensor { return call("Array").array(values) }

var goTypes = map[reflect.Kind]npu.DType{
	reflect.Bool: npu.Bool, reflect.Float32: npu.F32, reflect.Float64: npu.F64,
	reflect.Int: npu.I64, reflect.Int8: npu.I8, reflect.Int16: npu.I16, reflect.Int32: npu.I32, reflect.Int64: npu.I64,
	reflect.Uint: npu.U64, reflect.Uint8: npu.U8, reflect.Uint16: npu.U16, reflect.Uint32: npu.U32, reflect.Uint64: npu.U64,
}

func (c call) array(x any) *npu.Tensor { return c.nested(x, 0) }

// maxNesting stops a slice that holds itself.
const maxNesting = 32

func (c call) nested(x any, depth int) *npu.Tensor {
	v := reflect.ValueOf(x)
	if x == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		c.fail("an operand is nil; if it came from a Feed, check its name")
	}
	switch x := x.(type) {
	case *npu.Tensor:
		if x.DType() == 0 {
			c.fail("an operand is the zero Tensor; make one with ref.Array or ref.Zeros")
		}
		return x
	case *npu.Value:
		c.fail("%q is a node of a graph, and has no values yet; use package npu on it, or ref.Eval first", x.Name())
	case mat.Matrix:
		return c.fromMatrix(x)
	}
	if dtype := goTypes[v.Kind()]; dtype != 0 {
		return c.numbers(dtype, nil, func(int) reflect.Value { return v })
	}
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		c.fail("a %T is not an array; give a tensor, a number, a slice of numbers or a gonum matrix", x)
	}
	if depth == maxNesting {
		c.fail("the slices nest more than %d deep", maxNesting)
	}
	if dtype := goTypes[v.Type().Elem().Kind()]; dtype != 0 {
		return c.numbers(dtype, npu.Shape{v.Len()}, v.Index)
	}
	if v.Len() == 0 {
		return c.zeros(npu.F64, npu.Shape{0})
	}
	rows := make([]*npu.Tensor, v.Len())
	for i := range rows {
		rows[i] = c.nested(v.Index(i).Interface(), depth+1)
	}
	return c.stack(0, rows)
}

func (c call) numbers(dtype npu.DType, shape npu.Shape, at func(int) reflect.Value) *npu.Tensor {
	t := c.zeros(dtype, shape)
	for i := range t.Len() {
		switch v := at(i); {
		case v.CanFloat():
			dtype.Encode(t.Bytes(), i, []float64{v.Float()})
		case v.CanInt():
			putInteger(dtype, t.Bytes(), i, v.Int())
		case v.CanUint():
			putInteger(dtype, t.Bytes(), i, int64(v.Uint()))
		case v.Bool():
			t.Bytes()[i] = 1
		}
	}
	return t
}

func (c call) fromMatrix(m mat.Matrix) *npu.Tensor {
	rows, columns := m.Dims()
	shape := npu.Shape{rows, columns}
	if _, isVector := m.(*mat.VecDense); isVector {
		shape = shape[:1]
	}
	t := c.zeros(npu.F64, shape)
	for i := range t.Len() {
		simd.As[float64](t.Bytes())[i] = m.At(i/columns, i%columns)
	}
	return t
}

// Matrix copies an array of two axes to a gonum matrix. One axis gives a column.
func Matrix(x any) *mat.Dense {
	const c call = "Matrix"
	t := c.array(x)
	shape := t.Shape()
	if len(shape) < 1 || len(shape) > 2 || t.Len() == 0 {
		c.fail("a matrix needs one or two axes and at least one element, not shape %v", shape)
	}
	return mat.NewDense(shape[0], t.Len()/shape[0], t.Float64s())
}

// Item returns the only element of x.
func Item(x any) float64 {
	const c call = "Item"
	t := c.array(x)
	if t.Len() != 1 {
		c.fail("shape %v has %d elements, not one; use Index first, or the method Float64s", t.Shape(), t.Len())
	}
	return t.Float64s()[0]
}

// Zeros returns an F32 tensor of zeros.
func Zeros(shape ...int) *npu.Tensor { return call("Zeros").zeros(npu.F32, shape) }

// Ones returns an F32 tensor of ones.
func Ones(shape ...int) *npu.Tensor { return call("Ones").broadcastTo(Array(float32(1)), shape) }

// Full returns a tensor filled with value, and of its type; but a float64 gives F32.
func Full(value any, shape ...int) *npu.Tensor {
	const c call = "Full"
	if v, ok := value.(float64); ok {
		value = float32(v)
	}
	return c.broadcastTo(c.array(value), shape)
}

// Eye returns the F32 identity matrix of size n.
func Eye(n int) *npu.Tensor {
	t := call("Eye").zeros(npu.F32, npu.Shape{n, n})
	for i := range n {
		floats(t.Bytes())[i*n+i] = 1
	}
	return t
}

// Arange counts from start up to, but not including, stop. It takes (stop),
// (start, stop) or (start, stop, step). Integers give I64, and floats F32.
func Arange(bounds ...any) *npu.Tensor {
	const c call = "Arange"
	if len(bounds) == 1 {
		bounds = []any{0, bounds[0]}
	}
	if len(bounds) == 2 {
		bounds = []any{bounds[0], bounds[1], 1}
	}
	given := c.array(bounds)
	if !slices.Equal(given.Shape(), npu.Shape{3}) {
		c.fail("it takes one, two or three numbers")
	}
	v := given.Float64s()
	size := max(0, math.Ceil((v[1]-v[0])/v[2]))
	if !given.DType().IsFloat() && v[2] != 0 {
		n := integers(c.cast(given, npu.I64))
		if size = max(0, math.Ceil(float64(n[1]-n[0])/v[2])); math.Abs(v[1]-v[0]) < 1<<62 {
			t := c.zeros(npu.I64, npu.Shape{int(size)})
			for i := range t.Len() {
				putInteger(npu.I64, t.Bytes(), i, n[0]+int64(i)*n[2])
			}
			return t
		}
		size = math.Inf(1)
	}
	if v[2] == 0 || !(size < 1<<62) {
		c.fail("it cannot count from %v to %v in steps of %v", v[0], v[1], v[2])
	}
	return c.steps(v[0], v[2], int(size))
}

// Linspace returns n evenly spaced F32 values, from start to stop inclusive.
func Linspace(start, stop float64, n int) *npu.Tensor {
	t := call("Linspace").steps(start, (stop-start)/float64(max(n-1, 1)), n)
	if n > 1 {
		floats(t.Bytes())[n-1] = float32(stop)
	}
	return t
}

func (c call) steps(start, step float64, n int) *npu.Tensor {
	t := c.zeros(npu.F32, npu.Shape{n})
	for i := range n {
		floats(t.Bytes())[i] = float32(start + float64(float64(i)*step))
	}
	return t
}
