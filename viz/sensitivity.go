package viz

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/npu/quant"
)

// mostEffects keeps the plot to a page. Past it, the least sensitive layers are left out.
const mostEffects = 48

// Sensitivity draws, in the model's order, the error that each layer alone puts
// into the outputs, and what would be left of it in 8 bits.
func Sensitivity(r *quant.Report) *Plot {
	const what = "sensitivity plot"
	if r == nil || len(r.Layers) == 0 {
		return failed(what, errors.New("the report has no layers; quant.Sensitivity makes one from a float model"))
	}
	if slices.ContainsFunc(r.Layers, func(e quant.Effect) bool { return math.IsNaN(e.SQNR) || math.IsNaN(e.SQNR8) }) || math.IsNaN(r.SQNR) {
		return failed(what, errors.New("the report holds NaN; make it again"))
	}
	ranked := slices.SortedStableFunc(slices.Values(r.Layers), func(a, b quant.Effect) int { return cmp.Compare(a.SQNR, b.SQNR) })
	kept := ranked[:min(len(ranked), mostEffects)]
	p := sensitivityPlot{together: r.SQNR}
	h := heading{"Sensitivity of " + readable.Name(r.Model, 40) + " to quantization", fmt.Sprintf("%s, on %s", r.Recipe, readable.Plural(int64(r.Samples), "sample"))}
	for _, e := range r.Layers {
		if len(p.effects) < mostEffects && slices.Contains(kept, e) {
			p.effects = append(p.effects, e)
		}
	}
	if len(kept) < len(ranked) {
		h.subtitle += fmt.Sprintf("; the %d most sensitive of %d layers", len(kept), len(ranked))
	}
	plot := h.plot(headerHeight+keyHeight+effectHeight*vg.Length(len(p.effects))+axisHeight+6, p.paint, p.text)
	plot.caption = fmt.Sprintf("%s: the worst layer is %s, at %.1f dB", h.title, readable.Name(ranked[0].Name, 60), ranked[0].SQNR)
	return plot
}

const effectHeight vg.Length = 12

type sensitivityPlot struct {
	effects  []quant.Effect
	together float64
}

// errorPercent is the error's size against the outputs', within what a log axis can show.
func errorPercent(sqnr float64) float64 { return 100 * math.Pow(10, -max(-40, min(sqnr, 100))/20) }

func (p sensitivityPlot) span() (low, high float64) {
	low, high = errorPercent(p.together), errorPercent(p.together)
	for _, e := range p.effects {
		low, high = min(low, errorPercent(e.SQNR), errorPercent(e.SQNR8)), max(high, errorPercent(e.SQNR), errorPercent(e.SQNR8))
	}
	return low / 1.5, high * 1.5
}

func (p sensitivityPlot) paint(s sheet) {
	const nameWidth, figureRoom vg.Length = 190, 42
	names := widest(labelText, nameWidth, p.effects, func(e quant.Effect) string { return e.Name })
	left, top := snap(margin+names+6), s.Max.Y-headerHeight-keyHeight
	low, high := p.span()
	x := logAxis("RMS error of the model's outputs, with only that layer quantized", low, high,
		func(v float64) string { return fmt.Sprintf("%.6g%%", v) }, left, figureWidth-margin-figureRoom)
	s.grid(x, axis{from: axisHeight, to: top})
	for i, e := range p.effects {
		y := top - effectHeight*(vg.Length(i)+0.5)
		s.write(labelText, pt(left-6, y), flushRight, labelText.fit(e.Name, nameWidth))
		s.write(labelText, pt(figureWidth-margin, y), flushRight, fmt.Sprintf("%.1f dB", e.SQNR))
		own, wide := x.at(errorPercent(e.SQNR)), x.at(errorPercent(e.SQNR8))
		s.stroke(rule, pixel, polyline(pt(left, y), pt(min(own, wide), y)))
		s.stroke(tint(neutral, 0.6), 1.5, polyline(pt(own, y), pt(wide, y)))
		s.fill(blue, circle(pt(wide, y), 2.5))
		if e.Bits < 8 {
			s.fill(orange, circle(pt(own, y), 3.5))
		}
	}
	at := x.at(errorPercent(p.together))
	s.stroke(ink, 1, polyline(pt(at, axisHeight), pt(at, top)), 3, 2)
	s.bottomAxis(x, axisHeight)
	s.legend(pt(margin, top+keyHeight), []key{
		dot("4-bit weights", orange, 3.5), dot("8-bit weights", blue, 2.5),
		{fmt.Sprintf("all layers together: %.1f dB", p.together), 14, func(s sheet, in vg.Rectangle) {
			s.stroke(ink, 1, polyline(pt(in.Min.X, middle(in).Y), pt(in.Max.X, middle(in).Y)), 3, 2)
		}},
	})
}

func (p sensitivityPlot) text() string {
	const width = 36
	low, high := p.span()
	var b strings.Builder
	for _, e := range p.effects {
		filled := int(math.Round(width * math.Log(errorPercent(e.SQNR)/low) / math.Log(high/low)))
		fmt.Fprintf(&b, "%7.1f dB %s%s %s\n", e.SQNR, strings.Repeat("█", filled), strings.Repeat(" ", width-filled), readable.Name(e.Name, 32))
	}
	return strings.TrimSuffix(b.String(), "\n")
}
