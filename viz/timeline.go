package viz

import (
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"

	"npulab/internal/occupancy"
	"npulab/internal/readable"
	"npulab/npu/timing"
	"npulab/sim"
)

const (
	laneHeight vg.Length = 16
	lanePitch  vg.Length = 20
	// shareWidth is that of each column of figures to the right of the lanes.
	shareWidth vg.Length = 34
	// finestPeriod is in pixels. A loop that turns faster is drawn as its average.
	finestPeriod = 4
)

// Timeline draws what each unit does over the simulated run: a lane for each,
// coloured by operator while it is busy, hatched while it stalls, and blank while
// it is idle. Where those alternate too fast to see, they share the lane's height
// as they share the time. The cost does not depend on the length of the run.
func Timeline(p *sim.Profile) *Plot {
	t, err := newTimeline(p)
	if err != nil {
		return failed("timeline", err)
	}
	return &Plot{
		caption: t.title + ": " + t.subtitle,
		height:  t.frame.Max.Y + t.ops.height() + headerHeight,
		paint:   t.paint,
	}
}

type timeline struct {
	title, subtitle string
	frame           vg.Rectangle // around the lanes
	time            axis
	lanes           []lane
	ops             opStrip
}

type lane struct {
	name, kind    string
	busy, stalled string
	columns       []occupancy.Use // one for each pixel
}

func newTimeline(p *sim.Profile) (*timeline, error) {
	if err := checkProfile(p); err != nil {
		return nil, err
	}
	if lanes := len(p.Timeline.Lanes); lanes == 0 || lanes != len(p.Units) {
		return nil, inconsistent("it has %d units, and its timeline has %d lanes", len(p.Units), lanes)
	}
	indexes, err := occupancy.Index(&p.Timeline, timing.Cycles(p.TotalCycles))
	if err != nil {
		return nil, inconsistent("%w", err)
	}
	t := &timeline{
		title:    title("timeline", p),
		subtitle: fmt.Sprintf("%s at %g MHz, or %s%s", readable.Plural(p.TotalCycles, "cycle"), p.ClockMHz, readable.SI(seconds(p), "s"), caveat(p)),
	}
	cycles := float64(max(p.TotalCycles, 1))
	var left vg.Length
	for i, u := range p.Units {
		total := indexes[i].Total()
		l := lane{
			name: bodyText.fit(u.Name, 90), kind: smallText.fit(u.Kind, 30),
			busy: readable.Percent(total.Busy, cycles), stalled: readable.Percent(total.Stalled, cycles),
		}
		if u.Copies > 1 {
			l.kind += fmt.Sprintf(", 1 of %d", u.Copies)
		}
		left = max(left, bodyText.width(l.name), smallText.width(l.kind))
		t.lanes = append(t.lanes, l)
	}
	t.frame = vg.Rectangle{Min: pt(snap(margin+left+6), axisHeight+keyHeight+margin/2+4)}
	t.frame.Max = pt(figureWidth-margin-2*shareWidth, t.frame.Min.Y+vg.Length(len(t.lanes))*lanePitch)

	columns := int(t.frame.Size().X / pixel)
	for i := range t.lanes {
		t.lanes[i].columns = indexes[i].Shares(0, cycles, columns, finestPeriod*cycles/float64(columns))
	}
	prefix, scale := readable.Prefix(min(cycles/hertz(p), 1))
	t.time = linearAxis("time ("+prefix+"s)", cycles/hertz(p)/scale, t.frame.Min.X, t.frame.Max.X)
	t.ops = newOpStrip(p, t.frame)
	return t, nil
}

func (t *timeline) paint(s sheet) {
	s.header(t.title, t.subtitle)
	t.ops.paint(s)
	busyX, stalledX := t.frame.Max.X+shareWidth, t.frame.Max.X+2*shareWidth
	s.write(noteText, pt(busyX, t.frame.Max.Y+4), flushRight, "busy")
	s.write(noteText, pt(stalledX, t.frame.Max.Y+4), flushRight, "stalled")

	colors := t.ops.columnColors()
	for i, l := range t.lanes {
		area := box(t.frame.Min.X, t.frame.Max.Y-vg.Length(i+1)*lanePitch, t.frame.Size().X, laneHeight)
		paintLane(s, area, l.columns, colors)
		y := area.Min.Y + laneHeight/2
		s.write(bodyText, pt(area.Min.X-6, y+3.5), flushRight, l.name)
		s.write(smallText, pt(area.Min.X-6, y-4.5), flushRight, l.kind)
		s.write(bodyText, pt(busyX, y), flushRight, l.busy)
		s.write(noteText, pt(stalledX, y), flushRight, l.stalled)
	}
	t.ops.paintBorders(s)
	s.bottomAxis(t.time, t.frame.Min.Y-4)
	s.legend(pt(t.frame.Min.X, margin), append(t.ops.keys,
		key{"stalled on another unit", 12, paintStall},
		swatch("idle", idleColor)))
}

var idleColor = rgb(0xeff1f4)

// paintLane covers the lane in the stall's pattern, then lays busy time over it
// from below and idle time from above, as a canvas cannot clip to a shape.
func paintLane(s sheet, area vg.Rectangle, columns []occupancy.Use, colors []color.NRGBA) {
	busy, active := make([]vg.Length, len(columns)), make([]vg.Length, len(columns))
	stalls := false
	for i, use := range columns {
		busy[i], active[i] = stack(use)
		stalls = stalls || active[i] > busy[i]
	}
	if stalls {
		paintStall(s, area)
		s.fill(idleColor, skyline(area.Min, active, laneHeight))
	} else {
		s.fill(idleColor, area.Path())
	}
	for first, end := 0, 0; first < len(columns); first = end {
		for end < len(columns) && colors[end] == colors[first] {
			end++
		}
		s.fill(colors[first], skyline(area.Min.Add(pt(vg.Length(first)*pixel, 0)), busy[first:end], 0))
	}
}

// stack returns the heights at which a column's busy and stalled parts end. Work,
// however brief, gets a pixel, so that a unit in light use does not look unused.
func stack(use occupancy.Use) (busy, active vg.Length) {
	const roundingError = 1e-9
	height := func(share float64) vg.Length { return snap(laneHeight * vg.Length(math.Max(0, math.Min(1, share)))) }
	if busy = height(use.Busy); use.Busy > roundingError {
		busy = max(busy, pixel)
	}
	return busy, max(busy, height(use.Busy+use.Stalled))
}

// skyline is the shape between the height base and the given heights, which are a pixel wide each.
func skyline(origin vg.Point, heights []vg.Length, base vg.Length) vg.Path {
	var corners []vg.Point
	level := base
	for i := range len(heights) + 1 {
		next := base
		if i < len(heights) {
			next = heights[i]
		}
		if next != level {
			x := vg.Length(i) * pixel
			corners, level = append(corners, origin.Add(pt(x, level)), origin.Add(pt(x, next))), next
		}
	}
	return polygon(corners...)
}

// paintStall hatches an area, so that a stall shows without colour too.
func paintStall(s sheet, area vg.Rectangle) {
	const pitch, stripe = 4, 1
	s.fill(tint(vermilion, 0.16), area.Path())
	var stripes vg.Path
	low, high, lean := area.Min.Y, area.Max.Y, area.Size().Y
	for x := area.Min.X - lean; x < area.Max.X; x += pitch {
		corners := []vg.Point{pt(x, low), pt(x+stripe, low), pt(x+stripe+lean, high), pt(x+lean, high)}
		stripes = append(stripes, polygon(s.within(area).ClipPolygonX(corners)...)...)
	}
	s.fill(tint(vermilion, 0.5), stripes)
}
