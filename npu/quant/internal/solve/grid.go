package solve

import (
	"math"

	"npulab/internal/simd"
	"npulab/npu/layout"
)

// SmallestScale, the least normal float32, keeps a group of zeros from being divided by zero.
const SmallestScale = 0x1p-126

// ScaleFor returns the scale that maps peak to the step top.
func ScaleFor(peak, top float64) float32 { return float32(max(peak/top, SmallestScale)) }

// Grid is the integers that weights may take.
type Grid struct {
	Bits  int
	Group int // rows of a column that share a scale; the last group may be short
	// Clip searches for the scales of least error, where the default covers each group's peak.
	Clip bool
	// Rotated weights have no outliers, so GPTQ need not try leaving them unclipped.
	Rotated bool
	// Scale, unless it is 0, serves all the weights.
	Scale float32
}

// Top is the largest step.
func (g Grid) Top() float32 { return float32(int(1)<<(g.Bits-1) - 1) }

// bottom is -8 in 4 bits, which only a clipped weight reaches. 8 bits stay symmetric.
func (g Grid) bottom() float32 { return max(-g.Top()-1, -127) }

// nearest rounds to an integer in [bottom, top], ties to even.
func nearest(v, bottom, top float32) float32 {
	const shift = 3 << 22 // floats of this size have no fraction
	if v < bottom {
		return bottom
	}
	if v > top {
		return top
	}
	return float32(v+shift) - shift
}

// Scales returns [groups, outputs]. A search weighs each row's error by its importance, if that is not nil.
func (g Grid) Scales(w Matrix, importance []float32) Matrix {
	scales := New(layout.CeilDiv(w.Rows, g.Group), w.Cols)
	for i := range scales.Rows {
		top, end, own := i*g.Group, min(i*g.Group+g.Group, w.Rows), scales.Row(i)
		for r := top; r < end; r++ {
			for j, v := range w.Row(r) {
				if abs(v) > abs(own[j]) {
					own[j] = v
				}
			}
		}
		for j, peak := range own {
			own[j] = ScaleFor(float64(abs(peak)), float64(g.Top()))
			if g.Scale != 0 {
				own[j] = g.Scale
			} else if g.Clip && peak > 0 && g.bottom() < -g.Top() {
				own[j] = -own[j] // the peak goes to the negative side, which has one more step
			}
		}
		if g.Clip && g.Scale == 0 {
			g.shrink(own, w, top, end, importance)
		}
	}
	return scales
}

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }

// shrink tries smaller scales for the rows first to end, and keeps each column's best.
func (g Grid) shrink(scales []float32, w Matrix, first, end int, importance []float32) {
	const ratio = 1.04
	trials := 16
	if g.Bits == 8 {
		trials = 3 // rounding errs so little that clipping soon costs more
	}
	n, bottom, top := w.Cols, g.bottom(), g.Top()
	inverse, cost, least := make([]float32, n), make([]float32, n), make([]float32, n)
	for j, s := range scales {
		inverse[j] = 1 / s
	}
	for trial, shrunk := 0, float32(1); trial < trials; trial, shrunk = trial+1, shrunk/ratio {
		clear(cost)
		for r := first; r < end; r++ {
			weight := shrunk * shrunk // errors are in steps, which shrink
			if importance != nil {
				weight *= importance[r]
			}
			for j, v := range w.Row(r)[:n] {
				v *= inverse[j]
				miss := v - nearest(v, bottom, top)
				cost[j] += weight * miss * miss
			}
		}
		for j, c := range cost {
			if trial == 0 {
				least[j] = c
			} else if c < least[j] {
				least[j], scales[j] = c, 1/inverse[j]
			}
			inverse[j] *= ratio
		}
	}
}

// Round returns the nearest step to each weight.
func (g Grid) Round(w, scales Matrix) Matrix {
	steps, bottom, top := New(w.Rows, w.Cols), g.bottom(), g.Top()
	for r := range w.Rows {
		to, own := steps.Row(r), scales.Row(r/g.Group)
		for j, v := range w.Row(r) {
			to[j] = nearest(v/own[j], bottom, top)
		}
	}
	return steps
}

// Values returns the weights that the steps stand for.
func (g Grid) Values(steps, scales Matrix) Matrix {
	values := New(steps.Rows, steps.Cols)
	for r := range steps.Rows {
		simd.Mul.Apply(values.Row(r), steps.Row(r), scales.Row(r/g.Group))
	}
	return values
}

// Miss returns what rounding takes from each weight.
func (g Grid) Miss(w Matrix) Matrix {
	scales := g.Scales(w, nil)
	miss := g.Values(g.Round(w, scales), scales)
	simd.Sub.Apply(miss.Data, w.Data, miss.Data)
	return miss
}
