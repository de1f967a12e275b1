package quant

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// format is how an activation is rounded, fixed before any run.
type format struct {
	scales []float32 // one, or one for each channel
	zero   int
	// These are how far above and below the real 0 the calibration data, or the integers, reach.
	peakSteps, floorSteps float64
}

// span is the range of an activation on the calibration data. It includes 0.
type span struct {
	low, high  []float32        // one, or one for each channel
	magnitudes *solve.Histogram // nil for [MinMax]
}

func (s *settings) newSpan(channels int) *span {
	p := &span{low: make([]float32, channels), high: make([]float32, channels)}
	if s.ranging == percentile || s.ranging == leastError {
		p.magnitudes = &solve.Histogram{}
	}
	return p
}

// add takes in one sample, and returns its peak.
func (p *span) add(t *npu.Tensor) (peak float32) {
	values, run := float32s(t), t.Len()
	if peak = simd.AbsMax(values); !finite(float64(peak)) {
		return peak
	}
	if len(p.low) > 1 {
		run = t.Shape()[2:].Len()
	}
	for i := range len(values) / run {
		c, part := i%len(p.low), values[i*run:][:run]
		p.low[c], p.high[c] = simd.Min.Extreme(p.low[c], part), simd.Max.Extreme(p.high[c], part)
	}
	if p.magnitudes != nil {
		p.magnitudes.Add(values)
	}
	return peak
}

// formatFor returns the format that covers a span, or nil if that is all zeros.
func (s *settings) formatFor(p *span, symmetric bool) *format {
	bottom, top := integerActivations[s.scheme].Range()
	seenLow, seenHigh := float64(slices.Min(p.low)), float64(slices.Max(p.high))
	limit := max(seenHigh, -seenLow)
	if limit == 0 {
		return nil
	}
	if s.scheme == FP8 {
		return fp8Format(limit)
	}
	if symmetric || !s.zeroPoints {
		bottom, seenLow, seenHigh = -top, -limit, limit
	}
	switch s.ranging {
	case percentile:
		limit = p.magnitudes.Percentile(s.percentile)
	case leastError:
		limit = p.magnitudes.LeastError((top - bottom) * limit / (seenHigh - seenLow))
	}
	low, high := max(seenLow, -limit), min(seenHigh, limit)
	scale := solve.ScaleFor(high-low, top-bottom)
	zero := bottom - math.Round(low/(high-low)*(top-bottom))
	reach := func(v, steps float64) float64 { return max(math.Round(v/float64(scale)), steps, 1) }
	f := &format{[]float32{scale}, int(zero), reach(seenHigh, top-zero), reach(-seenLow, zero-bottom)}
	if len(p.low) > 1 {
		f.scales = p.channelScales(scale, f.peakSteps, f.floorSteps)
	}
	return f
}

// channelScales narrows the tensor's scale for its weak channels. One channel's range is known
// less well than the tensor's, so it gets room to grow, and a silent one is not trusted to stay so.
func (p *span) channelScales(widest float32, above, below float64) []float32 {
	const room = 2
	needed := make([]float32, len(p.low))
	for c := range needed {
		needed[c] = max(p.high[c]/float32(above), -p.low[c]/float32(below))
	}
	least := solve.Typical(needed) / 8
	return lists.Map(needed, func(v float32) float32 { return max(min(room*max(v, least), widest), solve.SmallestScale) })
}

// placeholder is the format of x where only cycles are wanted. It spares no work that a calibrated
// one would need: the zero point is not 0, and the two sides of a residual sum have different scales.
func (s *settings) placeholder(x *npu.Value, symmetric bool) *format {
	f := &format{scales: []float32{0.047}, zero: -7}
	switch name, in := x.Op().Name, x.Inputs(); {
	case neverNegative(x):
		f.scales[0], f.zero = 0.023, math.MinInt8
	case name == "Add" && slices.Equal(in[0].Shape(), in[1].Shape()):
		f.scales[0] = 0.061
	}
	if symmetric || !s.zeroPoints {
		f.zero = 0
	}
	return f
}

// calibrateScale fixes the format of a site's transformed activations, unless they are all zero.
func (s *settings) calibrateScale(w *walk, site []layer, in *input) error {
	p := s.newSpan(1)
	if s.equalize && !slices.ContainsFunc(site, func(l layer) bool { return !l.isDepthwise() }) {
		p = s.newSpan(in.channels)
	}
	for _, l := range distinctBy(site, byActivation) {
		probe := func(x *npu.Value) []*npu.Value {
			return []*npu.Value{newRewriter(*s, x.Graph()).transform(x, l.activation.role, in, l.name())}
		}
		if err := w.observe(l.activation.Value, probe, func(seen []*npu.Tensor) error { return checkPeak(l, p.add(seen[0])) }); err != nil {
			return err
		}
	}
	in.fixed = s.formatFor(p, false)
	return nil
}

// storedRanges are the spans of the activations that [IntegerActivations] stores.
type storedRanges struct {
	*settings
	stored map[*npu.Value]*storage
	values []*npu.Value
	spans  []*span
}

func (s *settings) newStoredRanges(p *Plan, g *npu.Graph, layers []layer) storedRanges {
	active := p.active(layers, inUse)
	stored := s.findStored(g, active, p.pairs(g, active))
	values := slices.DeleteFunc(g.Nodes(), func(v *npu.Value) bool { return stored[v] == nil })
	return storedRanges{s, stored, values, lists.Map(values, func(v *npu.Value) *span {
		if s.equalize && stored[v].byChannel {
			return s.newSpan(v.Shape()[1])
		}
		return s.newSpan(1)
	})}
}

// add takes in more samples, and returns the formats that cover all so far, by [storageKeys].
func (r storedRanges) add(samples []npu.Feed) (map[string]*format, error) {
	formats := map[string]*format{}
	if len(r.values) == 0 {
		return formats, nil
	}
	task, g := progress.Start(r.ctx, "calibrate", len(samples)), r.values[0].Graph()
	defer task.Done()
	probe := func(copyOf func(*npu.Value) *npu.Value) []*npu.Value { return lists.Map(r.values, copyOf) }
	err := observeAll([]*walk{newWalk(r.ctx, g, nil, samples)}, g.Name(), probe, func(_ int, seen [][]*npu.Tensor) error {
		for i, t := range seen[0] {
			if peak := r.spans[i].add(t); !finite(float64(peak)) {
				return layerError(r.values[i], fmt.Errorf("it reaches %v, %w", peak, errNoRange))
			}
		}
		task.Add(1)
		return nil
	})
	keys := storageKeys(g)
	for i, v := range r.values {
		formats[keys[v]] = r.formatFor(r.spans[i], r.stored[v].symmetric)
	}
	return formats, err
}

var errNoRange = errors.New("which no integer stands for; check the data, or leave out --integer-activations")
