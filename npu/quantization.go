package npu

import "fmt"

// Quantization says how a graph was quantized, for reports. It is zero if package quant did not make the graph.
type Quantization struct {
	Recipe string `json:"recipe,omitempty"`
	// BitsPerWeight is the mean over the layers and tables, with their scales.
	BitsPerWeight float64 `json:"bits_per_weight,omitempty"`
}

// Summary gives both in words, or "" for none.
func (q Quantization) Summary() string {
	if q.Recipe == "" {
		return ""
	}
	return fmt.Sprintf("%s; %.2f bits a weight", q.Recipe, q.BitsPerWeight)
}

// Quantization returns what [Graph.SetQuantization] has noted on g, which may be nil, or on the graph that it was rewritten from.
func (g *Graph) Quantization() Quantization {
	if g == nil {
		return Quantization{}
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.quantization
}

// SetQuantization notes how the graph was quantized.
func (g *Graph) SetQuantization(q Quantization) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.quantization = q
}
