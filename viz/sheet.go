package viz

import (
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// sheet is a canvas with the marks that all plots share. Its origin is at the bottom left.
type sheet struct{ draw.Canvas }

func pt(x, y vg.Length) vg.Point { return vg.Point{X: x, Y: y} }

func box(x, y, width, height vg.Length) vg.Rectangle {
	return vg.Rectangle{Min: pt(x, y), Max: pt(x+width, y+height)}
}

func middle(r vg.Rectangle) vg.Point { return r.Min.Add(r.Max).Scale(0.5) }

func snap(v vg.Length) vg.Length { return vg.Length(math.Round(float64(v/pixel))) * pixel }

func polyline(points ...vg.Point) (path vg.Path) {
	for i, p := range points {
		if i == 0 {
			path.Move(p)
		} else {
			path.Line(p)
		}
	}
	return path
}

func polygon(points ...vg.Point) vg.Path {
	path := polyline(points...)
	if len(path) > 0 {
		path.Close()
	}
	return path
}

// circle is made of Bézier curves, since vgpdf paints an arc apart from its path.
func circle(centre vg.Point, radius vg.Length) (path vg.Path) {
	const handle = 0.5523 // 4(√2−1)/3
	from := pt(radius, 0)
	path.Move(centre.Add(from))
	for range 4 {
		to := pt(-from.Y, from.X)
		path.CubeTo(centre.Add(from).Add(to.Scale(handle)), centre.Add(to).Add(from.Scale(handle)), centre.Add(to))
		from = to
	}
	path.Close()
	return path
}

func (s sheet) fill(c color.Color, path vg.Path) {
	if len(path) > 0 {
		s.SetColor(c)
		s.Fill(path)
	}
}

func (s sheet) stroke(c color.Color, width vg.Length, path vg.Path, dashes ...vg.Length) {
	if len(path) == 0 {
		return
	}
	s.SetLineStyle(draw.LineStyle{Color: c, Width: width, Dashes: dashes})
	s.Stroke(path)
}

// Where a line of text lies against the point that it is written at.
const (
	flushLeft  = 0
	centred    = 0.5
	flushRight = 1
)

// write draws a line of text, with the middle of its capitals at the point's height.
func (s sheet) write(st style, at vg.Point, align vg.Length, line string) {
	if line != "" {
		s.SetColor(st.color)
		s.FillString(st.face(), pt(at.X-align*st.width(line), at.Y-0.34*st.size), line)
	}
}

// writeTurned is write, turned anticlockwise about the point.
func (s sheet) writeTurned(st style, at vg.Point, align vg.Length, radians float64, line string) {
	s.Push()
	defer s.Pop()
	s.Translate(at)
	s.Rotate(radians)
	s.write(st, vg.Point{}, align, line)
}

// key is an entry of a legend: a mark, which is drawn in a box of the given width, and its meaning.
type key struct {
	meaning string
	width   vg.Length
	mark    func(s sheet, in vg.Rectangle)
}

func swatch(meaning string, c color.Color) key {
	return key{meaning, 12, func(s sheet, in vg.Rectangle) { s.fill(c, in.Path()) }}
}

func dot(meaning string, c color.Color, radius vg.Length) key {
	return key{meaning, 2 * radius, func(s sheet, in vg.Rectangle) { s.fill(c, circle(middle(in), radius)) }}
}

// legend draws a row of keys, starting at a point.
func (s sheet) legend(at vg.Point, keys []key) {
	for _, k := range keys {
		if k.mark != nil {
			k.mark(s, box(snap(at.X), at.Y-4, k.width, 8))
			at.X += k.width + 4
		}
		s.write(noteText, at, flushLeft, k.meaning)
		at.X += noteText.width(k.meaning) + 12
	}
}
