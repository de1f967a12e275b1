package affine

import (
	"math"

	"npulab/internal/lists"
	"npulab/npu"
)

// Tabulated applies a function to I8 through a table. f takes a value less its zero point, and gives whole steps of the result.
func Tabulated(x Fixed, to Format, f func(centred int) float64) Fixed {
	entries := lists.Map(npu.TablePoints(npu.I8), func(q float64) int {
		steps := f(int(q) - x.Zero)
		if math.IsNaN(steps) {
			steps = 0
		}
		return int(max(float64(to.Least), min(steps+float64(to.Zero), float64(to.Largest))))
	})
	return Fixed{npu.Lookup(x.Values, tensorOf(to.DType, entries)), to}
}

// Logistic returns 1/(1+e^-x). TFLite gives I8 in steps of 1/256 from -128, and I16 in
// steps of 1/32768 from 0. Any other format is rescaled from one of those.
func Logistic(x Fixed, to Format) Fixed {
	if x.DType == npu.I8 {
		return Rescale(curve8(x, NewFormat(npu.I8, 0x1p-8, math.MinInt8), logistic), to)
	}
	const half = 1 << 14
	return Rescale(Fixed{npu.Cast(plus(curve16(x, 9, 10, math.MaxUint16-1), half), npu.I16), NewFormat(npu.I16, 0x1p-15, 0)}, to)
}

// Tanh is like [Logistic]. TFLite gives I8 in steps of 1/128 from 0.
func Tanh(x Fixed, to Format) Fixed {
	if x.DType == npu.I8 {
		return Rescale(curve8(x, NewFormat(npu.I8, 0x1p-7, 0), tanh), to)
	}
	return Rescale(Fixed{npu.Cast(curve16(x, 8, 8, math.MaxUint16), npu.I16), NewFormat(npu.I16, 0x1p-15, 0)}, to)
}

// curve8 fills a table from a function that takes Q4.27 and gives Q0.31.
func curve8(x Fixed, to Format, f func(int) int) Fixed {
	multiplier, shift := npu.FixedPoint(x.Scale * (1 << 27))
	radius := math.Floor(math.Ldexp(15, 27-shift))
	return Tabulated(x, to, func(centred int) float64 {
		switch {
		case float64(centred) <= -radius:
			return math.Inf(-1)
		case float64(centred) >= radius:
			return math.Inf(1)
		}
		return math.Round(math.Ldexp(float64(f(npu.DoubleRounding.Apply(centred, multiplier, shift))), -31) / to.Scale)
	})
}

// logisticTable has 2^16 / (1 + e^(-i/24)). Each entry is moved by half of the error that interpolation would leave after it.
var logisticTable = lists.Map(lists.Range(0, 256), func(i int) int {
	at := func(place float64) float64 { return (1 << 16) / (1 + math.Exp(-(float64(i)+place)/24)) }
	if i == 255 {
		return math.MaxUint16
	}
	return int(math.Round(at(0) + (at(0.5)-(at(0)+at(1))/2)/2))
})

// curve16 interpolates in [logisticTable], less its middle, and gives the result x's sign. Since tanh x is
// 2 logistic(2x) - 1, both functions differ only in the bits of a segment and the bits that are dropped at the end.
func curve16(x Fixed, segmentBits, dropped, limit int) *npu.Value {
	const last = 255
	// Steps of 1/12288 put the end of the table at 10.7. TFLite cuts the factor to 15 bits.
	fraction, exponent := math.Frexp(x.Scale * 3 * (1 << 12))
	if fraction > 32767.0/32768 {
		fraction, exponent = fraction/2, exponent+1
	}
	centred := x.Centred()
	place := npu.Requantize(centred, number(centred, int(fraction*(1<<15))<<16), number(centred, exponent), npu.SingleRounding)
	distance := npu.Min(npu.Abs(place), number(place, last<<segmentBits))
	segment := timesPowerOfTwo(plus(distance, -1<<(segmentBits-1)), -segmentBits)
	// Each segment is a line through all distances, so no remainder is needed.
	offsets, slopes := make([]int, last+1), make([]int, last+1)
	for i := range last {
		slopes[i] = logisticTable[i+1] - logisticTable[i]
		offsets[i] = (logisticTable[i] - 1<<15 - i*slopes[i]) << segmentBits
	}
	offsets[last] = (limit - 1<<15) << segmentBits
	index := npu.Cast(plus(segment, math.MinInt8), npu.I8)
	height := npu.Add(npu.Lookup(index, tensorOf(npu.I32, offsets)), npu.Mul(npu.Lookup(index, tensorOf(npu.I32, slopes)), distance))
	return npu.Mul(timesPowerOfTwo(height, -dropped), npu.Max(npu.Min(place, number(place, 1)), number(place, -1)))
}
