package tflite

import (
	"math"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/reading"
)

// stretch is what a resize does to one axis.
type stretch struct {
	axis, from, to          int
	alignCorners, halfPixel bool
}

// stretches reads the new size, and the two flags that follow each other in the options.
func (n *node) stretches(flags int) (list []stretch) {
	for i, size := range n.exactly(1, 2) {
		if size < 1 {
			refuse("it leaves nothing of axis %d", i+1)
		}
		n.budget.Spend(32 * min(size, reading.MaxListed)) // Its tables take memory now, even if only a few views remain of them.
		list = append(list, stretch{i + 1, n.ofRank(0, 4).Shape()[i+1], size, n.options.flag(flags), n.options.flag(flags + 1)})
	}
	return list
}

// ratio is the distance between two places of the result, in the input.
func (s stretch) ratio() (numerator, denominator int) {
	if s.alignCorners && s.to > 1 {
		return s.from - 1, s.to - 1
	}
	return s.from, s.to
}

// centre returns where place i of the result lies in the input, in float32 as TFLite has it.
func (s stretch) centre(i int) float64 {
	numerator, denominator := s.ratio()
	place := float32(i)
	if s.halfPixel {
		place += 0.5
	}
	return float64(float32(place * (float32(numerator) / float32(denominator))))
}

func (s stretch) take(x *npu.Value, place func(i int) float64) *npu.Value {
	return reading.Take(x, s.axis, reading.Tabulate(s.to, func(i int) int { return int(max(0, min(place(i), float64(s.from-1)))) }))
}

func resizeNearest(n *node) *npu.Value {
	x := n.in(0)
	for _, s := range n.stretches(0) {
		round := math.Floor
		if s.alignCorners {
			round = math.Round
		}
		x = s.take(x, func(i int) float64 { return round(s.centre(i)) })
	}
	return x
}

// source returns the place between whose neighbours place i of the result is interpolated.
func (s stretch) source(i int) float64 {
	if s.halfPixel {
		return npu.F32.Round(s.centre(i) - 0.5)
	}
	return s.centre(i)
}

// signedBits is the fraction of a place when int8 or int16 is resized.
const signedBits = 10

func (s stretch) fixedSource(i int) float64 {
	numerator, denominator := s.ratio()
	step := (numerator<<signedBits + denominator/2) / denominator
	place := i * step
	if s.halfPixel {
		place += step/2 - 1<<(signedBits-1)
	}
	return math.Ldexp(float64(place), -signedBits)
}

// interpolate weighs two neighbours, with weights that add up to whole.
func (s stretch) interpolate(x *npu.Value, source func(i int) float64, whole float64) *npu.Value {
	below := func(i int) float64 { return math.Floor(source(i)) }
	near, far := s.take(x, below), s.take(x, func(i int) float64 { return below(i) + 1 })
	wide := x.DType()
	if wide == npu.I8 {
		wide = npu.I32
	}
	weights := reading.Tabulate(s.to, func(i int) float64 { return (source(i) - below(i)) * whole })
	if !wide.IsFloat() {
		weights = lists.Map(weights, math.Round)
	}
	near, far = npu.Cast(near, wide), npu.Cast(far, wide)
	step := npu.Mul(npu.Sub(far, near), along(x.Graph(), wide, weights, 3-s.axis))
	if whole != 1 {
		near = npu.Mul(near, scalar(near, whole))
	}
	return npu.Add(near, step)
}

func resizeBilinear(n *node) *npu.Value {
	const flags = 2
	x, stretches := n.in(0), n.stretches(flags)
	if !n.quantized() {
		return stretches[1].interpolate(stretches[0].interpolate(n.plain(0), stretches[0].source, 1), stretches[1].source, 1)
	}
	// LiteRT resizes uint8 in float32. Integers stay within a step of that if their weights have all the bits that I32 has room for.
	unsigned, bits, rounding := n.input(0).dtype == npu.U8, signedBits, npu.SingleRounding
	if unsigned {
		bits++
	}
	if x.DType() == npu.I16 {
		x, rounding = npu.Cast(x, npu.I64), npu.ShortRounding
	}
	for _, s := range stretches {
		source := s.fixedSource
		if unsigned {
			source = s.source
		}
		x = s.interpolate(x, source, float64(int(1)<<bits))
	}
	if !unsigned { // Less one, a negative tie goes down.
		x = npu.Add(x, npu.Max(npu.Min(x, scalar(x, 0)), scalar(x, -1)))
	}
	x = npu.Requantize(x, n.graph.Scalar(npu.I32, 1<<30), n.graph.Scalar(npu.I32, float64(1-2*bits)), rounding)
	return npu.Cast(x, n.in(0).DType())
}
