package llm

import (
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// graph returns a step's graph, quantized. The first call makes the plan, unless one was given.
func (d *driver) graph(step models.Step) (*npu.Graph, error) {
	g, err := d.model.Graph(step)
	if err == nil && d.rewrite != nil {
		g, err = d.rewrite(g)
	}
	if err != nil || d.scheme == quant.None && d.plan == nil && len(d.quantOptions) == 0 {
		return g, err
	}
	d.planning.Do(func() {
		if d.plan == nil {
			d.plan, d.planError = quant.Prepare(g, d.scheme, append([]quant.Option{quant.WithContext(d.ctx)}, d.quantOptions...)...)
		}
	})
	if d.planError != nil {
		return nil, d.planError
	}
	return d.plan.Apply(g)
}

// skipWeights spares timing the rounding of every weight, if no setting could depend on their values.
func (d *driver) skipWeights() {
	if d.model.HasWeights() && d.scheme != quant.None && d.plan == nil && d.rewrite == nil && len(d.quantOptions) == 0 {
		d.rewrite = withoutMatrices
	}
}

// withoutMatrices copies a graph, but only the shapes of its constants of two axes or more.
func withoutMatrices(g *npu.Graph) (*npu.Graph, error) {
	out, copies := npu.NewGraph(g.Name()), map[*npu.Value]*npu.Value{}
	for _, v := range g.Nodes() {
		in := lists.Map(v.Inputs(), func(operand *npu.Value) *npu.Value { return copies[operand] })
		copies[v] = out.Within(v.Source(), func() *npu.Value {
			switch kind := v.Op().Kind; {
			case kind == npu.KindInput:
				return out.Input(v.Name(), v.DType(), v.Shape()...)
			case kind == npu.KindConst && (v.Data() == nil || len(v.Shape()) > 1):
				return out.ShapeOnly(v.Name(), v.DType(), v.Shape()...)
			case kind == npu.KindConst:
				return out.Const(v.Name(), v.Data())
			}
			return out.ApplyNamed(v.Name(), v.Op().Name, v.Attrs(), in...)
		})
	}
	for _, o := range g.Outputs() {
		out.Output(o.Name, copies[o.Value])
	}
	for name, role := range g.PortRoles() {
		out.SetPortRole(name, role)
	}
	return out, out.Err()
}
