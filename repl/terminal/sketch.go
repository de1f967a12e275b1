package terminal

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
)

const (
	sketchColumns = 100
	sketchRows    = 40
	sketchPixels  = 32 << 20 // a larger image is only saved
)

// brailleDots are the bits of a Braille character's dots, by row and column.
var brailleDots = [4][2]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}

// sketch draws a PNG image in Braille characters, for a terminal that shows no
// images. Shapes survive; lettering does not. It returns "" if it cannot.
func sketch(data []byte, out screen) string {
	size, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil || size.Width*size.Height > sketchPixels {
		return ""
	}
	img, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return ""
	}
	columns := max(1, min(out.columns()-1, sketchColumns))
	dot := max(1, float64(size.Width)/float64(2*columns), float64(size.Height)/(4*sketchRows)) // in pixels
	at := func(dots int) int { return int(float64(dots) * dot) }

	var text strings.Builder
	for y := 0; at(y) < size.Height; y += 4 {
		var line strings.Builder
		for x := 0; at(x) < size.Width; x += 2 {
			var dots rune
			var cell ink
			for row, bits := range brailleDots {
				for column, bit := range bits {
					area := image.Rect(at(x+column), at(y+row), at(x+column+1), at(y+row+1)).Intersect(img.Bounds())
					if found := inkIn(img, area); found.pixels*5 > area.Dx()*area.Dy() {
						dots, cell = dots|bit, cell.plus(found)
					}
				}
			}
			if dots == 0 {
				line.WriteByte(' ')
			} else {
				line.WriteString(out.paint(cell.colour(), string(0x2800+dots)))
			}
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return strings.Trim(text.String(), "\n")
}

// ink sums the pixels that stand out from white paper.
type ink struct{ pixels, r, g, b int }

func (a ink) plus(b ink) ink { return ink{a.pixels + b.pixels, a.r + b.r, a.g + b.g, a.b + b.b} }

func inkIn(img image.Image, area image.Rectangle) (sum ink) {
	const palest = 0xa0
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			r, g, b, alpha := img.At(x, y).RGBA()
			onWhite := func(c uint32) int { return int(c+0xffff-alpha) >> 8 }
			if pixel := (ink{1, onWhite(r), onWhite(g), onWhite(b)}); min(pixel.r, pixel.g, pixel.b) < palest {
				sum = sum.plus(pixel)
			}
		}
	}
	return sum
}

// colour picks from the 256-colour cube. Greys get the terminal's own colour,
// which shows on a dark background too.
func (a ink) colour() string {
	r, g, b := a.r/a.pixels, a.g/a.pixels, a.b/a.pixels
	if max(r, g, b)-min(r, g, b) < 0x30 {
		return ""
	}
	level := func(c int) int { return max(0, (c-35)/40) }
	return fmt.Sprint("38;5;", 16+36*level(r)+6*level(g)+level(b))
}
