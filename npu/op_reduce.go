package npu

import (
	"fmt"
	"math"
	"slices"

	"npulab/internal/simd"
)

// SumBlock is the number of terms of a float sum that are added together before they join the total.
const SumBlock = simd.SumBlock

func init() { register(KindReduce, reduceOps...) }

var reduceOps = []*Op{
	{Name: "ReduceSum", Binary: func(sum, x float64) float64 { return sum + x }, Integer: plus, reduceFloat32s: simd.Sum[float32], reduceFloat64s: simd.Sum[float64]},
	{Name: "ReduceProd", Identity: 1, Binary: func(product, x float64) float64 { return product * x }, Integer: times},
	{Name: "ReduceMax", AnyOrder: true, Identity: math.Inf(-1), Binary: func(most, x float64) float64 { return max(most, x) }, Integer: larger[int64], Unsigned: larger[uint64], reduceFloat32s: simd.Max.Extreme},
	{Name: "ReduceMin", AnyOrder: true, Identity: math.Inf(1), Binary: func(least, x float64) float64 { return min(least, x) }, Integer: smaller[int64], Unsigned: smaller[uint64], reduceFloat32s: simd.Min.Extreme},
	{Name: "ReduceFMax", AnyOrder: true, floatOnly: true, Identity: math.NaN(), Binary: fmax, reduceFloat32s: pastNaN(simd.Max, fmax)},
	{Name: "ReduceFMin", AnyOrder: true, floatOnly: true, Identity: math.NaN(), Binary: fmin, reduceFloat32s: pastNaN(simd.Min, fmin)},
	{Name: "ReduceAbsMax", AnyOrder: true, floatOnly: true, Binary: func(most, x float64) float64 { return max(most, math.Abs(x)) }, reduceFloat32s: absMax},
}

// pastNaN reduces a row by op, or if that gives NaN, by pick.
func pastNaN(op simd.Binary, pick func(x, y float64) float64) func(float32, []float32) float32 {
	return func(total float32, row []float32) float32 {
		if extreme := op.Extreme(row[0], row); !math.IsNaN(float64(extreme)) {
			return float32(pick(float64(total), float64(extreme)))
		}
		for _, x := range row {
			total = float32(pick(float64(total), float64(x)))
		}
		return total
	}
}

func absMax(most float32, row []float32) float32 { return max(most, simd.AbsMax(row)) }

func reduceShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	shape, axes := in[0].Shape(), attrs.Ints("axes")
	for i, a := range axes {
		if err := in[0].shape.hasAxis(a); err != nil {
			return 0, nil, err
		}
		if slices.Contains(axes[:i], a) {
			return 0, nil, fmt.Errorf("axis %d is given twice", a)
		}
		shape[a] = 1
	}
	return in[0].dtype, shape, nil
}

// reduce counts axes from the front, so that back ends need not; none means all.
func reduce(op string, x *Value, axes []int) *Value {
	if x == nil {
		return nil
	}
	resolved := slices.Clone(axes)
	for i, a := range axes {
		resolved[i] = x.shape.axisOrAsGiven(a)
	}
	if len(axes) == 0 {
		for a := range x.shape {
			resolved = append(resolved, a)
		}
	}
	slices.Sort(resolved)
	return apply(op, Attrs{"axes": resolved}, x)
}

// ReduceSum sums over the axes, or over all if none is given. As in all
// reductions, negative axes count from the end and reduced axes stay, with size 1.
func ReduceSum(x *Value, axes ...int) *Value { return reduce("ReduceSum", x, axes) }

// ReduceMax returns the largest element along the axes.
func ReduceMax(x *Value, axes ...int) *Value { return reduce("ReduceMax", x, axes) }

// ReduceMin returns the smallest element along the axes.
func ReduceMin(x *Value, axes ...int) *Value { return reduce("ReduceMin", x, axes) }

// ReduceAbsMax returns the largest magnitude of floats along the axes.
func ReduceAbsMax(x *Value, axes ...int) *Value { return reduce("ReduceAbsMax", x, axes) }

// ReduceMean returns the mean along the axes.
func ReduceMean(x *Value, axes ...int) *Value { return reduce("ReduceMean", x, axes) }
