package npu

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"npulab/internal/simd"
	"npulab/internal/spell"
)

// Requantization says how a product with a fixed-point multiplier is rounded. The zero value is [DoubleRounding].
// Each has an operator of its own, because the steps of an element-wise kernel have no attributes.
type Requantization string

// The roundings of x · multiplier · 2^(shift-31).
const (
	// DoubleRounding is that of gemmlowp and TFLite Micro. It shifts x left, keeps the product's high
	// half with ties going up, and then shifts that right with ties going away from zero.
	DoubleRounding Requantization = "double"
	// SingleRounding rounds the exact product once, with ties going up.
	SingleRounding Requantization = "single"
	// ShortRounding first rounds the multiplier to 16 bits, so that it can take sums of 48 bits.
	ShortRounding Requantization = "short"
)

var requantizers = map[Requantization]*Op{
	DoubleRounding: {Name: "Requantize", IntegerTernary: roundTwice, int32s: roundTwiceInt32s},
	SingleRounding: {Name: "RequantizeSingle", IntegerTernary: roundOnce, int32s: roundOnceInt32s},
	ShortRounding:  {Name: "RequantizeShort", IntegerTernary: roundShort},
}

func init() {
	for rounding, op := range requantizers {
		op.Class, op.shape = Simple, rounding.shape
		register(KindElementwise, op)
	}
}

// Requantize returns x · multiplier · 2^(shift-31) as I32, and stops at the ends of that type. All three are I32,
// and broadcast; with [ShortRounding], x may also be I64. A shift above 30, or 14 for that rounding, counts as that limit.
func Requantize(x, multiplier, shift *Value, rounding Requantization) *Value {
	name := string(rounding) // an unknown one is reported as an operator
	if op := rounding.Op(); op != nil {
		name = op.Name
	}
	return apply(name, nil, x, multiplier, shift)
}

// FixedPoint returns the multiplier and the shift with which [Requantize] multiplies by a real factor, as TFLite
// chooses them. The multiplier's magnitude is at least 2^30, or it is zero for a factor below 2^-32.
func FixedPoint(factor float64) (multiplier, shift int) {
	fraction, shift := math.Frexp(factor)
	rounded := math.Round(math.Ldexp(fraction, 31))
	if math.Abs(rounded) == 1<<31 {
		rounded, shift = rounded/2, shift+1
	}
	switch {
	case shift < -31 || math.IsNaN(factor):
		return 0, 0
	case shift > maxLeftShift || math.IsInf(factor, 0):
		return int(math.Copysign(math.MaxInt32, factor)), maxLeftShift
	}
	return int(rounded), shift
}

// Op returns the operator that rounds in this way, or nil if there is none.
func (r Requantization) Op() *Op {
	if r == "" {
		r = DoubleRounding
	}
	return requantizers[r]
}

// Check reports whether r names a rounding.
func (r Requantization) Check() error {
	if r.Op() != nil {
		return nil
	}
	var names []string
	for _, known := range slices.Sorted(maps.Keys(requantizers)) {
		names = append(names, string(known))
	}
	return fmt.Errorf("unknown requantization %q%s", r, spell.HintOrList(string(r), names))
}

// Apply is [Requantize] on one number.
func (r Requantization) Apply(x, multiplier, shift int) int {
	return int(r.Op().IntegerTernary(int64(x), int64(multiplier), int64(shift)))
}

func (r Requantization) shape(in []*Value, _ Attrs) (DType, Shape, error) {
	x, multiplier, shift := in[0], in[1], in[2]
	if x.dtype != I32 && (x.dtype != I64 || r != ShortRounding) || multiplier.dtype != I32 || shift.dtype != I32 {
		return 0, nil, fmt.Errorf("it takes three of i32, not %v, %v and %v; only RequantizeShort takes sums of i64", x.dtype, multiplier.dtype, shift.dtype)
	}
	shape, err := broadcast(x.shape, multiplier.shape)
	if err == nil {
		shape, err = broadcast(shape, shift.shape)
	}
	return I32, shape, err
}

const maxLeftShift = 30

func toInt32(x int64) int64 { return max(math.MinInt32, min(x, math.MaxInt32)) }

// shiftRight divides by 2^n, with ties going up. No product has more than 63 bits, so a longer shift changes nothing.
func shiftRight(x, n int64) int64 { return (x>>(min(n-1, 63)&63) + 1) >> 1 }

func roundTwice(x, multiplier, shift int64) int64 {
	if shift >= 0 {
		return min(shiftRight(toInt32(x<<min(shift, maxLeftShift))*multiplier, 31), math.MaxInt32)
	}
	high := min(shiftRight(x*multiplier, 31), math.MaxInt32)
	return shiftRight(high+high>>63, -shift) // Less one, a negative tie goes down.
}

func roundOnce(x, multiplier, shift int64) int64 {
	return toInt32(shiftRight(x*multiplier, 31-min(shift, maxLeftShift)))
}

func roundShort(x, multiplier, shift int64) int64 {
	short := min(shiftRight(multiplier, 16), math.MaxInt16)
	return toInt32(shiftRight(max(-1<<47, min(x, 1<<47))*short, 15-min(shift, 14)))
}

func roundTwiceInt32s(dst, x, multiplier, shift []int32) {
	for i := simd.RoundTwice(dst, x, multiplier, shift); i < len(dst); i++ {
		dst[i] = int32(roundTwice(int64(x[i]), int64(multiplier[i]), int64(shift[i])))
	}
}

func roundOnceInt32s(dst, x, multiplier, shift []int32) {
	x, multiplier, shift = x[:len(dst)], multiplier[:len(dst)], shift[:len(dst)]
	for i := range dst {
		dst[i] = int32(roundOnce(int64(x[i]), int64(multiplier[i]), int64(shift[i])))
	}
}

// SumPool adds the integers of each window of the given size, as I32. Padding holds fill.
func SumPool(x *Value, fill int, kernel []int, window Window) *Value {
	return compound("SumPool", []*Value{x}, func() (*Value, error) {
		window, err := window.complete(x.shape, kernel)
		if err != nil {
			return nil, err
		}
		return window.pool(x, kernel, float64(fill), func(cells *Value, axes ...int) *Value { return ReduceSum(Cast(cells, I32), axes...) }), nil
	})
}
