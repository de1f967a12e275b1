package custom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"npulab/npu"
	"npulab/npu/internal/usercode"
	"npulab/npu/ref"
)

// As sets the type in which [Check] gives a kernel its operands of any float type. It is F32 by default.
func As(dtype npu.DType) Option { return func(s *settings) { s.dtype = dtype } }

// Check runs a registered kernel beside a reference, on awkward sizes and
// values, and reports the error in units in the last place of the output's type.
//
// The reference is a Go function in a form that [Register] takes, best in
// float64; or a function that builds a graph, such as [npu.GELU], which is
// evaluated in F64. A fault of either is an error.
func Check(name string, reference any, opts ...Option) (*Report, error) {
	k, err := lookup(name)
	if err != nil {
		return nil, err
	}
	c := &checker{settings: newSettings(opts), kernel: k, random: rand.New(rand.NewPCG(2, 2))}
	switch {
	case k.Run == nil:
		return nil, fmt.Errorf("kernel %s is in the tile language; run it in a graph, and use ref.Compare", name)
	case !c.dtype.IsFloat():
		return nil, fmt.Errorf("custom.As takes a float type, not %v", c.dtype)
	}
	if c.reference, err = referenceOf(k, reference); err != nil {
		return nil, err
	}
	report := &Report{Kernel: name}
	for _, values := range valueClasses {
		result := Case{Name: values.name}
		for _, size := range values.sizes {
			if err := c.compare(&result, size, values.draw); err != nil {
				return nil, fmt.Errorf("on %s, at size %d: %w", values.name, size, err)
			}
		}
		report.Cases = append(report.Cases, result)
		report.MaxULPs = max(report.MaxULPs, result.MaxULPs)
	}
	return report, nil
}

// floatFormat is what a ULP needs of a type.
type floatFormat struct{ digits, minExponent, maxExponent int }

var floatFormats = map[npu.DType]floatFormat{
	npu.F16: {11, -14, 15}, npu.BF16: {8, -126, 127}, npu.F32: {24, -126, 127}, npu.F64: {53, -1022, 1023},
}

type draw func(r *rand.Rand, f floatFormat) float64

func signed(r *rand.Rand, x float64) float64 { return x * float64(2*r.IntN(2)-1) }

func ordinary(r *rand.Rand, _ floatFormat) float64 { return r.NormFloat64() }

// among mixes special values with ordinary ones, so that each meets all others.
func among(special ...float64) draw {
	return func(r *rand.Rand, _ floatFormat) float64 {
		if r.IntN(2) == 0 {
			return r.NormFloat64()
		}
		return signed(r, special[r.IntN(len(special))])
	}
}

var usualSizes = []int{3, 256}

var valueClasses = []struct {
	name  string
	sizes []int
	draw  draw
}{
	{"ordinary values", []int{1024}, ordinary},
	{"tails", []int{1, 2, 3, 5, 7, 9, 15, 17, 31, 33, 63, 65, 127, 129, 257, 2049}, ordinary},
	{"up to ±32", usualSizes, func(r *rand.Rand, _ floatFormat) float64 { return signed(r, 32*r.Float64()) }},
	{"zeros and ones", usualSizes, among(0, 0, 1)},
	{"denormals", usualSizes, func(r *rand.Rand, f floatFormat) float64 {
		return signed(r, math.Ldexp(1+r.Float64(), f.minExponent-1-r.IntN(f.digits-1)))
	}},
	{"huge values", usualSizes, func(r *rand.Rand, f floatFormat) float64 {
		return signed(r, math.Ldexp(1+0.99*r.Float64(), f.maxExponent-r.IntN(f.maxExponent/2)))
	}},
	{"infinities", usualSizes, among(math.Inf(1))},
	{"NaN", usualSizes, among(math.NaN())},
}

// evaluator has the form of [npu.Kernel.Run].
type evaluator func(ctx context.Context, output int, out []float64, in [][]float64, rows []npu.Shape) error

type checker struct {
	*settings
	kernel    *npu.Kernel
	reference evaluator
	random    *rand.Rand
}

// compare tries one size: of an element-wise kernel's operands, or of the first named axis.
func (c *checker) compare(result *Case, size int, value draw) error {
	k := c.kernel
	shapes, count := usercode.RowsOf(k, size, 3), size
	in, out := make([]npu.Shape, len(k.In)), make([]npu.Shape, len(k.Out))
	if shapes != nil {
		var err error
		if out, err = k.OutputRows(shapes); err != nil {
			return err
		}
		in, count = shapes, max(2, 64/size)
	}
	inputs, widest := make([][]float64, len(in)), npu.DType(0)
	for i, o := range k.In {
		dtype := cmp.Or(o.DType, c.dtype)
		if dtype.IsFloat() && dtype.Bits() > widest.Bits() {
			widest = dtype
		}
		for range count * in[i].Len() {
			x := float64(c.random.IntN(256) - 128)
			if dtype.IsFloat() {
				x = value(c.random, floatFormats[dtype])
			}
			inputs[i] = append(inputs[i], dtype.Round(x))
		}
	}
	for output, o := range k.Out {
		got, want := make([]float64, count*out[output].Len()), make([]float64, count*out[output].Len())
		if err := k.Run(c.ctx, output, got, inputs, shapes); err != nil {
			return err
		}
		if err := c.reference(c.ctx, output, want, inputs, shapes); err != nil {
			return err
		}
		dtype := cmp.Or(o.DType, widest, npu.F32)
		for i := range got {
			result.add(dtype, dtype.Round(got[i]), want[i], func() string {
				if shapes != nil {
					return fmt.Sprintf("element %d of output %d, rows %v", i%out[output].Len(), output, shapes[0])
				}
				return elementText(inputs, i)
			})
		}
	}
	return nil
}

func referenceOf(k *npu.Kernel, fn any) (evaluator, error) {
	f, value := reflect.ValueOf(fn), reflect.TypeFor[*npu.Value]()
	if f.Kind() != reflect.Func || f.IsNil() || f.Type().NumIn() == 0 || f.Type().In(0) != value {
		reference, err := usercode.Reference(k, goFunction(fn))
		if err != nil {
			return nil, err
		}
		return reference.Run, nil
	}
	values := func(n int) []reflect.Type { return slices.Repeat([]reflect.Type{value}, n) }
	if want := reflect.FuncOf(values(len(k.In)), values(len(k.Out)), false); !f.Type().ConvertibleTo(want) {
		return nil, fmt.Errorf("kernel %s: a reference that builds a graph must be a %v, not a %T", k.Name, want, fn)
	}
	return func(ctx context.Context, output int, out []float64, in [][]float64, rows []npu.Shape) error {
		g := npu.NewGraph("reference")
		args := make([]reflect.Value, len(in))
		for i, values := range in {
			var row npu.Shape
			if rows != nil {
				row = rows[i]
			}
			t, err := npu.FromValues(npu.F64, values, append([]int{len(values) / row.Len()}, row...)...)
			if err != nil {
				return err
			}
			args[i] = reflect.ValueOf(g.Const("", t))
		}
		y, err := ref.Eval(f.Call(args)[output].Interface().(*npu.Value), ref.WithContext(ctx))
		if err == nil && y.Len() != len(out) {
			err = errors.New("the reference's result does not have the shape of the kernel's")
		}
		if err == nil {
			copy(out, y.Float64s())
		}
		return err
	}, nil
}
