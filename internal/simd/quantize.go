package simd

import "math"

// Quantize sets q to x in steps of the scale that it returns, which is the
// largest magnitude over 127. It rounds to nearest even, and NaN becomes 0.
func Quantize(q []int8, x []float32) (scale float32) {
	const smallestNormal, rounder = 0x1p-126, 3 << 22
	peak := AbsMax(x)
	if scale = max(peak/127, smallestNormal); !(peak <= math.MaxFloat32) {
		clear(q[:len(x)])
		return scale
	}
	for i, v := range x {
		q[i] = int8(math.Float32bits(float32(v/scale) + rounder))
	}
	return scale
}
