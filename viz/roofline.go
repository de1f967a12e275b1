package viz

import (
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

const rooflineHeight vg.Length = 360

// Roofline draws each operator's simulated speed against the MACs that it does
// for each byte of global memory traffic, under the device's limits: a slope for
// that memory's bandwidth, and a ceiling for each matrix unit and the host.
// A point's area is its share of the time. Operators without MACs have no point.
func Roofline(p *sim.Profile) *Plot {
	r, err := newRoofline(p)
	if err != nil {
		return failed("roofline", err)
	}
	return &Plot{caption: r.title + ": " + r.subtitle, height: rooflineHeight, paint: r.paint, text: r.text}
}

type roofline struct {
	title, subtitle string
	frame           vg.Rectangle
	x, y            axis // MACs a byte, and MACs a second
	roof            roof
	points          []point // the largest first
	labels          []label
}

func newRoofline(p *sim.Profile) (*roofline, error) {
	if err := checkProfile(p); err != nil {
		return nil, err
	}
	r := &roofline{title: title("roofline", p), subtitle: rooflineSubtitle(p), roof: newRoof(p), points: newPoints(p)}
	r.frame = vg.Rectangle{
		Min: pt(margin+40, axisHeight+keyHeight+margin/2+4),
		Max: pt(snap(figureWidth-margin-r.roof.nameWidth()), rooflineHeight-headerHeight),
	}
	r.chooseAxes()
	room := space{bounds: r.frame}
	r.roof.place(r.x, r.y, &room)
	for i := range r.points {
		r.points[i].place(r.x, r.y, &room)
	}
	r.labels = labelPoints(r.points, &room)
	return r, nil
}

func rooflineSubtitle(p *sim.Profile) string {
	var with, without int64
	var macs float64
	for _, op := range p.Ops {
		if macs += float64(op.MACs); op.MACs > 0 {
			with++
		} else {
			without += op.Cycles
		}
	}
	if with == 0 {
		return "no operator has MACs, so there are only the device's limits to show" + caveat(p)
	}
	text := fmt.Sprintf("%s in %s, or %s", readable.SI(macs, "MAC"), duration(p), readable.SI(macs/seconds(p), "MAC/s"))
	if without > 0 {
		text += fmt.Sprintf("; work without MACs takes %s of the time", readable.Percent(float64(without), float64(p.TotalCycles)))
	}
	return text + caveat(p)
}

// extent is the range of some positive values.
type extent struct{ low, high float64 }

func (e *extent) include(v float64) {
	if v > 0 && !math.IsInf(v, 0) {
		if e.low == 0 || v < e.low {
			e.low = v
		}
		e.high = max(e.high, v)
	}
}

// padded leaves a share of a log axis free at each end, for the points' size and their labels.
func (e extent) padded(share float64) (low, high float64) {
	if e.low == 0 {
		return 1, 100
	}
	pad := max(2, math.Pow(e.high/e.low, share))
	return e.low / pad, e.high * pad
}

// chooseAxes takes in every point, and every corner where a ceiling meets the slope.
func (r *roofline) chooseAxes() {
	var x, y extent
	for _, c := range r.roof.ceilings {
		x.include(c.speed / r.roof.bandwidth)
		y.include(c.speed)
	}
	if len(r.roof.ceilings) > 0 { // enough of the slope and the top to see the roof's shape
		ridge := r.roof.ceilings[0].speed / r.roof.bandwidth
		x.include(ridge / 5)
		x.include(ridge * 3)
		y.include(r.roof.ceilings[0].speed / 20)
	}
	for _, p := range r.points {
		x.include(p.intensity)
		y.include(p.speed)
	}
	tick := func(v float64) string {
		if v < 1000 {
			return readable.Number(v)
		}
		return strings.ReplaceAll(readable.SI(v, ""), " ", "")
	}
	low, high := x.padded(0.12)
	r.x = logAxis("arithmetic intensity (MACs per byte of global memory traffic)", low, high, tick, r.frame.Min.X, r.frame.Max.X)
	low, high = y.padded(0.12)
	r.y = logAxis("speed (MACs per second)", min(low, high/leastLogRatio), high, tick, r.frame.Min.Y, r.frame.Max.Y)
}

func (r *roofline) paint(s sheet) {
	s.header(r.title, r.subtitle)
	r.roof.paintArea(s, r.frame)
	s.grid(r.x, r.y)
	r.roof.paintLines(s, r.frame)
	s.bottomAxis(r.x, r.frame.Min.Y)
	s.leftAxis(r.y, r.frame.Min.X)
	for _, p := range r.points {
		p.paint(s)
	}
	for _, l := range r.labels {
		l.paint(s)
	}
	s.legend(pt(r.frame.Min.X, margin), pointKeys(r.points))
}
