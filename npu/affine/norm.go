package affine

import (
	"math"

	"npulab/internal/lists"
	"npulab/npu"
)

// Normalized divides each row of I8 by its root mean square, after taking out its mean if centred, as [npu.LayerNorm] and
// [npu.RMSNorm] do before their gain. It returns I32 and their scale, or nil if a row or epsilon is too large for that type.
func Normalized(x Fixed, centred bool, epsilon float64) (_ *npu.Value, scale float64) {
	// Deviations have this many bits of fraction, so that their squares just fit. The result has resultFraction.
	const fraction, resultFraction, widest = 7, 12, 1 << 16
	shape := x.Values.Shape()
	width, floor := float64(shape[len(shape)-1]), math.Ldexp(epsilon/(x.Scale*x.Scale), 2*fraction)
	if width > widest || !(floor >= 0 && floor < 1<<29) {
		return nil, 0
	}
	centre := number(x.Values, x.Zero<<fraction)
	if centred {
		centre = Scaled(npu.ReduceSum(npu.Cast(x.Values, npu.I32), -1), npu.SingleRounding, []float64{1 << fraction / width})
	}
	deviations := npu.Sub(npu.Mul(npu.Cast(x.Values, npu.I32), number(x.Values, 1<<fraction)), centre)
	squares := Scaled(npu.Mul(deviations, deviations), npu.SingleRounding, []float64{1 / width})
	variance := plus(npu.ReduceSum(squares, -1), max(1, int(math.Round(floor))))

	// The variance is m · 2^exponent, with m in [1, 2). One table has 1/√m, and two more the exponent's part.
	mantissa, exponent := normalized(variance, 0, math.MaxInt32)
	table := func(index *npu.Value, entry func(i int) int) *npu.Value {
		return npu.Lookup(NewFormat(npu.I8, 1, math.MinInt8).Saturate(index).Values, tensorOf(npu.I32, lists.Map(lists.Range(0, 256), entry)))
	}
	inverse := table(timesPowerOfTwo(plus(mantissa, -1<<30-1<<21), -22), func(i int) int { return int(1 << 30 / math.Sqrt(1+(float64(i)+0.5)/256)) })
	odd := table(exponent, func(i int) int { return int(1 << 30 / math.Sqrt(float64(1+i%2))) })
	shift := table(exponent, func(i int) int { return resultFraction + 2 - min(i, 31)/2 })
	return npu.Requantize(deviations, npu.Requantize(inverse, odd, number(odd, 0), npu.SingleRounding), shift, npu.SingleRounding), 1.0 / (1 << resultFraction)
}
