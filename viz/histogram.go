package viz

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/npu"
)

const histogramHeight vg.Length = 260

const (
	histogramBins = 96
	// mostWholeBins lets each value of an 8-bit type have its own bin.
	mostWholeBins = 256
)

// Histogram draws the spread of the values of up to six arrays, by name, in the same bins. Counts are
// on a log scale, so that the rare outliers that decide a quantization scale can be seen.
func Histogram(arrays npu.Feed) *Plot {
	h, err := newHistogram(arrays)
	if err != nil {
		return failed("histogram", err)
	}
	return h.plot(h.y.to+headerHeight, h.paint, h.text)
}

type histogram struct {
	heading
	series []spread
	x, y   axis
}

// spread describes an array's finite values.
type spread struct {
	name             string
	finite, others   int64
	low, high, power float64 // power is the sum of squares
	whole            bool
	counts           []int64
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func newSpread(name string, values []float64) spread {
	s := spread{name: name, low: math.Inf(1), high: math.Inf(-1), whole: true}
	for _, v := range values {
		if isFinite(v) {
			s.finite, s.low, s.high, s.power = s.finite+1, min(s.low, v), max(s.high, v), s.power+float64(v*v)
			s.whole = s.whole && v == math.Trunc(v)
		}
	}
	s.others = int64(len(values)) - s.finite
	return s
}

func (s spread) summary() string {
	text := fmt.Sprintf("%s from %.4g to %.4g, RMS %.3g", readable.Plural(s.finite, "value"), s.low, s.high, math.Sqrt(s.power/float64(s.finite)))
	if s.others > 0 {
		text += fmt.Sprintf("; %s not finite", readable.Count(s.others))
	}
	return text
}

func newHistogram(arrays npu.Feed) (*histogram, error) {
	if len(arrays) == 0 || len(arrays) > len(palette) {
		return nil, fmt.Errorf(`there are %d arrays; give from 1 to %d, as in npu.Feed{"weights": w}`, len(arrays), len(palette))
	}
	names := slices.Sorted(maps.Keys(arrays))
	h := &histogram{heading: heading{title: "Histogram of " + readable.Name(strings.Join(names, ", "), 70)}}
	low, high, whole := math.Inf(1), math.Inf(-1), true
	for _, name := range names {
		if arrays[name] == nil {
			return nil, fmt.Errorf("array %q is nil; a model that was loaded for its shapes has no values", name)
		}
		s := newSpread(name, arrays[name].Float64s())
		if s.finite == 0 {
			return nil, fmt.Errorf("array %q has no finite value", name)
		}
		h.series, low, high, whole = append(h.series, s), min(low, s.low), max(high, s.high), whole && s.whole
	}
	bins := histogramBins
	if whole && high-low < mostWholeBins && max(-low, high) < 1e12 {
		bins, low, high = int(high-low)+1, low-0.5, high+0.5
	} else if least := 1e-9 * max(-low, high); high-low < least {
		low, high = low-1e7*least, high+1e7*least
	}
	var most int64
	for i, name := range names {
		counts := make([]int64, bins)
		for _, v := range arrays[name].Float64s() {
			if isFinite(v) {
				counts[min(int((v-low)/(high-low)*float64(bins)), bins-1)]++
			}
		}
		h.series[i].counts, most = counts, max(most, slices.Max(counts))
	}
	h.subtitle = fmt.Sprintf("%s, each %.3g wide", readable.Plural(int64(bins), "bin"), (high-low)/float64(bins))
	keys := keyHeight * vg.Length(len(names))
	h.x = rangeAxis("value", low, high, margin+44, figureWidth-2*margin)
	h.y = logAxis("values in the bin", 0.5, max(2*float64(most), leastLogRatio/2.0), shortNumber, axisHeight+keys+margin/2, histogramHeight+keys-headerHeight)
	return h, nil
}

func (h *histogram) outline(counts []int64) []vg.Point {
	corners := []vg.Point{pt(h.x.from, h.y.from)}
	edge := func(bin int) vg.Length { return h.x.from + (h.x.to-h.x.from)*vg.Length(bin)/vg.Length(len(counts)) }
	for bin, n := range counts {
		y := h.y.at(max(float64(n), h.y.min))
		corners = append(corners, pt(edge(bin), y), pt(edge(bin+1), y))
	}
	return append(corners, pt(h.x.to, h.y.from))
}

func (h *histogram) paint(s sheet) {
	s.grid(h.x, h.y)
	for i, series := range h.series {
		glaze := palette[i]
		glaze.A = uint8(80 / len(h.series))
		s.fill(glaze, polygon(h.outline(series.counts)...))
	}
	for i, series := range h.series {
		s.stroke(palette[i], 1, polyline(h.outline(series.counts)...))
		y := margin/2 + keyHeight*(vg.Length(len(h.series)-i)-0.5)
		s.legend(pt(h.x.from, y), []key{swatch(noteText.fit(series.name, 170), palette[i]), {meaning: series.summary()}})
	}
	s.axes(h.x, h.y)
}

func (h *histogram) text() string {
	var b strings.Builder
	for _, series := range h.series {
		fmt.Fprintf(&b, "%*s │", textMargin, readable.Name(series.name, textMargin))
		for column := range textColumns {
			first := column * len(series.counts) / textColumns
			level := 0
			if n := slices.Max(series.counts[first:max(first+1, (column+1)*len(series.counts)/textColumns)]); n > 0 {
				level = 1 + h.y.cell(float64(n), 8)
			}
			b.WriteRune([]rune(" ▁▂▃▄▅▆▇█")[level])
		}
		b.WriteString("│\n")
	}
	return b.String() + h.x.text()
}
