package npu

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

func init() {
	register(KindElementwise, &Op{Name: "FloorPow2", Class: Simple, floatOnly: true, Unary: floorPow2})
}

// MXBlock is how many elements share a scale in the OCP's microscaling (MX) formats.
const MXBlock = 32

// FloorPow2 returns the largest power of two that is not over |x|, but at least 2^-127, where [E8M0] ends.
func FloorPow2(x *Value) *Value { return apply("FloorPow2", nil, x) }

func floorPow2(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return math.Abs(x)
	}
	return math.Ldexp(1, max(math.Ilogb(x), -e8m0Bias))
}

// Microscale puts floats in an MX format: elements of the given type, and an [E8M0] scale for each block of the last axis.
// E4M3 or E5M2 in blocks of [MXBlock] is MXFP8, and E2M1 is MXFP4.
//
// The scale follows the OCP's rule: it gives the block's peak the elements' top exponent, and elements beyond their
// type saturate. A block that is not finite has the scale NaN.
func Microscale(x *Value, to DType, block int) (elements, scales *Value) {
	return microscale(x, to, block, floorPow2)
}

// MicroscaleUnclipped is [Microscale] with the least scale that keeps a block's peak below the largest element, so that none saturates.
func MicroscaleUnclipped(x *Value, to DType, block int) (elements, scales *Value) {
	return microscale(x, to, block, func(largest float64) float64 { return largest / 2 })
}

// microscale scales each block's peak to at least least(largest element), and to under twice that.
func microscale(x *Value, to DType, block int, least func(largest float64) float64) (elements, scales *Value) {
	elements = compound("Microscale", []*Value{x}, func() (*Value, error) {
		last := len(x.shape) - 1
		if last < 0 || block < 1 || !to.IsFloat() || !x.dtype.IsFloat() {
			return nil, fmt.Errorf("it takes floats with an axis, a float type and a positive block, not %v%v, %v and %d", x.dtype, x.shape, to, block)
		}
		rows, length := slices.Clip(x.shape[:last]), x.shape[last]
		block = min(block, length)
		count, pads := (length+block-1)/block, make([]int, 2*len(x.shape))
		if pads[len(pads)-1] = count*block - length; length%block != 0 {
			x = Pad(x, 0, pads...)
		}
		blocks, unit := Reshape(x, append(rows, count, block)...), x.graph.Scalar(F32, 1/least(to.Largest()))
		shared := Cast(FloorPow2(Mul(Cast(ReduceAbsMax(blocks, -1), F32), unit)), E8M0)
		scales = Reshape(shared, append(rows, count)...)
		y := Reshape(Saturate(Div(Cast(blocks, F32), Cast(shared, F32)), to), x.shape...)
		if length%block != 0 {
			y = Slice(y, last, 0, length, 1)
		}
		return y, nil
	})
	return elements, cmp.Or(scales, elements)
}

// Saturate is a [Cast] that stops a finite value at the largest of its new type.
func Saturate(x *Value, to DType) *Value { return apply("Saturate", Attrs{"to": to}, x) }
