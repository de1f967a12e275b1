package scalesim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/sim/internal/csvrows"
)

// Limits of a topology.
const (
	maxSize   = 1 << 30
	maxMACs   = 1 << 47
	maxLayers = 1 << 20
)

// Layer is a convolution. Its input's sizes include any padding.
type Layer struct {
	Name                      string
	Height, Width             int
	FilterHeight, FilterWidth int
	Channels, Filters, Stride int
	// Sparsity is that of the filters. It counts only in a [Config] that is Sparse.
	Sparsity npu.Sparsity
	// badSparsity says why the file's ratio cannot be read. It is an error only in a Sparse config.
	badSparsity string
}

// GEMM returns the layer that multiplies an m×k input by k×n weights.
func GEMM(name string, m, n, k int) Layer { return Layer{name, m, 1, 1, 1, k, n, 1, 0, ""} }

// output rounds up, unlike ONNX and PyTorch: the last window may hang over the edge.
func (l Layer) output() (height, width int) {
	return layout.CeilDiv(l.Height-l.FilterHeight, l.Stride) + 1, layout.CeilDiv(l.Width-l.FilterWidth, l.Stride) + 1
}

func (l Layer) validate() error {
	sizes := []int{l.Height, l.Width, l.FilterHeight, l.FilterWidth, l.Channels, l.Filters, l.Stride}
	if slices.Min(sizes) < 1 || slices.Max(sizes) > maxSize {
		return fmt.Errorf("its sizes must be from 1 to %d", maxSize)
	}
	if l.FilterHeight > l.Height || l.FilterWidth > l.Width {
		return fmt.Errorf("its %dx%d filter is larger than its %dx%d input, whose sizes must include the padding", l.FilterHeight, l.FilterWidth, l.Height, l.Width)
	}
	height, width := l.output()
	macs := float64(height*width) * float64(l.FilterHeight*l.FilterWidth) * float64(l.Channels*l.Filters)
	if max(macs, float64(l.Height+l.Stride)*float64(l.Width+l.Stride)*float64(l.Channels)) > maxMACs {
		return errors.New("it has more than 2^47 MACs or inputs, which is the limit")
	}
	return nil
}

// column is a position in a topology file, with the headings that users give it.
type column struct {
	name    string
	heading *regexp.Regexp
}

func newColumn(name, heading string) column {
	return column{name, regexp.MustCompile(`(?i)^(` + heading + `)$`)}
}

// Many of SCALE-Sim's own examples name the width twice, so either word passes for both.
var columns = map[string][]column{
	"gemm": {newColumn("M", "m"), newColumn("N", "n"), newColumn("K", "k")},
	"conv": {
		newColumn("IFMAP Height", "ifmap.*"), newColumn("IFMAP Width", "ifmap.*"),
		newColumn("Filter Height", "filter.?[hw].*"), newColumn("Filter Width", "filter.?[hw].*"),
		newColumn("Channels", "channels?"), newColumn("Num Filter", "num.?filters?"), newColumn("Strides", "strides?"),
	},
}

// ReadTopology reads a topology file. The kind of its rows is "conv", "gemm", or "" to tell by their length.
// As in SCALE-Sim, a convolution with DP in its name is depthwise, and gives a layer for each channel.
func ReadTopology(path, kind string) ([]Layer, error) {
	if kind = strings.ToLower(kind); kind != "" && columns[kind] == nil {
		return nil, fmt.Errorf("a topology is of kind conv or gemm, not %q", kind)
	}
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	layers, err := parseTopology(text, kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return layers, nil
}

type topology struct {
	kind   string
	header csvrows.Row
	// order gives the cells of the name and the sizes, if they go by their headings.
	order  []int
	layers []Layer
}

func parseTopology(text, kind string) ([]Layer, error) {
	rows, err := csvrows.Parse(text)
	if err != nil {
		return nil, err
	}
	t := &topology{kind: kind}
	for _, row := range rows {
		if err := t.add(row); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
	if len(t.layers) == 0 {
		return nil, errors.New("it has no layers; a row is a name and its sizes, as in: stem, 32, 32, 7, 7, 3, 24, 2,")
	}
	return t.layers, nil
}

// threeSizes finds a layer whose separators are not the file's, so that it does not pass for a title.
var threeSizes = regexp.MustCompile(`([\s,;|]+\d+){3}`)

var totalName = regexp.MustCompile(`(?i)^(grand |sub)?totals?:?$`)

func isNumber(cell string) bool {
	_, ok := csvrows.Number(cell)
	return ok
}

// sortHeader lets columns go by their headings if the names are not in the first. SCALE-Sim cannot
// read such a file, so it has no other meaning. The other columns follow, in their own order.
func (t *topology) sortHeader() {
	find := func(name string) int {
		return slices.IndexFunc(t.header.Cells, func(cell string) bool { return strings.EqualFold(cell, name) })
	}
	for _, kind := range []string{"conv", "gemm"} {
		order := []int{max(find("Layer"), find("Layer name"))}
		for _, c := range columns[kind] {
			order = append(order, find(c.name))
		}
		if order[0] < 1 || slices.Min(order) < 0 {
			continue
		}
		for i := range t.header.Cells {
			if !slices.Contains(order, i) {
				order = append(order, i)
			}
		}
		t.order = order
		t.header = t.sorted(t.header)
		return
	}
}

func (t *topology) sorted(row csvrows.Row) csvrows.Row {
	if t.order == nil || len(row.Cells) == 1 {
		return row
	}
	return csvrows.Row{Line: row.Line, Cells: lists.Map(t.order, row.Cell)}
}

func (t *topology) add(row csvrows.Row) error {
	switch row = t.sorted(row); {
	case len(row.Cells) == 1 && threeSizes.MatchString(row.Cells[0]):
		return errors.New("put commas between a layer's name and its sizes")
	case len(row.Cells) == 1 || slices.Equal(row.Cells, t.header.Cells):
		return nil
	case len(t.layers) == 0 && len(t.header.Cells) < 4 && !slices.ContainsFunc(row.Cells[1:], isNumber):
		t.header = row
		t.sortHeader()
		return nil
	}
	if t.kind == "" {
		t.kind = "conv"
		if !isNumber(row.Cell(4)) && !isNumber(row.Cell(5)) && !strings.Contains(strings.ToLower(t.header.Cell(1)), "ifmap") {
			t.kind = "gemm"
		}
	}
	if len(t.layers) > 0 && totalName.MatchString(row.Cells[0]) {
		return fmt.Errorf("%q looks like a spreadsheet's row of totals; remove it, or if it is a layer, rename it", row.Cells[0])
	}
	layer, err := t.layer(row)
	if err != nil {
		return fmt.Errorf("layer %q: %w", readable.Name(row.Cells[0], 40), err)
	}
	copies := 1
	if t.kind == "conv" && strings.Contains(layer.Name, "DP") {
		copies, layer.Channels = layer.Channels, 1
	}
	if len(t.layers)+copies > maxLayers {
		return fmt.Errorf("there are more than %d layers, counting each channel of a DP layer", maxLayers)
	}
	t.layers = append(t.layers, slices.Repeat([]Layer{layer}, copies)...)
	return nil
}

func (t *topology) layer(row csvrows.Row) (Layer, error) {
	var n []int
	for i, c := range columns[t.kind] {
		cell, heading := row.Cell(1+i), t.header.Cell(1+i)
		size, ok := csvrows.Count(cell, maxSize)
		switch {
		case cell == "" && t.kind == "conv" && len(row.Cells) == 4:
			return Layer{}, errors.New("it has 3 sizes, and a convolution has 7; for rows of M, N and K, use -i gemm")
		case !ok:
			return Layer{}, fmt.Errorf("%s is %q; give a whole number from 1 to %d, in plain digits", c.name, readable.Name(cell, 40), maxSize)
		case !c.heading.MatchString(heading) && slices.ContainsFunc(columns[t.kind], func(other column) bool { return other.heading.MatchString(heading) }):
			return Layer{}, fmt.Errorf("columns go by position, and %q stands where %s belongs; put them in SCALE-Sim's order", heading, c.name)
		}
		n = append(n, size)
	}
	l := GEMM(row.Cells[0], n[0], n[1], n[2])
	if t.kind == "conv" {
		l = Layer{row.Cells[0], n[0], n[1], n[2], n[3], n[4], n[5], n[6], 0, ""}
	}
	if err := t.checkExtra(row, 1+len(n), l); err != nil {
		return l, err
	}
	named := slices.IndexFunc(t.header.Cells, sparsityHeading.MatchString)
	if ratio := row.Cell(max(named, 1+len(n))); ratio != "" && (named > len(n) || likeRatio.MatchString(ratio)) {
		var err error
		if l.Sparsity, err = npu.ParseSparsity(ratio); err != nil {
			l.badSparsity = fmt.Sprintf("line %d: %v; a spreadsheet keeps a ratio only in a column of text", row.Line, err)
		}
	}
	return l, l.validate()
}

var sparsityHeading, likeRatio = regexp.MustCompile(`(?i)^sparsity`), regexp.MustCompile(`^\d+ *[:/] *\d`)

// checkExtra looks at the column after the sizes. Notes mean nothing; a batch or a second stride would.
func (t *topology) checkExtra(row csvrows.Row, at int, l Layer) error {
	value, ok := csvrows.Number(row.Cell(at))
	switch heading := strings.ToLower(t.header.Cell(at)); {
	case !ok:
	case t.kind == "gemm" && isNumber(row.Cell(7)):
		return errors.New("it has 7 sizes, and a GEMM has 3; for convolutions, use -i conv")
	case strings.Contains(heading, "batch") && value != 1:
		return fmt.Errorf("a batch size of %g is not modelled; fold it into the layer's height", value)
	case (heading == "" || strings.Contains(heading, "stride")) && value != float64(l.Stride):
		return fmt.Errorf("the %g after its sizes could be a batch size or a second stride, and neither is modelled", value)
	}
	return nil
}
