package solve

import (
	"math"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
)

// SmallestScale, the least normal float32, keeps a group of zeros from being divided by zero.
const SmallestScale = 0x1p-126

// ScaleFor returns the scale that maps peak to the step top.
func ScaleFor(peak, top float64) float32 { return float32(max(peak/top, SmallestScale)) }

// Grid is the values that weights may take. Those before scaling are its steps.
type Grid struct {
	Bits int
	// Float, if set, is the type of the steps, which are otherwise integers.
	Float npu.DType
	// Microscaled makes the scales powers of two, as in the MX formats.
	Microscaled bool
	// Sparsity is the pattern that [Grid.Prune] and [Grid.GPTQ] give each column.
	Sparsity npu.Sparsity
	Group    int // rows of a column that share a scale; the last group may be short
	// Clip searches for the scales of least error, where the default covers each group's peak.
	Clip bool
	// Rotated weights have no outliers, so GPTQ need not try leaving them unclipped.
	Rotated bool
	// Scale, unless it is 0, serves all the weights.
	Scale float32
}

// Top is the largest step.
func (g Grid) Top() float32 {
	if g.Float != 0 {
		return float32(g.Float.Largest())
	}
	return float32(int(1)<<(g.Bits-1) - 1)
}

// bottom is -8 in 4-bit integers, which only a clipped weight reaches. Other steps stay symmetric.
func (g Grid) bottom() float32 {
	if g.Float == 0 && g.Bits < 8 {
		return -g.Top() - 1
	}
	return -g.Top()
}

// snapper returns the function that moves values to their nearest steps, ties to even.
func (g Grid) snapper() func(values []float32) {
	const shift = 3 << 22 // floats of this size have no fraction
	bottom, top := g.bottom(), g.Top()
	return func(values []float32) {
		simd.Max.ApplyScalar(values, values, bottom)
		simd.Min.ApplyScalar(values, values, top)
		if g.Float != 0 {
			g.Float.RoundFloat32s(values)
			return
		}
		simd.Add.ApplyScalar(values, values, shift)
		simd.Sub.ApplyScalar(values, values, shift)
	}
}

// Scales returns [groups, outputs]. A search weighs each row's error by its importance, if that is not nil.
func (g Grid) Scales(w Matrix, importance []float32) Matrix {
	scales, largest, lopsided := New(layout.CeilDiv(w.Rows, g.Group), w.Cols), float64(g.Top()), g.bottom() < -g.Top()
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
			switch own[j] = ScaleFor(float64(abs(peak)), largest); {
			case g.Scale != 0:
				own[j] = g.Scale
			case g.Microscaled:
				own[j] = max(powerOfTwo(peak)/powerOfTwo(float32(largest)), SmallestScale)
			case g.Clip && peak > 0 && lopsided:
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

// powerOfTwo returns the largest that is not over |v|.
func powerOfTwo(v float32) float32 { return math.Float32frombits(math.Float32bits(v) & 0x7f800000) }

// shrink tries smaller scales for the rows first to end, and keeps each column's best.
func (g Grid) shrink(scales []float32, w Matrix, first, end int, importance []float32) {
	ratio, trials := float32(1.04), 16
	if g.Microscaled { // The usual scale may clip the peak, so the search starts from twice that.
		ratio, trials = 2, 3
		simd.Add.Apply(scales, scales, scales)
	} else if g.Bits == 8 {
		trials = 3 // rounding errs so little that clipping soon costs more
	}
	n, snap := w.Cols, g.snapper()
	inverse, cost, least, exact, miss := make([]float32, n), make([]float32, n), make([]float32, n), make([]float32, n), make([]float32, n)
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
			simd.Mul.Apply(exact, w.Row(r), inverse)
			copy(miss, exact)
			snap(miss)
			simd.Sub.Apply(miss, exact, miss)
			simd.Mul.ApplyScalar(exact, miss, weight)
			simd.AddProduct.Apply(cost, exact, miss)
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
	steps, snap := New(w.Rows, w.Cols), g.snapper()
	for r := range w.Rows {
		simd.Div.Apply(steps.Row(r), w.Row(r), scales.Row(r/g.Group))
		snap(steps.Row(r))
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
