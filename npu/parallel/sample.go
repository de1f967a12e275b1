package parallel

import (
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
)

// Sample returns the last layers of a chip of the last stage as a graph of their own, to be timed, and how many such make the model.
// It takes two if it can, since layers of two kinds often alternate.
func (p *Plan) Sample(last *Chip) (sample *npu.Graph, times float64) {
	layers := min(2, p.graph.layers/p.Pipeline)
	inside := func(v *npu.Value) bool {
		name := v.Source().Name
		return len(v.Inputs()) > 0 && strings.HasPrefix(name, "layers.") && layerOf(name) >= p.graph.layers-layers
	}
	g, copies := npu.NewGraph(last.Graph.Name()), map[*npu.Value]*npu.Value{}
	var copyOf func(v *npu.Value) *npu.Value
	copyOf = func(v *npu.Value) *npu.Value {
		switch {
		case copies[v] != nil:
		case v.Op().Kind == npu.KindConst && v.Data() != nil:
			copies[v] = g.Const(v.Name(), v.Data())
		case v.Op().Kind == npu.KindConst:
			copies[v] = g.ShapeOnly(v.Name(), v.DType(), v.Shape()...)
		case !v.IsConstant() && !inside(v):
			copies[v] = g.Input(v.Name(), v.DType(), v.Shape()...)
			if role := last.Graph.PortRole(v.Name()); role != "" {
				g.SetPortRole(v.Name(), role)
			}
		default:
			operands := lists.Map(v.Inputs(), copyOf)
			copies[v] = g.Within(v.Source(), func() *npu.Value { return g.ApplyNamed(v.Name(), v.Op().Name, v.Attrs(), operands...) })
		}
		return copies[v]
	}
	for _, v := range last.Graph.Nodes() {
		for _, in := range v.Inputs() {
			if !inside(v) && inside(in) && !in.IsConstant() && copies[in] == nil {
				g.Output(in.Name(), copyOf(in))
			}
		}
	}
	return g, float64(p.graph.layers) / float64(layers)
}
