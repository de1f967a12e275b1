package viz

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

const (
	// fullRadius is that of a point that takes all of the time.
	fullRadius  vg.Length = 15
	leastRadius vg.Length = 1.8
	mostLabels            = 14
)

// bounds are the values of [sim.OpProfile.Bound], in the legend's order.
var bounds = []struct {
	name  string
	color color.NRGBA
}{{"compute", blue}, {"memory", orange}, {"latency", purple}}

// point is an operator on a roofline, or several of the same cost, which would hide each other.
type point struct {
	operator
	ops       int64
	intensity float64 // infinite if there is no traffic
	speed     float64
	share     float64
	color     color.NRGBA
	disc
}

func newPoints(p *sim.Profile) []point {
	type cost struct {
		macs, bytes, cycles int64
		bound               string
	}
	var points []point
	index := map[cost]int{}
	for i, op := range p.Ops {
		if op.MACs == 0 {
			continue
		}
		c := cost{op.MACs, op.Bytes, op.Cycles, op.Bound}
		if _, seen := index[c]; !seen {
			index[c] = len(points)
			points = append(points, point{
				operator: operator{op.Name, op.Type, i}, color: boundColor(op.Bound),
				intensity: float64(op.MACs) / float64(op.Bytes), speed: float64(op.MACs) / float64(op.Cycles) * hertz(p),
			})
		}
		points[index[c]].ops++
		points[index[c]].share += float64(op.Cycles) / float64(p.TotalCycles)
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(b.share, a.share) })
	return points
}

func boundColor(bound string) color.NRGBA {
	for _, b := range bounds {
		if b.name == bound {
			return b.color
		}
	}
	return neutral
}

func radius(share float64) vg.Length { return max(leastRadius, fullRadius*vg.Length(math.Sqrt(share))) }

func (s *space) placePoints(x, y axis, points []point) {
	for i := range points {
		p := &points[i]
		p.radius = radius(p.share)
		p.centre = pt(min(x.at(min(p.intensity, x.max)), x.to-p.radius), y.at(p.speed))
		s.marks = append(s.marks, p.disc)
	}
}

func (p *point) text() string {
	text := p.label(longestName)
	if p.ops > 1 {
		text += fmt.Sprintf(" and %s alike", readable.Count(p.ops-1))
	}
	if math.IsInf(p.intensity, 1) {
		text += ", no traffic"
	}
	return text
}

// labelPoints names the largest points, where there is room.
func (s *space) labelPoints(points []point) {
	for _, p := range points[:min(len(points), mostLabels)] {
		s.label(p.text(), p.disc)
	}
}

func (s sheet) points(points []point) {
	for _, p := range points {
		outline := circle(p.centre, p.radius)
		s.fill(p.color, outline)
		s.stroke(paper, pixel, outline)
		if p.radius > 5 { // a large point may reach over the roof, but its centre does not
			s.fill(paper, circle(p.centre, 0.9))
		}
	}
}

// pointKeys explains the colours that are in use, and the sizes.
func pointKeys(points []point) (keys []key) {
	for _, b := range bounds {
		if slices.ContainsFunc(points, func(p point) bool { return p.color == b.color }) {
			keys = append(keys, dot(b.name+"-bound", b.color, 4))
		}
	}
	if len(points) > 0 {
		grey := tint(neutral, 0.6)
		keys = append(keys, key{}, dot("2%", grey, radius(0.02)), dot("10%", grey, radius(0.1)), dot("30% of the time", grey, radius(0.3)))
	}
	return keys
}
