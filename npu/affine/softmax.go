package affine

import (
	"math"
	"math/bits"

	"npulab/internal/lists"
	"npulab/npu"
)

// Softmax normalizes exp(beta · x) along an axis. TFLite gives I8 in steps of 1/256 from -128, and I16 in steps
// of 1/32768 from 0; from I8 it also gives I16 in steps of 1/65536 from -32768. Any other format is rescaled from one of those.
func Softmax(x Fixed, to Format, axis int, beta float64) Fixed {
	below := belowLargest(x, axis)
	if below.DType() == 0 {
		return Fixed{below, to}
	}
	own := NewFormat(to.DType, math.Ldexp(1, -to.DType.Bits()), -1<<(to.DType.Bits()-1))
	if x.DType == npu.I16 {
		own = NewFormat(npu.I16, 0x1p-15, 0)
		return Rescale(own.Saturate(softmax16(below, axis, x.Scale*beta)), to)
	}
	return Rescale(own.Saturate(softmax8(below, axis, x.Scale*beta, to.DType.Bits())), to)
}

// Probabilities is [Softmax] of I8, as I32 with the given bits of fraction, for a result that needs finer steps than TFLite's.
func Probabilities(x Fixed, axis, fraction int) *npu.Value {
	return softmax8(belowLargest(x, axis), axis, x.Scale, fraction)
}

func belowLargest(x Fixed, axis int) *npu.Value {
	return npu.Sub(npu.Cast(x.Values, npu.I32), npu.Cast(npu.ReduceMax(x.Values, axis), npu.I32))
}

// softmax8 gives probabilities with the given bits of fraction. The exponentials are Q0.31, and their sum Q12.19.
func softmax8(below *npu.Value, axis int, scale float64, fraction int) *npu.Value {
	multiplier, shift := npu.FixedPoint(scale * (1 << 26))
	radius := int(math.Ldexp(31, 26-shift)) // Larger differences overflow Q5.26, and count for nothing.
	powers := lists.Map(lists.Range(-255, 1), func(difference int) int {
		if difference < -radius {
			return 0
		}
		return exp(npu.DoubleRounding.Apply(difference, multiplier, shift), 5)
	})
	terms := lists.Map(powers, func(power int) int { return divideByPowerOfTwo(power, 12) })
	index := npu.Cast(plus(below, math.MaxInt8), npu.I8)
	sum, excess := normalizedSum(npu.Lookup(index, tensorOf(npu.I32, terms)), axis, 19, 1<<19)
	shifts := npu.Sub(number(sum, fraction-31), excess)
	return npu.Requantize(npu.Lookup(index, tensorOf(npu.I32, powers)), reciprocal(sum), shifts, npu.DoubleRounding)
}

// softmax16 gives probabilities in Q0.15, from tables of exp on [-10, 0] and of 1/(1+x) on [0, 1].
func softmax16(below *npu.Value, axis int, scale float64) *npu.Value {
	const steps = math.MaxUint16
	lookUp := func(x *npu.Value, from Format, f func(float32) float32) *npu.Value {
		return npu.Cast(npu.Lookup(from.Saturate(x).Values, InterpolatedTable(f, from, NewFormat(npu.I16, 2.0/steps, 0))), npu.I32)
	}
	powers := lookUp(Scaled(below, npu.DoubleRounding, []float64{scale / (10.0 / steps)}), NewFormat(npu.I16, 10.0/steps, math.MaxInt16),
		func(x float32) float32 { return float32(math.Exp(float64(x))) })
	sum, excess := normalizedSum(powers, axis, 14, math.MaxInt16)
	inverse := lookUp(plus(timesPowerOfTwo(sum, -14), -1<<16), NewFormat(npu.I16, 1.0/steps, math.MinInt16), func(x float32) float32 { return 1 / (1 + x) })
	return npu.Requantize(powers, inverse, npu.Sub(number(sum, 17), excess), npu.SingleRounding)
}

// normalizedSum adds terms of at most largest, whose sum is at least 2^least. It returns the sum shifted left
// until its top bit is bit 30, and how far that bit was above bit least.
func normalizedSum(terms *npu.Value, axis, least, largest int) (sum, excess *npu.Value) {
	sum = npu.ReduceSum(terms, axis)
	bound := terms.Shape().Len() / sum.Shape().Len() * largest
	if bound > math.MaxInt32 {
		wide := npu.ReduceSum(npu.Cast(terms, npu.I64), axis)
		sum, bound = npu.Cast(npu.Min(wide, terms.Graph().Scalar(npu.I64, math.MaxInt32)), npu.I32), math.MaxInt32
	}
	return normalized(sum, least, bound)
}

// normalized is the second half of [normalizedSum], for a sum of at most bound.
func normalized(sum *npu.Value, least, bound int) (_, excess *npu.Value) {
	// A number's length is the sum of its bytes' lengths, if each byte below the top one counts as full.
	lengths := tensorOf(npu.I32, lists.Map(lists.Range(0, 256), func(n int) int { return bits.Len(uint(n)) }))
	var parts []*npu.Value
	for low := least + 1; len(parts) == 0 || bound>>low > 0; low += 8 {
		truncated := timesPowerOfTwo(plus(sum, -1<<(low-1)), -low)
		parts = append(parts, npu.Lookup(NewFormat(npu.I8, 1, math.MinInt8).Saturate(truncated).Values, lengths))
	}
	excess = parts[0]
	for _, part := range parts[1:] {
		excess = npu.Add(excess, part)
	}
	return npu.Requantize(sum, number(sum, 1<<30), npu.Sub(number(sum, 31-least), excess), npu.SingleRounding), excess
}

// reciprocal gives 1/2d for d in [1/2, 1), both in Q0.31, by three of Newton's steps in Q2.29.
func reciprocal(d *npu.Value) *npu.Value {
	times := func(a, b *npu.Value) *npu.Value { return npu.Requantize(a, b, number(d, 0), npu.DoubleRounding) }
	x := plus(times(d, number(d, newtonSlope)), newtonStart)
	for range newtonSteps {
		x = npu.Add(x, npu.Mul(times(x, npu.Sub(number(d, 1<<29), times(d, x))), number(d, 4)))
	}
	return timesPowerOfTwo(x, 1)
}

// InterpolatedTable returns a table of f for [npu.Lookup] from I16 to I16, as TFLite fills it. Each entry is
// moved by half of the error that interpolation would leave in the middle of its segment.
func InterpolatedTable(f func(float32) float32, from, to Format) *npu.Tensor {
	const segments = 512
	ends := func(f Format) (least, largest float32) {
		return float32(f.Scale) * float32(math.MinInt16-f.Zero), float32(f.Scale) * float32(math.MaxInt16-f.Zero)
	}
	round := func(x float32) float32 { return float32(math.Round(float64(x))) }
	first, last := ends(from)
	least, largest := ends(to)
	step := (last - first) / segments
	// The conversions keep Go from fusing a product with a sum.
	steps := func(x float32) float32 { return float32(f(x) * (1 << 16 / (largest - least))) }
	entries := make([]int, segments+1)
	for i := range segments {
		start := first + float32(float32(i)*step)
		sample := round(steps(start))
		interpolated := round((steps(first+float32(float32(i+1)*step)) + sample) / 2)
		entries[i] = int(sample - round((interpolated-round(steps(start+step/2)))/2))
	}
	entries[segments] = int(round(steps(last)))
	return tensorOf(npu.I16, lists.Map(entries, func(n int) int { return max(math.MinInt16, min(n, math.MaxInt16)) }))
}
