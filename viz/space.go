package viz

import (
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
)

// space keeps labels inside its bounds, and off each other and whatever else has taken room.
type space struct {
	bounds vg.Rectangle
	taken  []vg.Rectangle
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

func contains(outer, inner vg.Rectangle) bool {
	return inner.Min.X >= outer.Min.X && inner.Max.X <= outer.Max.X && inner.Min.Y >= outer.Min.Y && inner.Max.Y <= outer.Max.Y
}

func (s *space) free(r vg.Rectangle) bool {
	return contains(s.bounds, r) && !slices.ContainsFunc(s.taken, func(t vg.Rectangle) bool { return overlap(r, t) })
}

func (s *space) take(r ...vg.Rectangle) { s.taken = append(s.taken, r...) }

func square(centre vg.Point, half vg.Length) vg.Rectangle {
	return box(centre.X-half, centre.Y-half, 2*half, 2*half)
}

func distance(a, b vg.Point) vg.Length {
	return vg.Length(math.Hypot(float64(a.X-b.X), float64(a.Y-b.Y)))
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

// label finds room for text as near as it can to a round mark. Leaders may cross
// marks and lines, but not the labels that are already placed, nor their leaders.
func (s *space) label(text string, mark vg.Point, radius vg.Length, placed []label) (label, bool) {
	size := pt(labelText.width(text)+2, labelText.size+2)
	var others space
	others.bounds = s.bounds
	for _, l := range placed {
		if others.take(l.box); l.leader != nil {
			others.take(trail(l.leader[0], l.leader[1], 1)...)
		}
	}
	for i, gap := range []vg.Length{1.5, 10, 18, 28, 40, 55} {
		for _, degrees := range bearings {
			sin, cos := math.Sincos(degrees * math.Pi / 180)
			way := pt(vg.Length(cos), vg.Length(sin))
			tip := mark.Add(way.Scale(radius + gap))
			// The box touches the tip with the side or the corner that faces the mark.
			side := func(v vg.Length) vg.Length { return (max(-1, min(1, 4*v)) - 1) / 2 }
			l := label{text: text, box: box(tip.X+side(way.X)*size.X, tip.Y+side(way.Y)*size.Y, size.X, size.Y)}
			if !s.free(l.box) || !others.free(l.box) {
				continue
			}
			if i > 0 {
				l.leader = []vg.Point{mark.Add(way.Scale(radius)), tip}
				if slices.ContainsFunc(trail(l.leader[0], tip, 1), func(r vg.Rectangle) bool { return !others.free(r) }) {
					continue
				}
			}
			return l, true
		}
	}
	return label{}, false
}

func (l label) paint(s sheet) {
	s.stroke(neutral, pixel, polyline(l.leader...))
	s.write(labelText, pt(l.box.Min.X+1, (l.box.Min.Y+l.box.Max.Y)/2), flushLeft, l.text)
}
