package viz

import (
	"fmt"
	"math"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

const rooflineHeight vg.Length = 360

// Roofline draws each operator's simulated speed against the MACs that it does
// for each byte of global memory traffic, under the device's limits: a slope for
// each memory level's bandwidth, and a ceiling for each matrix unit and the host.
// A point's area is its share of the time. Operators without MACs have no point.
// Up to six profiles are overlaid, each in a colour and with only its outermost roof.
func Roofline(profiles ...*sim.Profile) *Plot {
	if len(profiles) != 1 {
		o, err := newOverlay(profiles)
		if err != nil {
			return failed("roofline", err)
		}
		return o.plot(o.y.to+headerHeight, o.paint, o.text)
	}
	r, err := newRoofline(profiles[0])
	if err != nil {
		return failed("roofline", err)
	}
	return r.plot(rooflineHeight, r.paint, r.text)
}

type roofline struct {
	heading
	space
	x, y   axis // MACs a byte, and MACs a second
	roof   roof
	points []point // the largest first
}

func newRoofline(p *sim.Profile) (*roofline, error) {
	if err := checkProfile(p); err != nil {
		return nil, err
	}
	r := &roofline{heading: heading{title("roofline", p), rooflineSubtitle(p)}, roof: newRoof(p), points: newPoints(p)}
	r.frame = vg.Rectangle{
		Min: pt(margin+40, axisHeight+keyHeight+margin/2+4),
		Max: pt(snap(figureWidth-margin-r.roof.nameWidth()), rooflineHeight-headerHeight),
	}
	r.x, r.y = rooflineAxes([]roof{r.roof}, r.points, r.frame)
	r.roof.place(r.x, r.y, &r.space)
	r.placePoints(r.x, r.y, r.points)
	for i := range r.roof.slopes {
		r.roof.slopes[i].placeName(&r.space)
	}
	r.labelPoints(r.points)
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

// padded leaves a share of a log axis free at each end, for the points' size and their labels.
func (e extent) padded(share float64) (low, high float64) {
	if e.low == 0 {
		return 1, 100
	}
	pad := max(2, math.Pow(e.high/e.low, share))
	return e.low / pad, e.high * pad
}

// rooflineAxes takes in every point, and every corner where the highest ceiling meets a slope.
func rooflineAxes(roofs []roof, points []point, frame vg.Rectangle) (across, up axis) {
	var x, y extent
	for _, r := range roofs {
		for _, c := range r.ceilings {
			y.include(c.speed)
		}
		if len(r.ceilings) > 0 { // enough of the slopes and the top to see the roof's shape
			top := r.ceilings[0].speed
			for _, l := range r.slopes {
				x.include(top / l.bandwidth / 5)
				x.include(top / l.bandwidth * 3)
			}
			y.include(top / 20)
		}
	}
	for _, p := range points {
		x.include(p.intensity)
		y.include(p.speed)
	}
	low, high := x.padded(0.12)
	across = logAxis("arithmetic intensity (MACs per byte of global memory traffic)", low, high, shortNumber, frame.Min.X, frame.Max.X)
	low, high = y.padded(0.12)
	return across, logAxis("speed (MACs per second)", min(low, high/leastLogRatio), high, shortNumber, frame.Min.Y, frame.Max.Y)
}

func (r *roofline) paint(s sheet) {
	r.roof.paintArea(s, r.frame)
	s.grid(r.x, r.y)
	r.roof.paintLines(s, r.frame)
	s.axes(r.x, r.y)
	s.points(r.points)
	s.labels(r.labels...)
	s.legend(pt(r.frame.Min.X, margin), pointKeys(r.points))
}
