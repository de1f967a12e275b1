package session

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// asRich returns the value, or for gonum's types a stand-in, if it has rich forms.
func asRich(value any) (richValue, bool) {
	if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, false
	}
	switch value := value.(type) {
	case richValue:
		return value, true
	case mat.Matrix:
		return richMatrix{value}, true
	case *plot.Plot:
		return richPlot{value}, true
	}
	return nil, false
}

type richPlot struct{ *plot.Plot }

func (p richPlot) MIMEBundle() (map[string][]byte, error) {
	// gonum draws up to the edge, where a dark page would swallow the labels.
	const margin = 12
	paper := vgimg.New(6.5*vg.Inch+2*margin, 4*vg.Inch+2*margin)
	p.Draw(draw.Crop(draw.New(paper), margin, -margin, margin, -margin))
	var png bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: paper}).WriteTo(&png); err != nil {
		return nil, err
	}
	caption := fmt.Sprintf("%s: %s from %.4g to %.4g, %s from %.4g to %.4g", cmp.Or(p.Title.Text, "plot"),
		cmp.Or(p.X.Label.Text, "x"), p.X.Min, p.X.Max, cmp.Or(p.Y.Label.Text, "y"), p.Y.Min, p.Y.Max)
	return map[string][]byte{"image/png": png.Bytes(), "text/plain": []byte(caption)}, nil
}

// A large matrix is shown by this many rows and columns at each edge.
const matrixEdge = 5

type richMatrix struct{ mat.Matrix }

func (m richMatrix) MIMEBundle() (map[string][]byte, error) {
	rows, columns := m.Dims()
	caption := fmt.Sprintf("%d×%d matrix", rows, columns)
	var cells [][]string
	width := 0
	for _, i := range edges(rows) {
		var row []string
		for _, j := range edges(columns) {
			text := "..."
			if i >= 0 && j >= 0 {
				text = fmt.Sprintf("%.6g", m.At(i, j))
			}
			row, width = append(row, text), max(width, len(text))
		}
		cells = append(cells, row)
	}
	plain, html := []byte(caption), []byte("<table><caption>"+caption+"</caption>")
	for _, row := range cells {
		plain = append(plain, '\n')
		for _, text := range row {
			plain = fmt.Appendf(plain, "%*s", width+2, text)
		}
		html = fmt.Appendf(html, "<tr><td>%s</td></tr>", strings.Join(row, "</td><td>"))
	}
	return map[string][]byte{"text/plain": plain, "text/html": append(html, "</table>"...)}, nil
}

// edges returns the indices to show, with -1 for those left out.
func edges(n int) (indices []int) {
	for i := 0; i < n; i++ {
		if i == matrixEdge && n > 2*matrixEdge+1 {
			indices, i = append(indices, -1), n-matrixEdge
		}
		indices = append(indices, i)
	}
	return indices
}
