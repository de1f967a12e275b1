package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
)

// inDeviceIntegers returns a graph of primitives that keeps work on narrow integers from the host, with the same values.
// A vector unit that only converts a type computes in I32, and one that lacks it altogether keeps its values in I32.
func inDeviceIntegers(m *machine.Machine, g *npu.Graph) (*npu.Graph, error) {
	has := func(op *npu.Op, types ...npu.DType) bool { return m.VectorUnit(op, types...) != m.Host }
	lacked := func(v *npu.Value) bool {
		kind := v.Op().Kind
		return (kind == npu.KindElementwise || kind == npu.KindReduce) && v.Op().Kernel == nil && isNarrowInteger(v.Inputs()[0]) && m.UnitOf(v) == m.Host
	}
	if !has(npu.LookupOp("BitwiseAnd"), npu.I32) || !slices.ContainsFunc(g.Nodes(), lacked) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		switch op, from := old.Op(), in[0].DType(); {
		case old.IsConstant() || !lacked(old):
		case op.Name == "Cast":
			if wide := beforeNarrowing(in[0]); wide != nil && has(op, npu.I32, old.DType()) {
				return npu.Cast(wide, old.DType())
			}
		case op.Integer != nil && from == old.DType() && has(op, npu.I32) && has(npu.LookupOp("Cast"), from, npu.I32):
			for i := range in {
				in[i] = npu.Cast(in[i], npu.I32)
			}
			return npu.Cast(in[0].Graph().Apply(op.Name, old.Attrs(), in...), from)
		}
		return nil
	})
}

// beforeNarrowing returns narrow integers as I32, if they are views of a conversion from that type. Otherwise it returns nil.
func beforeNarrowing(x *npu.Value) *npu.Value {
	op, g := x.Op(), x.Graph()
	least, largest := x.DType().Range()
	switch {
	case op.Kind == npu.KindView && op.Name != "Pad":
		if wide := beforeNarrowing(x.Inputs()[0]); wide != nil {
			return g.Apply(op.Name, x.Attrs(), wide)
		}
	case op.Kind != npu.KindElementwise || x.Inputs()[0].DType() != npu.I32:
	case op.Name == "Saturate":
		return npu.Min(npu.Max(x.Inputs()[0], g.Scalar(npu.I32, least)), g.Scalar(npu.I32, largest))
	case op.Name == "Cast": // It wraps.
		return plus(g.Apply("BitwiseAnd", nil, plus(x.Inputs()[0], -int(least)), g.Scalar(npu.I32, largest-least)), int(least))
	}
	return nil
}
