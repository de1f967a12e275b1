package affine

import (
	"math/bits"

	"npulab/npu"
)

// AveragePool is [npu.AveragePool]. If the scale stays, each mean is rounded exactly, with ties going away from
// x's zero point. TFLite averages the raw integers, which is what zero points of 0 give.
func AveragePool(x Fixed, to Format, kernel []int, window npu.Window) Fixed {
	sums, cells := npu.SumPool(x.Values, x.Zero, kernel, window), npu.Shape(kernel).Len()
	if sums.DType() == 0 {
		return Fixed{sums, to}
	}
	sums = plus(sums, -cells*x.Zero)
	counts, shape := []int{cells}, []int(nil)
	if !window.CountPads && padded(window) {
		shape = sums.Shape()[2:]
		counts = cellsInside(x.Values.Shape()[2:], shape, kernel, window)
	}
	if x.Scale == to.Scale {
		return to.Saturate(roundedQuotient(sums, counts, shape, x.DType.Bits()+bits.Len(uint(cells))))
	}
	factors := make([]float64, len(counts))
	for i, count := range counts {
		factors[i] = x.Scale / to.Scale / float64(count)
	}
	return to.Requantize(sums, factors, shape...)
}

// cellsInside counts, for each window, the cells that are not padding. A window that has none counts one.
func cellsInside(input, output, kernel []int, window npu.Window) []int {
	counts := []int{1}
	for a := range output {
		stride, dilation := 1, 1
		if len(window.Strides) > 0 {
			stride = window.Strides[a]
		}
		if len(window.Dilations) > 0 {
			dilation = window.Dilations[a]
		}
		before := func(place int) int { return max(0, min((place+dilation-1)/dilation, kernel[a])) }
		var next []int
		for _, outer := range counts {
			for o := range output[a] {
				start := o*stride - window.Pads[a]
				next = append(next, outer*max(1, before(input[a]-start)-before(-start)))
			}
		}
		counts = next
	}
	return counts
}

// roundedQuotient divides sums of at most the given bits by counts, with ties going away from zero.
func roundedQuotient(sums *npu.Value, counts, shape []int, sumBits int) *npu.Value {
	if sumBits > 29 { // A multiplier has too few digits.
		divisors := numbers(sums, counts, shape)
		half := npu.Mul(sums.Graph().Apply("Sign", nil, sums), npu.Div(divisors, number(sums, 2)))
		return npu.Div(npu.Add(sums, half), divisors)
	}
	// A multiplier that is just too large moves ties away from zero, and nothing else across one.
	multipliers, shifts := make([]int, len(counts)), make([]int, len(counts))
	for i, count := range counts {
		digits := bits.Len(uint(count - 1))
		multipliers[i], shifts[i] = 1<<(30+digits)/count+1, 1-digits
	}
	return npu.Requantize(sums, numbers(sums, multipliers, shape), numbers(sums, shifts, shape), npu.SingleRounding)
}
