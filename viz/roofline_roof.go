package viz

import (
	"cmp"
	"math"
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

	// outline is the highest speed at each intensity, from left to right.
	outline    []vg.Point
	slopeName  string
	slopeAt    vg.Point
	slopeAngle float64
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
	r := roof{bandwidth: p.DRAMBytesPerCycle * hertz(p)}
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
			start = c.speed / r.bandwidth
		}
		c.from, c.to = at(start, c.speed), at(x.max, c.speed)
		room.take(box(c.from.X, c.from.Y-1, c.to.X-c.from.X, 2))
	}
	r.spreadNames(y)

	top := y.max
	if len(r.ceilings) > 0 {
		top = r.ceilings[0].speed
	}
	if low, high := max(x.min, y.min/r.bandwidth), min(x.max, top/r.bandwidth); r.bandwidth > 0 && low < high {
		from, to := at(low, low*r.bandwidth), at(high, high*r.bandwidth)
		r.outline = []vg.Point{from, to}
		room.take(trail(from, to, 1.5)...)
		r.nameSlope(from, to, room)
	}
	if len(r.ceilings) > 0 {
		r.outline = append(r.outline, r.ceilings[0].from, r.ceilings[0].to)
	}
}

// nameSlope writes above the slope, where no point can be.
func (r *roof) nameSlope(from, to vg.Point, room *space) {
	r.slopeName = "global memory, " + readable.SI(r.bandwidth, "B/s")
	along := to.Sub(from).Scale(1 / distance(from, to))
	r.slopeAngle = math.Atan2(float64(along.Y), float64(along.X))
	r.slopeAt = from.Add(to).Scale(0.5).Add(pt(-along.Y, along.X).Scale(8))
	half := along.Scale(bodyText.width(r.slopeName) / 2)
	room.takeForText(trail(r.slopeAt.Sub(half), r.slopeAt.Add(half), 5)...)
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
	s.stroke(ink, 1.3, polyline(r.outline...))
	s.writeTurned(bodyText, r.slopeAt, centred, r.slopeAngle, r.slopeName)
}
