package viz

import (
	"image/color"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/font/liberation"
	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
)

const (
	figureWidth = 8 * vg.Inch
	// pixel is that of the PNG form. Edges that lie on its grid are sharp.
	pixel  vg.Length = 0.5
	margin vg.Length = 14
	// headerHeight is the room for a title and a subtitle, and keyHeight that for a row of keys.
	headerHeight vg.Length = 48
	keyHeight    vg.Length = 14
)

func rgb(hex uint32) color.NRGBA {
	return color.NRGBA{uint8(hex >> 16), uint8(hex >> 8), uint8(hex), 0xff}
}

var (
	paper   = rgb(0xffffff)
	ink     = rgb(0x1f2328)
	muted   = rgb(0x59636e)
	neutral = rgb(0x7d8590)
	rule    = rgb(0xe3e6ea)
	wash    = rgb(0xf5f6f8)

	// These are Okabe and Ito's colours, which stay distinct in the common kinds of colour blindness.
	blue, orange, green, purple = rgb(0x0072b2), rgb(0xe69f00), rgb(0x009e73), rgb(0xcc79a7)
	sky, vermilion              = rgb(0x56b4e9), rgb(0xd55e00)

	palette = []color.NRGBA{blue, orange, green, purple, sky, vermilion}
)

// tint mixes a share of c into the paper.
func tint(c color.NRGBA, share float64) color.NRGBA {
	mix := func(v uint8) uint8 { return 0xff - uint8(float64(0xff-v)*share) }
	return color.NRGBA{mix(c.R), mix(c.G), mix(c.B), 0xff}
}

// style is a size and colour of text.
type style struct {
	size  vg.Length
	color color.NRGBA
	bold  bool
}

var (
	titleText = style{size: 11, color: ink, bold: true}
	bodyText  = style{size: 8, color: ink}
	noteText  = style{size: 8, color: muted}
	labelText = style{size: 7.5, color: ink}
	smallText = style{size: 7, color: muted}
)

// fonts is our own, so that a program's changes to gonum's defaults do not reach these plots.
var fonts = font.NewCache(liberation.Collection())

func (s style) face() font.Face {
	f := font.Font{Typeface: "Liberation", Variant: "Sans", Size: s.size}
	if s.bold {
		f.Weight = xfont.WeightBold
	}
	return fonts.Lookup(f, s.size)
}

func (s style) width(line string) vg.Length {
	face := s.face()
	return face.Width(line)
}

// fit makes a user's text printable, and shortens it to a width.
func (s style) fit(line string, width vg.Length) string {
	for limit := min(len(readable.Line(line)), int(4*width/s.size)); limit > 1; limit-- {
		if short := readable.Name(line, limit); s.width(short) <= width {
			return short
		}
	}
	return readable.Name(line, 1)
}

// widest is the room that the names of some rows take, each fitted to a limit.
func widest[T any](s style, limit vg.Length, rows []T, name func(T) string) (width vg.Length) {
	for _, row := range rows {
		width = max(width, s.width(s.fit(name(row), limit)))
	}
	return width
}
