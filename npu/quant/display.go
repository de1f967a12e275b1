package quant

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
)

// Layer says how a plan stores the weights of a layer or a table.
type Layer struct {
	Name    string `json:"name"`
	Weights int64  `json:"weights"`
	Bits    int    `json:"bits"`  // 0 for floats
	Group   int    `json:"group"` // 0 without groups
	Bytes   int64  `json:"bytes"` // with the scales
	// Embedding marks a table, or a head that is tied to one.
	Embedding bool `json:"embedding"`
}

func (w *weights) layer() Layer {
	l := Layer{Name: w.name, Weights: int64(w.at.shape.Len()), Bits: w.bits, Bytes: w.bytes(w.bits), Embedding: w.embedding}
	if w.bits > 0 {
		l.Group = w.forms[w.bits].group
	}
	return l
}

// Layers lists the plan's weights, each once.
func (p *Plan) Layers() []Layer {
	return append([]Layer{}, lists.Map(p.weights, (*weights).layer)...)
}

// Bytes is the size of all the layers and tables, with their scales.
func (p *Plan) Bytes() (bytes int64) {
	for _, l := range p.Layers() {
		bytes += l.Bytes
	}
	return bytes
}

// BitsPerWeight is the mean over all the layers and tables, with their scales.
func (p *Plan) BitsPerWeight() float64 { return meanWidth(p.Layers()) }

// BlockBitsPerWeight leaves out a language model's embedding tables, and a head that was tied to one.
func (p *Plan) BlockBitsPerWeight() float64 {
	return meanWidth(slices.DeleteFunc(p.Layers(), func(l Layer) bool { return l.Embedding }))
}

func meanWidth(layers []Layer) float64 {
	var bytes, weights int64
	for _, l := range layers {
		bytes, weights = bytes+l.Bytes, weights+l.Weights
	}
	return 8 * float64(bytes) / float64(max(weights, 1))
}

// Recipe names the scheme, and all that was done beside rounding.
func (p *Plan) Recipe() string { return p.settings.recipe() }

// recipe names the scheme and the methods.
func (s *settings) recipe() string {
	parts := append([]string{s.scheme.String()}, s.methods()...)
	if s.scheme == None && s.keeps {
		return s.origin()
	} else if s.scheme != None && s.formats != "" {
		parts = slices.Insert(parts, 1, s.origin())
	}
	if s.sparsity != 0 {
		parts = slices.Insert(parts, 1, s.sparsity.String()+" sparsity")
	}
	if s.synthetic != "" {
		parts = append(parts, "fitted to "+s.synthetic)
	}
	if len(s.small) > 0 {
		parts = append(parts, "8 bits in "+readable.Plural(int64(len(s.small)), "small layer"))
	}
	if s.integers {
		parts = append(parts, "integer activations")
	}
	if s.ranging > dynamic {
		parts = append(parts, [...]string{minMax: "min-max", percentile: "percentile", leastError: "MSE"}[s.ranging]+" activation scales")
	}
	return strings.Join(parts, ", ")
}

func bitsText(bits int) string {
	if bits == 0 {
		return "float"
	}
	return fmt.Sprint(bits)
}

func (p *Plan) table() table.Table {
	t := table.New(fmt.Sprintf("%s: %s, %.2f bits a weight with scales", p.settings.recipe(), readable.SI(float64(p.Bytes()), "B"), p.BitsPerWeight()),
		"layer", ">weights", ">bits", ">a scale for each", ">bytes")
	for _, w := range p.weights {
		l, scales := w.layer(), "channel"
		switch {
		case l.Bits == 0:
			scales = ""
		case p.settings.perTensor:
			scales = "tensor"
		case l.Group > 0 && l.Group < w.at.k:
			scales = fmt.Sprint(l.Group)
		}
		t.Add(readable.Name(l.Name, longestName), readable.Count(l.Weights), bitsText(l.Bits), scales, readable.Count(l.Bytes))
	}
	t.Shorten("layers", "Layers()")
	return t
}

func (p *Plan) tables() []table.Table {
	if len(p.ports) == 0 {
		return []table.Table{p.table()}
	}
	t := table.New("Integer inputs and outputs: real = (integer - zero point) × scale", "name", "type", ">scale", ">zero point")
	for _, port := range p.ports {
		t.Add(readable.Name(port.Name, longestName), port.DType.String(), fmt.Sprint(port.Scale), fmt.Sprint(port.ZeroPoint))
	}
	return []table.Table{p.table(), t}
}

const longestName = 48

// String gives a row for each layer.
func (p *Plan) String() string { return table.Text(p.tables()...) }

// MIMEBundle gives the table as HTML, for notebooks.
func (p *Plan) MIMEBundle() (map[string][]byte, error) { return table.Bundle(p.tables()...), nil }
