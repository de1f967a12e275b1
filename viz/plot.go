// Package viz draws models, compiled programs, simulated profiles and quantization errors.
//
// Each function returns a [Plot], which a notebook displays and [Plot.Save]
// writes to a file. If the input cannot be drawn, the plot's methods say why.
// The same input always gives the same bytes.
package viz

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/viz/internal/zoom"
)

// Plot is a picture, or the reason why there is none. It does not change once made.
type Plot struct {
	heading
	caption string
	height  vg.Length
	paint   func(sheet)
	text    func() string  // the picture in characters
	zoom    *zoom.Timeline // the picture for a browser, if it has such a form
	err     error
}

// heading is what a plot says above its picture.
type heading struct{ title, subtitle string }

// plot returns the Plot whose picture paint draws under the heading.
func (h heading) plot(height vg.Length, paint func(sheet), text func() string) *Plot {
	return &Plot{heading: h, caption: h.title + ": " + h.subtitle, height: height, paint: paint, text: text}
}

func failed(what string, err error) *Plot {
	return &Plot{err: fmt.Errorf("cannot draw a %s: %w", what, err)}
}

func (p *Plot) problem() error {
	if p == nil || p.paint == nil && p.err == nil {
		return errors.New("the plot is empty; make one with a function such as viz.Timeline")
	}
	return p.err
}

// String describes the plot in one line.
func (p *Plot) String() string {
	if err := p.problem(); err != nil {
		return readable.Line(err.Error())
	}
	return p.caption
}

// MIMEBundle gives the plot as a PNG image and as text, for notebooks and terminals.
// A timeline is also HTML, which shows the image where its script does not run.
func (p *Plot) MIMEBundle() (map[string][]byte, error) {
	if err := p.problem(); err != nil {
		return nil, err
	}
	data, err := encodePNG(p)
	if err != nil {
		return nil, err
	}
	bundle := map[string][]byte{"image/png": data, "text/plain": []byte(p.caption + "\n" + p.text())}
	if p.zoom != nil {
		bundle["text/html"] = p.zoom.HTML(data, pageWidth)
	}
	return bundle, nil
}

// Save writes the plot in the format that path ends in: .png, .svg, .pdf or .html.
// If it fails, whatever was at path stays as it was.
func (p *Plot) Save(path string) error {
	if err := p.problem(); err != nil {
		return err
	}
	encode := encoders[strings.ToLower(filepath.Ext(path))]
	if encode == nil {
		return fmt.Errorf("cannot save a plot as %q: the name must end in .png, .svg, .pdf or .html", path)
	}
	data, err := encode(p)
	if err != nil {
		return fmt.Errorf("cannot save a plot as %q: %w", path, err)
	}
	return fileio.WriteBytes(path, "plot", data)
}

// drawOn paints its own paper first, so that a dark page does not show through.
func (p *Plot) drawOn(c vg.Canvas) {
	s := sheet{draw.NewCanvas(c, figureWidth, p.height)}
	s.fill(paper, s.Path())
	s.write(titleText, pt(margin, p.height-18), flushLeft, titleText.fit(p.title, figureWidth-2*margin))
	s.write(noteText, pt(margin, p.height-33), flushLeft, noteText.fit(p.subtitle, figureWidth-2*margin))
	p.paint(s)
}
