package viz

import (
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
)

// space keeps labels inside its frame, and off each other and whatever else has taken room.
type space struct {
	frame   vg.Rectangle
	labels  []label
	taken   []vg.Rectangle
	written []vg.Rectangle // the part of taken that even a leader may not cross
	marks   []disc
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

func contains(outer, inner vg.Rectangle) bool {
	return inner.Min.X >= outer.Min.X && inner.Max.X <= outer.Max.X && inner.Min.Y >= outer.Min.Y && inner.Max.Y <= outer.Max.Y
}

func (s *space) free(r vg.Rectangle) bool {
	return contains(s.frame, r) &&
		!slices.ContainsFunc(s.taken, func(t vg.Rectangle) bool { return overlap(r, t) }) &&
		!slices.ContainsFunc(s.marks, func(d disc) bool { return d.gapTo(r) < 0.5 })
}

func (s *space) take(r ...vg.Rectangle) { s.taken = append(s.taken, r...) }

// nearby is the gap within which a label reads as belonging to a mark.
const nearby vg.Length = 4

type disc struct {
	centre vg.Point
	radius vg.Length
}

// gapTo is negative if the two overlap.
func (d disc) gapTo(r vg.Rectangle) vg.Length {
	nearest := pt(max(r.Min.X, min(d.centre.X, r.Max.X)), max(r.Min.Y, min(d.centre.Y, r.Max.Y)))
	return distance(d.centre, nearest) - d.radius
}

func (s *space) takeForText(r ...vg.Rectangle) {
	s.take(r...)
	s.written = append(s.written, r...)
}

func (s *space) crossesText(r vg.Rectangle) bool {
	return slices.ContainsFunc(s.written, func(t vg.Rectangle) bool { return overlap(r, t) })
}

func square(centre vg.Point, half vg.Length) vg.Rectangle {
	return box(centre.X-half, centre.Y-half, 2*half, 2*half)
}

func distance(a, b vg.Point) vg.Length {
	return vg.Length(math.Sqrt(float64(a.Sub(b).Dot(a.Sub(b)))))
}

// trail covers a line at any angle with squares that reach half to each side of it.
func trail(from, to vg.Point, half vg.Length) (squares []vg.Rectangle) {
	steps := int(distance(from, to)/(2*half)) + 1
	for i := range steps + 1 {
		squares = append(squares, square(from.Add(to.Sub(from).Scale(vg.Length(i)/vg.Length(steps))), half))
	}
	return squares
}

// label is a name placed by a mark.
type label struct {
	text string
	box  vg.Rectangle
	// leader runs from the mark to the name, unless they touch.
	leader []vg.Point
}

// bearings are the directions in which a label is tried, in degrees, best first.
var bearings = []float64{0, 180, 270, 90, 315, 225, 45, 135, 340, 200, 20, 160, 295, 245, 65, 115}

// label puts text as near as it can to a mark, or nowhere if there is no room. A leader never crosses
// text, and a place that could be taken for another mark's is the last resort.
func (s *space) label(text string, mark disc) {
	size := pt(labelText.width(text)+2, labelText.size+2)
	for _, lastResort := range []bool{false, true} {
		for _, gap := range []vg.Length{1.5, 9, 16, 25, 36, 50} {
			for _, degrees := range bearings {
				l := beside(mark, gap, degrees, size)
				if s.free(l.box) && !slices.ContainsFunc(l.leaderTrail(), s.crossesText) && (lastResort || !s.misleads(l, mark)) {
					l.text = text
					s.takeForText(append(l.leaderTrail(), l.box)...)
					s.labels = append(s.labels, l)
					return
				}
			}
		}
	}
}

// beside is a label whose side or corner that faces a mark is a gap away from it.
func beside(mark disc, gap vg.Length, degrees float64, size vg.Point) label {
	sin, cos := math.Sincos(degrees * math.Pi / 180)
	way := pt(vg.Length(cos), vg.Length(sin))
	tip := mark.centre.Add(way.Scale(mark.radius + gap))
	side := func(v vg.Length) vg.Length { return (max(-1, min(1, 4*v)) - 1) / 2 }
	l := label{box: box(tip.X+side(way.X)*size.X, tip.Y+side(way.Y)*size.Y, size.X, size.Y)}
	if gap > nearby {
		l.leader = []vg.Point{mark.centre.Add(way.Scale(mark.radius)), tip}
	}
	return l
}

func (l label) leaderTrail() []vg.Rectangle {
	if l.leader == nil {
		return nil
	}
	return trail(l.leader[0], l.leader[1], 1)
}

// misleads reports whether a label's leader runs over a mark that is not its own,
// or, if it has no leader, whether such a mark is nearby.
func (s *space) misleads(l label, own disc) bool {
	parts, reach := l.leaderTrail(), vg.Length(0)
	if parts == nil {
		parts, reach = []vg.Rectangle{l.box}, nearby
	}
	return slices.ContainsFunc(s.marks, func(d disc) bool {
		return d != own && slices.ContainsFunc(parts, func(r vg.Rectangle) bool { return d.gapTo(r) < reach })
	})
}

func (s sheet) labels(labels ...label) {
	for _, l := range labels {
		s.stroke(neutral, pixel, polyline(l.leader...))
		s.write(labelText, pt(l.box.Min.X+1, (l.box.Min.Y+l.box.Max.Y)/2), flushLeft, l.text)
	}
}
