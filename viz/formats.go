package viz

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html"
	"image"
	"image/png"
	"regexp"

	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"

	"npulab/viz/internal/zoom"
)

var encoders = map[string]func(*Plot) ([]byte, error){".png": encodePNG, ".svg": encodeSVG, ".pdf": encodePDF, ".html": encodeHTML}

// pageWidth is that of the PNG form, in pixels.
const pageWidth = int(figureWidth / pixel)

// encodeHTML makes a page that fetches nothing.
func encodeHTML(p *Plot) ([]byte, error) {
	picture, err := encodePNG(p)
	caption := html.EscapeString(p.caption)
	page := fmt.Appendf(nil, `<!DOCTYPE html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src %s">
<title>%s</title>
`, zoom.ScriptSource(), caption)
	if p.zoom != nil {
		return append(page, p.zoom.HTML(picture, pageWidth)...), err
	}
	return fmt.Appendf(page, `<img src="data:image/png;base64,%s" alt="%s" style="max-width:100%%">`, base64.StdEncoding.EncodeToString(picture), caption), err
}

func encodePNG(p *Plot) ([]byte, error) {
	c := vgimg.NewWith(vgimg.UseWH(figureWidth, p.height), vgimg.UseDPI(int(vg.Inch/pixel)))
	p.drawOn(outlinedText{c})
	var file bytes.Buffer
	err := png.Encode(&file, indexed(c.Image().(*image.RGBA)))
	return file.Bytes(), err
}

// svgText matches the start of a text element. A user's text cannot, as it is escaped.
var svgText = regexp.MustCompile(`<text [^>]*font-family:Liberation Sans`)

// encodeSVG keeps text as text. Few machines have Liberation Sans, so each line
// names stand-ins, and its own width, lest a wider one make labels collide.
func encodeSVG(p *Plot) ([]byte, error) {
	c := vgsvg.New(figureWidth, p.height)
	lines := &measuredText{Canvas: c}
	p.drawOn(lines)
	var file bytes.Buffer
	_, err := c.WriteTo(&file)
	line := -1
	return svgText.ReplaceAllFunc(file.Bytes(), func(start []byte) []byte {
		line++
		return fmt.Appendf(nil, `<text textLength="%.1f" lengthAdjust="spacingAndGlyphs"%s,Arial,Helvetica,sans-serif`, lines.widths[line], start[len("<text"):])
	}), err
}

// measuredText notes the width of each line that is drawn.
type measuredText struct {
	vg.Canvas
	widths []vg.Length
}

func (c *measuredText) FillString(face font.Face, at vg.Point, text string) {
	c.widths = append(c.widths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

var pdfDate = regexp.MustCompile(`/(CreationDate|ModDate) \(D:\d+\)`)

func encodePDF(p *Plot) ([]byte, error) {
	c := vgpdf.New(figureWidth, p.height)
	p.drawOn(outlinedText{c})
	var file bytes.Buffer
	_, err := c.WriteTo(&file)
	// Dates would make each file differ. Blanks of their length keep the file's offsets right.
	return pdfDate.ReplaceAllFunc(file.Bytes(), func(date []byte) []byte { return bytes.Repeat([]byte{' '}, len(date)) }), err
}

// outlinedText draws letters as shapes, because vgpdf garbles text that is not
// ASCII, and vgimg blurs text that is turned.
type outlinedText struct{ vg.Canvas }

func (c outlinedText) FillString(face font.Face, at vg.Point, text string) {
	var (
		buffer sfnt.Buffer
		path   vg.Path
		pen    vg.Point
	)
	em := fixed.I(int(face.Face.UnitsPerEm()))
	point := func(p fixed.Point26_6) vg.Point {
		return at.Add(vg.Point{X: vg.Length(p.X), Y: -vg.Length(p.Y)}.Scale(face.Font.Size / vg.Length(em)))
	}
	start := at.X
	for i, r := range text {
		at.X = start + face.Width(text[:i]+string(r)) - face.Width(string(r)) // with kerning
		// On an error the glyph is the font's box for a missing letter, or has no segments.
		glyph, _ := face.Face.GlyphIndex(&buffer, r)
		segments, _ := face.Face.LoadGlyph(&buffer, glyph, em, nil)
		for _, s := range segments {
			a, b := point(s.Args[0]), point(s.Args[1])
			switch s.Op {
			case sfnt.SegmentOpMoveTo:
				path.Move(a)
			case sfnt.SegmentOpLineTo:
				path.Line(a)
			case sfnt.SegmentOpQuadTo: // PDF has only cubic curves
				path.CubeTo(pen.Add(a.Sub(pen).Scale(2.0/3)), b.Add(a.Sub(b).Scale(2.0/3)), b)
			case sfnt.SegmentOpCubeTo:
				path.CubeTo(a, b, point(s.Args[2]))
			}
			pen = path[len(path)-1].Pos
		}
	}
	if len(path) > 0 {
		c.Fill(path)
	}
}

// ScriptSource is the script-src of a Content-Security-Policy that allows only the zoomable timeline's script.
func ScriptSource() string { return zoom.ScriptSource() }
