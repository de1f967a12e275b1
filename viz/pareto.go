package viz

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim/sweep"
)

const (
	panelHeight vg.Length = 170
	panelGap    vg.Length = 16
	stripPitch  vg.Length = 16
	frontRadius vg.Length = 3.2
	otherRadius vg.Length = 1.8
	// namedDesigns is how many points of the front get a label.
	namedDesigns = 8
)

// Pareto draws a sweep's designs with a colour for each board. The first figure that they
// are ranked by runs across, and each other has a panel: by default, area and energy
// against latency. A point of the front may look beaten in one panel alone. Designs that have
// only the first figure lie in a strip below, with a row for each board. Bars show the expected error of a time.
func Pareto(r *sweep.Results) *Plot {
	if r == nil {
		return failed("Pareto front", errors.New("the results are nil; sweep.Run makes them"))
	}
	p, table := newPareto(r), r.String()
	return p.plot(p.height, p.paint, func() string { return table })
}

type pareto struct {
	heading
	boards []string
	across string // an objective
	// unchecked names the boards that have designs with no expected error.
	unchecked string
	hasBars   bool
	x         axis
	height    vg.Length
	panels    []panel
	// strip has the designs that no panel can place.
	strip *panel
}

type panel struct {
	y       axis
	designs []designMark // the front last, so that it lies on top
	bars    []errorBar
	space
}

type designMark struct {
	at           vg.Point
	color        color.NRGBA
	fits, pareto bool
}

var objectiveTitles = map[string]string{
	"latency": "latency (ms)", "area": "estimated area (mm²)", "energy": "energy (mJ)", "power": "mean power (W)",
	"cycles": "cycles", "dram": "DRAM traffic (bytes)", "accuracy": "accuracy (more is better)",
	"tokens-per-s": "tokens per second (more is better)", "energy-per-token": "energy a token (mJ)", "first-token": "time to first token (ms)",
}

// designFigure returns a design's value of an objective, and whether it has a place on an axis.
func designFigure(d sweep.Point, objective string) (float64, bool) {
	v, known := d.Figure(objective)
	return v, known && (v >= 0 || objective == "accuracy" && v < 0) && !math.IsInf(v, 0)
}

// isTime says whether the expected error is about an objective.
func isTime(objective string) bool {
	return slices.Contains([]string{"latency", "cycles", "first-token", "tokens-per-s"}, objective)
}

func objectiveSpread(objective string, v float64, d sweep.Point) expected {
	if objective == "tokens-per-s" {
		return rateSpread(v, d.ExpectedError)
	}
	return timeSpread(v, d.ExpectedError)
}

// objectiveAxis is logarithmic, unless a design has none of the figure, or a user's metric is negative.
func objectiveAxis(objective string, points []sweep.Point, from, to vg.Length) axis {
	title := cmp.Or(objectiveTitles[objective], "estimated "+strings.ToUpper(readable.Line(objective)))
	var values extent
	least := math.Inf(1)
	for _, d := range points {
		if v, ok := designFigure(d, objective); ok {
			values.include(v)
			if least = min(least, v); isTime(objective) {
				values.includeSpread(objectiveSpread(objective, v, d))
			}
		}
	}
	a := tightLogAxis(title, values, from, to)
	if least <= 0 {
		a = rangeAxis(title, 1.1*least, 1.1*cmp.Or(values.high, -least/10, 1), from, to)
	}
	for i, tick := range a.ticks {
		if values.high >= 1e4 && tick.Label != "" {
			a.ticks[i].Label = shortNumber(tick.Value)
		}
	}
	return a
}

func newPareto(r *sweep.Results) *pareto {
	ranked := r.RankedBy
	if len(ranked) == 0 {
		ranked = sweep.Objectives()[:3]
	}
	p := &pareto{heading: heading{readable.Line(r.Model+": Pareto front of "+readable.List(ranked)) + " (simulated)", paretoSubtitle(r, ranked)}, across: ranked[0]}
	up := ranked[1:]
	if len(up) == 0 { // One objective needs a second axis all the same.
		up = slices.DeleteFunc([]string{"latency", "area"}, func(o string) bool { return o == p.across })[:1]
	}
	points := slices.DeleteFunc(slices.Clone(r.Points), func(d sweep.Point) bool { return d.Cost == nil })
	p.boards = boardsOf(points)
	p.unchecked = uncheckedBoards(p.boards, points)
	p.hasBars = slices.ContainsFunc(append([]string{p.across}, up...), isTime) &&
		slices.ContainsFunc(points, func(d sweep.Point) bool { return d.ExpectedErrorPercent != nil })
	p.x = objectiveAxis(p.across, points, margin+40, figureWidth-margin)
	undrawn := slices.DeleteFunc(slices.Clone(points), func(d sweep.Point) bool {
		has := func(objective string) bool { _, ok := designFigure(d, objective); return ok }
		return !has(p.across) || slices.ContainsFunc(up, has)
	})
	rows, strip := boardsOf(undrawn), vg.Length(0)
	if len(rows) > 0 {
		strip = min(panelHeight, stripPitch*vg.Length(len(rows)+1)) + panelGap
	}
	step := snap((panelHeight + panelGap) * max(1, 2/vg.Length(len(up))))
	top := axisHeight + p.errorKeysHeight() + 2*keyHeight + margin/2 + 4 + strip + step*vg.Length(len(up)) - panelGap
	p.height = top + headerHeight
	for _, objective := range up {
		height := func(d sweep.Point) (float64, bool) { return designFigure(d, objective) }
		p.panels = append(p.panels, p.newPanel(objective, objectiveAxis(objective, points, top-step+panelGap, top), height, points, r.Front()))
		top -= step
	}
	if len(rows) > 0 {
		y := rangeAxis("unknown", 0, float64(len(rows)+1), top-strip+panelGap, top)
		y.ticks = nil
		height := func(d sweep.Point) (float64, bool) {
			row := slices.Index(rows, d.Board)
			return float64(len(rows) - row), row >= 0
		}
		p.strip = new(p.newPanel("", y, height, undrawn, (&sweep.Results{Points: undrawn}).Front()))
	}
	return p
}

func boardsOf(points []sweep.Point) (boards []string) {
	for _, d := range points {
		if !slices.Contains(boards, d.Board) {
			boards = append(boards, d.Board)
		}
	}
	return boards
}

func uncheckedBoards(boards []string, points []sweep.Point) string {
	with, without := map[string]int{}, map[string]int{}
	for _, d := range points {
		if d.ExpectedErrorPercent != nil {
			with[d.Board]++
		} else {
			without[d.Board]++
		}
	}
	var names []string
	for _, board := range boards {
		switch {
		case with[board] == 0:
			names = append(names, board)
		case without[board] > 0:
			names = append(names, "edits of "+board)
		}
	}
	if len(with) == 0 && len(names) > 0 {
		return "any of these designs"
	}
	return readable.List(names)
}

// errorKeysHeight is the room for the rows that explain the bars, and name the designs that have none.
func (p *pareto) errorKeysHeight() (height vg.Length) {
	for _, shown := range []bool{p.hasBars, p.unchecked != ""} {
		if shown {
			height += keyHeight
		}
	}
	return height
}

func paretoSubtitle(r *sweep.Results, ranked []string) string {
	var front, fit, refused int64
	unknown := map[string]int64{}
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
		for _, objective := range ranked {
			if _, known := d.Figure(objective); !known {
				unknown[objective]++
			}
		}
	}
	parts := []string{fmt.Sprintf("of %s, %s fit and %s are on the front", readable.Plural(int64(len(r.Points)), "design"), readable.Count(fit), readable.Count(front))}
	if refused > 0 {
		parts = append(parts, readable.Count(refused)+" refused the model and are not drawn")
	}
	for _, objective := range ranked {
		if n := unknown[objective]; n > 0 {
			parts = append(parts, fmt.Sprintf("the %s of %s is unknown", readable.Line(objective), readable.Count(n)))
		}
	}
	if len(r.Points) < r.Total {
		parts = append(parts, "this is one shard of "+readable.Plural(int64(r.Total), "design"))
	}
	return strings.Join(parts, "; ")
}

func (p *pareto) colorOf(board string) color.NRGBA {
	if i := slices.Index(p.boards, board); i >= 0 && i < len(palette) {
		return palette[i]
	}
	return neutral
}

func (p *pareto) newPanel(objective string, y axis, height func(sweep.Point) (float64, bool), points, front []sweep.Point) panel {
	pane := panel{y: y, space: space{frame: vg.Rectangle{Min: pt(p.x.from, y.from), Max: pt(p.x.to, y.to)}}}
	unknown := func(d sweep.Point) bool {
		_, hasX := designFigure(d, p.across)
		_, hasY := height(d)
		return !hasX || !hasY
	}
	place := func(d sweep.Point) vg.Point {
		x, _ := designFigure(d, p.across)
		y, _ := height(d)
		return pt(snap(p.x.at(x)), snap(pane.y.at(y)))
	}
	drawn := map[designMark]bool{} // a large sweep has many points to a pixel
	for _, onFront := range []bool{false, true} {
		for _, d := range points {
			if d.Pareto != onFront || unknown(d) {
				continue
			}
			p.addBars(&pane, objective, d, place(d))
			if m := (designMark{place(d), p.colorOf(d.Board), d.Fits, d.Pareto}); !drawn[m] {
				drawn[m], pane.designs = true, append(pane.designs, m)
				if pane.take(square(m.at, otherRadius)); onFront {
					pane.marks = append(pane.marks, disc{m.at, frontRadius})
				}
			}
		}
	}
	front = slices.DeleteFunc(front, unknown)
	named := min(len(front), namedDesigns)
	for i := range named {
		d := front[i*(len(front)-1)/max(named-1, 1)]
		name := strings.TrimSpace(fmt.Sprintf("#%d%s", d.Index, strings.TrimPrefix(d.String(), d.Board)))
		if p.colorOf(d.Board) == neutral { // The legend does not name its board.
			name = fmt.Sprintf("#%d %v", d.Index, d)
		}
		pane.label(labelText.fit(name, 130), disc{place(d), frontRadius})
	}
	for _, d := range points {
		if !d.Pareto && d.ExpectedErrorPercent != nil && p.colorOf(d.Board) == neutral && !unknown(d) {
			pane.label(labelText.fit(d.String(), 130), disc{place(d), frontRadius})
		}
	}
	return pane
}

// addBars draws a design's expected error along each axis of time.
func (p *pareto) addBars(pane *panel, objective string, d sweep.Point, at vg.Point) {
	add := func(objective string, along axis, upright bool) {
		if v, _ := d.Figure(objective); isTime(objective) && d.ExpectedErrorPercent != nil {
			bar := errorBar{objectiveSpread(objective, v, d), along, at, upright, p.colorOf(d.Board)}
			pane.bars = append(pane.bars, bar)
			pane.take(bar.bounds())
		}
	}
	add(p.across, p.x, false)
	add(objective, pane.y, true)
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
	panels := p.panels
	if p.strip != nil {
		panels = append(slices.Clip(panels), *p.strip)
	}
	for _, pane := range panels {
		s.grid(p.x, pane.y)
		s.leftAxis(pane.y, p.x.from)
		for _, bar := range pane.bars {
			bar.paint(s)
		}
		for _, m := range pane.designs {
			m.paint(s)
		}
		for _, bar := range pane.bars { // A beaten design's own mark is as pale as its bar.
			s.fill(bar.color, circle(bar.at, otherRadius/1.5))
		}
		s.labels(pane.labels...)
		if len(pane.designs) == 0 {
			s.write(noteText, pt((p.x.from+p.x.to)/2, (pane.y.from+pane.y.to)/2), centred, "no design has this figure")
		}
	}
	s.bottomAxis(p.x, panels[len(panels)-1].y.from)

	var boards []key
	for i, board := range p.boards[:min(len(p.boards), len(palette))] {
		boards = append(boards, swatch(noteText.fit(board, 48), palette[i]))
	}
	if len(p.boards) > len(palette) {
		boards = append(boards, swatch("others", neutral))
	}
	kind := func(meaning string, fits, pareto bool) key {
		return key{meaning, 12, func(s sheet, in vg.Rectangle) { designMark{middle(in), neutral, fits, pareto}.paint(s) }}
	}
	y := margin + p.errorKeysHeight()
	s.legend(pt(p.x.from, y+keyHeight), boards)
	s.legend(pt(p.x.from, y), []key{kind("on the front; # is its point number in the CSV", true, true), kind("beaten by another", true, false), kind("does not fit", false, false)})
	if p.hasBars {
		s.legend(pt(p.x.from, y-keyHeight), errorKeys())
	}
	if p.unchecked != "" {
		s.write(noteText, pt(p.x.from, margin), flushLeft, noteText.fit("No expected error is known for "+p.unchecked+".", p.x.to-p.x.from))
	}
}
