package affine

import (
	"math"
	"math/bits"
	"slices"

	"npulab/npu"
)

// Format says how real numbers become integers. Make one with [NewFormat].
type Format struct {
	DType npu.DType // I8 or I16
	Scale float64
	Zero  int
	// Results stop at Least and Largest, which is how an activation such as ReLU is fused.
	Least, Largest int
	// Rounding is that of the requantizations that give a result in this format.
	Rounding npu.Requantization
}

// NewFormat returns a format that uses the whole of its type.
func NewFormat(dtype npu.DType, scale float64, zero int) Format {
	least, largest := dtype.Range()
	return Format{DType: dtype, Scale: scale, Zero: zero, Least: int(least), Largest: int(largest)}
}

// Clamped returns the format with its results kept between two real numbers, which may be infinite.
func (f Format) Clamped(least, largest float64) Format {
	nearest := func(v float64) int {
		return int(max(float64(f.Least), min(math.Round(float64(float32(v/f.Scale)))+float64(f.Zero), float64(f.Largest))))
	}
	f.Least, f.Largest = nearest(least), nearest(largest)
	return f
}

// Saturate adds the zero point to steps, which are I32, and clamps them.
func (f Format) Saturate(steps *npu.Value) Fixed {
	// Clamping comes first, so that the sum cannot overflow.
	steps = npu.Min(npu.Max(steps, number(steps, f.Least-f.Zero)), number(steps, f.Largest-f.Zero))
	return Fixed{npu.Cast(plus(steps, f.Zero), f.DType), f}
}

// Requantize multiplies sums, of I32 or I64, by real factors, and saturates them. The factors fill the
// given shape, which broadcasts against the sums. Sums of I64 always take [npu.ShortRounding].
func (f Format) Requantize(sums *npu.Value, factors []float64, shape ...int) Fixed {
	return f.Saturate(Scaled(sums, f.Rounding, factors, shape...))
}

// Scaled is [npu.Requantize] by real factors, which are given as for [Format.Requantize].
func Scaled(sums *npu.Value, rounding npu.Requantization, factors []float64, shape ...int) *npu.Value {
	if sums.DType() == npu.I64 {
		rounding = npu.ShortRounding
	}
	multipliers, shifts := make([]int, len(factors)), make([]int, len(factors))
	for i, factor := range factors {
		multipliers[i], shifts[i] = npu.FixedPoint(factor)
	}
	return npu.Requantize(sums, numbers(sums, multipliers, shape), numbers(sums, shifts, shape), rounding)
}

// Fixed is integers with their format.
type Fixed struct {
	Values *npu.Value
	Format
}

// Centred returns the values less the zero point, as I32.
func (x Fixed) Centred() *npu.Value { return plus(npu.Cast(x.Values, npu.I32), -x.Zero) }

// Tensor returns x as an operand of [Product] or [Conv], which need no scale.
func (x Fixed) Tensor() Tensor {
	if x.Zero == 0 {
		return Tensor{Values: x.Values}
	}
	return Tensor{Values: x.Values, Zero: withRank(number(x.Values, x.Zero), len(x.Values.Shape()))}
}

// Rescale returns x in another format.
func Rescale(x Fixed, to Format) Fixed {
	least, largest := x.DType.Range()
	switch {
	case x.Scale != to.Scale:
		return to.Requantize(x.Centred(), []float64{x.Scale / to.Scale})
	case x.DType == to.DType && x.Zero == to.Zero && to.Least == int(least) && to.Largest == int(largest):
		return Fixed{x.Values, to}
	}
	return to.Saturate(x.Centred())
}

// Add returns a + b. Both are brought to one scale that is far finer than their own, so only the sum's rounding shows.
func Add(a, b Fixed, to Format) Fixed { return combine(npu.Add, a, b, to) }

// Sub returns a - b.
func Sub(a, b Fixed, to Format) Fixed { return combine(npu.Sub, a, b, to) }

func combine(op func(a, b *npu.Value) *npu.Value, a, b Fixed, to Format) Fixed {
	finer := 1 << 20
	if max(a.DType.Bits(), b.DType.Bits()) > 8 {
		finer = 1 << 15
	}
	common := 2 * max(a.Scale, b.Scale)
	aligned := func(x Fixed) *npu.Value {
		if 2*x.Scale == common { // Halving is exact.
			return npu.Mul(x.Centred(), number(x.Values, finer/2))
		}
		return Scaled(npu.Mul(x.Centred(), number(x.Values, finer)), to.Rounding, []float64{x.Scale / common})
	}
	return to.Requantize(op(aligned(a), aligned(b)), []float64{common / (float64(finer) * to.Scale)})
}

// Mul returns a · b.
func Mul(a, b Fixed, to Format) Fixed {
	return to.Requantize(npu.Mul(a.Centred(), b.Centred()), []float64{a.Scale * b.Scale / to.Scale})
}

// Sum adds along the axes, which stay with size 1.
func Sum(x Fixed, to Format, axes ...int) Fixed {
	sums, _ := x.sum(axes)
	return to.Requantize(sums, []float64{x.Scale / to.Scale})
}

// Mean averages along the axes, which stay with size 1. The division is part of the multiplier.
func Mean(x Fixed, to Format, axes ...int) Fixed {
	sums, count := x.sum(axes)
	multiplier, shift := npu.FixedPoint(x.Scale / to.Scale)
	spare := min(bits.Len(uint(count))-1, 32, 31+shift)
	return to.Saturate(npu.Requantize(sums, number(sums, multiplier<<spare/count), number(sums, shift-spare), to.Rounding))
}

func (x Fixed) sum(axes []int) (centred *npu.Value, count int) {
	sums := npu.ReduceSum(npu.Cast(x.Values, npu.I32), axes...)
	count = max(1, x.Values.Shape().Len()/sums.Shape().Len())
	return plus(sums, -count*x.Zero), count
}

// number returns an I32 constant in the graph of x.
func number(x *npu.Value, n int) *npu.Value { return x.Graph().Scalar(npu.I32, float64(n)) }

// numbers returns a scalar if they are all alike, which saves a device from loading them.
func numbers(x *npu.Value, list, shape []int) *npu.Value {
	if len(list) > 0 && slices.Min(list) == slices.Max(list) {
		return number(x, list[0])
	}
	return npu.Reshape(x.Graph().Const("", tensorOf(npu.I32, list)), shape...)
}

func tensorOf(dtype npu.DType, list []int) *npu.Tensor {
	values := make([]float64, len(list))
	for i, n := range list {
		values[i] = float64(n)
	}
	t, _ := npu.FromValues(dtype, values, len(values)) // A graph refuses nil.
	return t
}

func plus(x *npu.Value, n int) *npu.Value {
	if n == 0 {
		return x
	}
	return npu.Add(x, number(x, n))
}

// timesPowerOfTwo multiplies by 2^n, with ties going up. It stops at the ends of I32.
func timesPowerOfTwo(x *npu.Value, n int) *npu.Value {
	return npu.Requantize(x, number(x, 1<<30), number(x, n+1), npu.SingleRounding)
}
