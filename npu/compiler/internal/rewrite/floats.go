package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// inDeviceFloats returns a graph of primitives with its activations in the types that [machine.Machine.Float]
// gives. Without that, the host would convert every one of them, twice. Weights, inputs and
// outputs keep their types, and so do users' kernels and the products that only the host can take.
func inDeviceFloats(m *machine.Machine, g *npu.Graph) (*npu.Graph, error) {
	nodes, float := g.Nodes(), m.VectorFloat
	if slices.ContainsFunc(nodes, func(v *npu.Value) bool { return v.Op().Kind == npu.KindDot }) {
		float = m.Float
	}
	own := map[npu.DType]npu.DType{}
	for _, t := range npu.Floats() {
		if to := float(t); to != t {
			own[t] = to
		}
	}
	if !slices.ContainsFunc(nodes, func(v *npu.Value) bool { return own[v.DType()] != 0 }) {
		return g, nil
	}
	typeIsFixed := map[*npu.Value]bool{} // the outputs, and what users' kernels read
	for _, v := range nodes {
		for _, in := range v.Inputs() {
			if v.Op().Kernel != nil {
				typeIsFixed[in] = true
			}
		}
	}
	for _, o := range g.Outputs() {
		typeIsFixed[o.Value] = true
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if old.IsConstant() {
			return nil
		}
		keeps, was := keepsOperandTypes(m, old, in), old.Inputs()
		for i := range in {
			to := was[i].DType()
			if isScale := old.Op().Kind == npu.KindDot && i > 1; own[to] != 0 && !keeps && !isScale {
				to = own[to]
			}
			if old.Op().Name != "Cast" {
				in[i] = precision.Impose(in[i], to, precision.ByDevice, false)
			}
		}
		switch {
		case old.Op().Name == "Cast" && own[old.DType()] != 0 && !typeIsFixed[old]:
			return precision.Impose(in[0], own[old.DType()], precision.ByDevice, false)
		case typeIsFixed[old]:
			return npu.Cast(in[0].Graph().ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...), old.DType())
		}
		return nil
	})
}

// keepsOperandTypes reports whether a node, whose operands have become in, is better off in the types that it had.
func keepsOperandTypes(m *machine.Machine, old *npu.Value, in []*npu.Value) bool {
	switch op := old.Op(); {
	case op.Kernel != nil:
		return true
	case op.Kind == npu.KindDot:
		return old.Inputs()[1].DType().IsFloat() && !slices.ContainsFunc(npu.Floats(), m.MultipliesBoth)
	case op.Kind == npu.KindElementwise || op.Kind == npu.KindReduce:
		return false
	}
	// A view of an input, or a lookup in a table, would otherwise convert all of it.
	return slices.EqualFunc(in, old.Inputs(), func(now, was *npu.Value) bool { return now.DType() == was.DType() })
}
