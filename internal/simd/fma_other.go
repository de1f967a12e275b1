//go:build !arm64

package simd

import "math"

// fma returns x*y + z with one rounding. The product is exact in float64, and so rounding the sum
// twice goes wrong only if the first rounding lands halfway between two float32 values.
func fma(x, y, z float32) float32 {
	product := float64(x) * float64(y)
	sum := product + float64(z)
	if math.Float64bits(sum)<<36 == 0 { // as for every halfway point, the subnormal ones too
		return roundedByOdd(product, float64(z), sum)
	}
	return float32(sum)
}

// roundedByOdd moves an inexact sum a step towards the exact one, which breaks the tie.
func roundedByOdd(a, b, sum float64) float32 {
	fromB := sum - a
	if lost := (a - (sum - fromB)) + (b - fromB); lost > 0 || lost < 0 { // Knuth's two-sum; NaN if any is infinite
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}
