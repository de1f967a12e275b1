package viz

import (
	"cmp"
	"slices"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

const (
	// mostCeilings is as many as can be named beside the frame.
	mostCeilings                = 12
	ceilingNameHeight vg.Length = 19
	ceilingNameGap    vg.Length = 10
)

// roof is a device's limits on a roofline.
type roof struct {
	bandwidth float64   // bytes a second; 0 if there is no limit
	ceilings  []ceiling // the highest first
	slopes    []slope   // that of bandwidth first

	// outline is the highest speed at each intensity, from left to right.
	outline []vg.Point
}

// ceiling is the peak of one unit, or of several with the same peak.
type ceiling struct {
	units    string
	speed    float64
	from, to vg.Point
	nameY    vg.Length
}

func (c ceiling) name() string { return bodyText.fit(c.units, 90) }
func (c ceiling) peak() string { return readable.SI(c.speed, "MAC/s") }

func newRoof(p *sim.Profile) roof {
	r := roof{bandwidth: globalBandwidth(p), slopes: newSlopes(p)}
	for _, u := range p.Units {
		if u.PeakMACsPerCycle == 0 {
			continue
		}
		c := ceiling{units: u.Name, speed: u.PeakMACsPerCycle * hertz(p)}
		if i := slices.IndexFunc(r.ceilings, func(d ceiling) bool { return d.speed == c.speed }); i >= 0 {
			r.ceilings[i].units += ", " + c.units
		} else {
			r.ceilings = append(r.ceilings, c)
		}
	}
	slices.SortFunc(r.ceilings, func(a, b ceiling) int { return cmp.Compare(b.speed, a.speed) })
	r.ceilings = r.ceilings[:min(len(r.ceilings), mostCeilings)]
	return r
}

// nameWidth is the room that the ceilings' names need to the right of the frame.
func (r *roof) nameWidth() (width vg.Length) {
	for _, c := range r.ceilings {
		width = max(width, bodyText.width(c.name()), smallText.width(c.peak()))
	}
	return width + ceilingNameGap
}

// place lays the roof out on the axes, and keeps labels off its lines.
func (r *roof) place(x, y axis, room *space) {
	at := func(intensity, speed float64) vg.Point { return pt(x.at(intensity), y.at(speed)) }
	for i := range r.ceilings {
		c, start := &r.ceilings[i], x.min
		if r.bandwidth > 0 {
			start = max(start, c.speed/r.bandwidth)
		}
		c.from, c.to = at(start, c.speed), at(x.max, c.speed)
		room.take(box(c.from.X, c.from.Y-1, c.to.X-c.from.X, 2))
	}
	r.spreadNames(y)

	top := y.max
	if len(r.ceilings) > 0 {
		top = r.ceilings[0].speed
	}
	for i := range r.slopes {
		if r.slopes[i].place(x, y, top, room); i == 0 {
			r.outline = slices.Clone(r.slopes[0].line)
		}
	}
	if len(r.ceilings) > 0 {
		r.outline = append(r.outline, r.ceilings[0].from, r.ceilings[0].to)
	}
}

// spreadNames moves the ceilings' names apart: down from the top, then back up from the bottom.
func (r *roof) spreadNames(y axis) {
	limit := y.to
	for i := range r.ceilings {
		r.ceilings[i].nameY = min(r.ceilings[i].to.Y, limit)
		limit = r.ceilings[i].nameY - ceilingNameHeight
	}
	limit = y.from + ceilingNameHeight/2
	for i := range slices.Backward(r.ceilings) {
		r.ceilings[i].nameY = max(r.ceilings[i].nameY, limit)
		limit = r.ceilings[i].nameY + ceilingNameHeight
	}
}

// paintArea shades what the device can reach.
func (r *roof) paintArea(s sheet, frame vg.Rectangle) {
	if n := len(r.outline); n > 0 {
		floor := []vg.Point{pt(frame.Max.X, r.outline[n-1].Y), pt(frame.Max.X, frame.Min.Y), pt(r.outline[0].X, frame.Min.Y)}
		s.fill(wash, polygon(slices.Concat(r.outline, floor)...))
	}
}

func (r *roof) paintLines(s sheet, frame vg.Rectangle) {
	for i, c := range r.ceilings {
		if i > 0 {
			s.stroke(muted, 0.8, polyline(c.from, c.to), 4, 2.5)
		}
		x := frame.Max.X + ceilingNameGap
		s.stroke(neutral, pixel, polyline(c.to.Add(pt(2, 0)), pt(x-2, c.nameY)))
		s.write(bodyText, pt(x, c.nameY+4), flushLeft, c.name())
		s.write(smallText, pt(x, c.nameY-4.5), flushLeft, c.peak())
	}
	for i, l := range r.slopes {
		if i == 0 {
			l.paintName(s, bodyText)
			continue
		}
		if l.line != nil && len(r.ceilings) > 0 && l.bandwidth > r.bandwidth {
			l.line = append(l.line[:2:2], r.ceilings[0].from)
		}
		s.stroke(muted, 0.8, polyline(l.line...), 1, 2)
		l.paintName(s, noteText)
	}
	s.stroke(ink, 1.3, polyline(r.outline...))
}
