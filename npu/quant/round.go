package quant

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"npulab/internal/simd"
	"npulab/npu"
)

// smallestScale, the least normal float32, keeps a group of zeros from being divided by zero.
const smallestScale = 0x1p-126

// largestStep leaves the most negative integer unused, so that the range is symmetric.
func largestStep(dtype npu.DType) float64 { return float64(int(1)<<(dtype.Bits()-1) - 1) }

func scaleFor(peak, largestStep float64) float64 {
	return npu.F32.Round(max(peak/largestStep, smallestScale))
}

// layout views weights as [outer..., k, inner...], where the layer sums over k.
// Each run of group along k has a scale; with group 0, all of k has one.
type layout struct {
	outer, inner npu.Shape
	k, group     int
}

func (l layout) groupSize() int {
	if l.group == 0 {
		return l.k
	}
	return l.group
}

func (l layout) groups() int { return (l.k + l.groupSize() - 1) / l.groupSize() }

func (l layout) scaleShape() npu.Shape { return slices.Concat(l.outer, npu.Shape{l.groups()}, l.inner) }

// roundToNearest maps each group's largest magnitude to dtype's largest step.
func roundToNearest(w *npu.Tensor, l layout, dtype npu.DType) (values, scales *npu.Tensor, err error) {
	if scales, err = npu.Zeros(npu.F32, l.scaleShape()...); err != nil {
		return nil, nil, err
	}
	steps := make([]byte, w.Len())
	top, size, groups, inner := largestStep(dtype), l.groupSize(), l.groups(), l.inner.Len()
	var nonFinite atomic.Bool
	simd.For(l.outer.Len()*groups, 5*min(size, l.k)*inner, func(_, lo, hi int) {
		var block []float64
		columns := make([]float64, inner)
		for b := lo; b < hi; b++ {
			row := b % groups * size
			first, count := (b/groups*l.k+row)*inner, min(size, l.k-row)*inner
			block = slices.Grow(block[:0], count)[:count]
			w.DType().Decode(block, w.Bytes(), first)
			if !columnScales(columns, block, top) {
				nonFinite.Store(true)
				return
			}
			npu.F32.Encode(scales.Bytes(), b*inner, columns)
			for i := 0; i < count; i += inner {
				for j, scale := range columns {
					steps[first+i+j] = byte(int8(math.RoundToEven(block[i+j] / scale)))
				}
			}
		}
	})
	if nonFinite.Load() {
		return nil, nil, errors.New("NaN and infinity cannot be quantized; check how the weights were made")
	}
	if values, err = npu.FromBytes(npu.I8, steps, w.Shape()...); err != nil {
		return nil, nil, err
	}
	values, err = values.Cast(dtype)
	return values, scales, err
}

// columnScales sets a scale for each column of block, and reports whether all are finite.
func columnScales(scales, block []float64, largestStep float64) bool {
	clear(scales)
	for row := range slices.Chunk(block, len(scales)) {
		for j, v := range row {
			scales[j] = max(scales[j], math.Abs(v))
		}
	}
	for j, peak := range scales {
		if !finite(peak) {
			return false
		}
		scales[j] = scaleFor(peak, largestStep)
	}
	return true
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
