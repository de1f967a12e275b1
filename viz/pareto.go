package viz

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim/sweep"
)

const (
	paretoHeight vg.Length = 470
	panelGap     vg.Length = 16
	frontRadius  vg.Length = 3.2
	otherRadius  vg.Length = 1.8
	// namedDesigns is how many points of the front get a label.
	namedDesigns = 8
)

// Pareto draws a sweep's designs in two panels, area and power against latency,
// with a colour for each board. The front is in three dimensions, so one of its
// points may look beaten in either panel alone.
func Pareto(r *sweep.Results) *Plot {
	if r == nil {
		return failed("Pareto front", errors.New("the results are nil; sweep.Run makes them"))
	}
	p := newPareto(r)
	return &Plot{caption: p.title + ": " + p.subtitle, height: paretoHeight, paint: p.paint, text: func() string { return p.table }}
}

type pareto struct {
	title, subtitle, table string
	boards                 []string
	x                      axis
	panels                 []panel
}

type panel struct {
	y      axis
	marks  []designMark // the front last, so that it lies on top
	labels []label
}

type designMark struct {
	at           vg.Point
	color        color.NRGBA
	fits, pareto bool
}

func plottable(v float64) bool { return v > 0 && !math.IsInf(v, 0) }

func newPareto(r *sweep.Results) *pareto {
	p := &pareto{title: readable.Line(r.Model) + ": Pareto front of latency, area and power (simulated)", subtitle: paretoSubtitle(r), table: r.String()}
	points := slices.DeleteFunc(slices.Clone(r.Points), func(d sweep.Point) bool { return d.Cost == nil || !plottable(d.LatencyMS) })
	var latencies extent
	for _, d := range points {
		if latencies.include(d.LatencyMS); !slices.Contains(p.boards, d.Board) {
			p.boards = append(p.boards, d.Board)
		}
	}
	p.x = tightLogAxis("latency (ms)", latencies, margin+40, figureWidth-margin)
	bottom, top := axisHeight+2*keyHeight+margin/2+4, paretoHeight-headerHeight
	middle := snap((bottom + top) / 2)
	area := func(d sweep.Point) float64 {
		if d.AreaMM2 == nil {
			return 0
		}
		return *d.AreaMM2
	}
	p.addPanel("estimated area (mm²)", area, points, r.Front(), middle+panelGap/2, top)
	p.addPanel("mean power (W)", func(d sweep.Point) float64 { return d.PowerW }, points, r.Front(), bottom, middle-panelGap/2)
	return p
}

func paretoSubtitle(r *sweep.Results) string {
	var front, fit, refused, noArea int64
	for _, d := range r.Points {
		switch {
		case d.Cost == nil:
			refused++
			continue
		case d.Pareto:
			front++
			fallthrough
		case d.Fits:
			fit++
		}
		if d.AreaMM2 == nil {
			noArea++
		}
	}
	parts := []string{fmt.Sprintf("of %s, %s fit and %s are on the front", readable.Plural(int64(len(r.Points)), "design"), readable.Count(fit), readable.Count(front))}
	if refused > 0 {
		parts = append(parts, readable.Count(refused)+" refused the model and are not drawn")
	}
	if noArea > 0 {
		parts = append(parts, "the area of "+readable.Count(noArea)+" is unknown")
	}
	if len(r.Points) < r.Total {
		parts = append(parts, "this is one shard of "+readable.Plural(int64(r.Total), "design"))
	}
	return strings.Join(parts, "; ")
}

// tightLogAxis suits values that may span less than a power of ten.
func tightLogAxis(title string, e extent, from, to vg.Length) axis {
	if e.low == 0 {
		e = extent{1, 10}
	}
	pad := max(1.05, math.Pow(e.high/e.low, 0.1))
	low, high := e.low/pad, e.high*pad
	if high/low >= leastLogRatio {
		return logAxis(title, low, high, readable.Number, from, to)
	}
	a := axis{title: title, min: low, max: high, scale: plot.LogScale{}, from: from, to: to}
	add := func(v float64) {
		if v >= low && v <= high {
			a.ticks = append(a.ticks, plot.Tick{Value: v, Label: readable.Number(v)})
		}
	}
	if high/low < 4 {
		step := linearAxis("", high-low, from, to).ticks[1].Value
		for i := math.Ceil(low / step); i*step <= high; i++ {
			add(i * step)
		}
		return a
	}
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power++ {
		for _, digit := range []float64{1, 2, 3, 5} {
			add(digit * math.Pow10(power))
		}
	}
	return a
}

func (p *pareto) colorOf(board string) color.NRGBA {
	if i := slices.Index(p.boards, board); i >= 0 && i < len(palette) {
		return palette[i]
	}
	return neutral
}

func (p *pareto) addPanel(title string, value func(sweep.Point) float64, points, front []sweep.Point, from, to vg.Length) {
	var values extent
	for _, d := range points {
		values.include(value(d))
	}
	pane := panel{y: tightLogAxis(title, values, from, to)}
	place := func(d sweep.Point) vg.Point { return pt(snap(p.x.at(d.LatencyMS)), snap(pane.y.at(value(d)))) }
	room := space{bounds: vg.Rectangle{Min: pt(p.x.from, from), Max: pt(p.x.to, to)}}
	drawn := map[designMark]bool{} // a large sweep has many points to a pixel
	for _, onFront := range []bool{false, true} {
		for _, d := range points {
			if d.Pareto != onFront || !plottable(value(d)) {
				continue
			}
			if m := (designMark{place(d), p.colorOf(d.Board), d.Fits, d.Pareto}); !drawn[m] {
				drawn[m], pane.marks = true, append(pane.marks, m)
				if room.take(square(m.at, otherRadius)); onFront {
					room.marks = append(room.marks, disc{m.at, frontRadius})
				}
			}
		}
	}
	front = slices.DeleteFunc(front, func(d sweep.Point) bool { return !plottable(value(d)) || !plottable(d.LatencyMS) })
	named := min(len(front), namedDesigns)
	for i := range named {
		d := front[i*(len(front)-1)/max(named-1, 1)]
		name := strings.TrimSpace(fmt.Sprintf("#%d%s", d.Index, strings.TrimPrefix(d.String(), d.Board)))
		if l, ok := room.label(labelText.fit(name, 130), disc{place(d), frontRadius}); ok {
			pane.labels = append(pane.labels, l)
		}
	}
	p.panels = append(p.panels, pane)
}

func (m designMark) paint(s sheet) {
	switch {
	case m.pareto:
		s.fill(m.color, circle(m.at, frontRadius))
		s.stroke(ink, pixel, circle(m.at, frontRadius))
	case m.fits:
		s.fill(tint(m.color, 0.5), circle(m.at, otherRadius))
	default:
		rising, falling := pt(otherRadius, otherRadius), pt(otherRadius, -otherRadius)
		s.stroke(tint(m.color, 0.7), 1.5*pixel, append(polyline(m.at.Sub(rising), m.at.Add(rising)), polyline(m.at.Sub(falling), m.at.Add(falling))...))
	}
}

func (p *pareto) paint(s sheet) {
	s.header(p.title, p.subtitle)
	for _, pane := range p.panels {
		s.grid(p.x, pane.y)
		s.leftAxis(pane.y, p.x.from)
		for _, m := range pane.marks {
			m.paint(s)
		}
		for _, l := range pane.labels {
			l.paint(s)
		}
		if len(pane.marks) == 0 {
			s.write(noteText, pt((p.x.from+p.x.to)/2, (pane.y.from+pane.y.to)/2), centred, "no design has this figure")
		}
	}
	s.bottomAxis(p.x, p.panels[len(p.panels)-1].y.from)

	var boards []key
	for i, board := range p.boards[:min(len(p.boards), len(palette))] {
		boards = append(boards, swatch(noteText.fit(board, 48), palette[i]))
	}
	if len(p.boards) > len(palette) {
		boards = append(boards, swatch("others", neutral))
	}
	kind := func(meaning string, fits, pareto bool) key {
		return key{meaning, 12, func(s sheet, in vg.Rectangle) {
			designMark{in.Min.Add(in.Max).Scale(0.5), neutral, fits, pareto}.paint(s)
		}}
	}
	s.legend(pt(p.x.from, margin+keyHeight), boards)
	s.legend(pt(p.x.from, margin), []key{kind("on the front; # is its point number in the CSV", true, true), kind("beaten by another", true, false), kind("does not fit", false, false)})
}
