package machine

import (
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/precision"
)

// Float returns the type that holds the activations of a model in the float type t. That is t
// itself, unless it is a 16-bit float that the device lacks. The substitute never has less range.
func (m *Machine) Float(t npu.DType) npu.DType {
	if t == npu.F16 && !m.multiplies(t) && m.multiplies(npu.BF16) && m.holds(npu.BF16) && m.holds(npu.F32) {
		return npu.BF16 // every product rounds to it anyway
	}
	return m.vectorFloat(t)
}

// vectorFloat is [Machine.Float] for a model with no products, which need lose no digits for the matrix units' sake.
func (m *Machine) vectorFloat(t npu.DType) npu.DType {
	switch {
	case t != npu.F16 && t != npu.BF16, m.multiplies(t), m.holds(t):
		return t
	case m.holds(npu.BF16) && !m.holds(npu.F32):
		return npu.BF16
	}
	return npu.F32
}

// multiplies reports whether some matrix unit takes or gives activations of the type.
func (m *Machine) multiplies(t npu.DType) bool {
	has := func(pair devices.MatrixType) bool { return pair.A == t || pair.Input == t || pair.Result == t }
	return slices.ContainsFunc(m.Units, func(u *Unit) bool { return u.Matrix != nil && slices.ContainsFunc(u.Matrix.Types, has) })
}

// holds reports whether some vector unit computes in the type, or converts it.
func (m *Machine) holds(t npu.DType) bool {
	return slices.ContainsFunc(m.Units, func(u *Unit) bool {
		return u.Vector != nil && (slices.Contains(u.Vector.Types, t) || slices.Contains(u.Vector.Converts, t))
	})
}

// InOwnFloats returns a graph of primitives with its activations in the types that [Machine.Float]
// gives. Without that, the host would convert every one of them, twice. Weights, inputs and
// outputs keep their types, and so do users' kernels and the products that only the host can take.
func (m *Machine) InOwnFloats(g *npu.Graph) (*npu.Graph, error) {
	nodes, float := g.Nodes(), m.vectorFloat
	if slices.ContainsFunc(nodes, func(v *npu.Value) bool { return v.Op().Kind == npu.KindDot }) {
		float = m.Float
	}
	own := map[npu.DType]npu.DType{}
	for _, t := range []npu.DType{npu.F16, npu.BF16} {
		if to := float(t); to != t {
			own[t] = to
		}
	}
	if !slices.ContainsFunc(nodes, func(v *npu.Value) bool { return own[v.DType()] != 0 }) {
		return g, nil
	}
	constant := precision.Constants(g)
	typeIsFixed := map[*npu.Value]bool{} // the outputs, and what users' kernels read
	for _, v := range nodes {
		for _, in := range v.Inputs() {
			typeIsFixed[in] = typeIsFixed[in] || v.Op().Kernel != nil
		}
	}
	for _, o := range g.Outputs() {
		typeIsFixed[o.Value] = true
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if constant[old] {
			return nil
		}
		keeps, was := m.keepsOperandTypes(old, in), old.Inputs()
		for i := range in {
			to := was[i].DType()
			if own[to] != 0 && !keeps {
				to = own[to]
			}
			if old.Op().Name != "Cast" {
				in[i] = impose(in[i], to)
			}
		}
		switch {
		case old.Op().Name == "Cast" && own[old.DType()] != 0 && !typeIsFixed[old]:
			return impose(in[0], own[old.DType()])
		case typeIsFixed[old]:
			return npu.Cast(in[0].Graph().ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...), old.DType())
		}
		return nil
	})
}

func impose(x *npu.Value, to npu.DType) *npu.Value {
	return precision.Impose(x, to, precision.ByDevice, false)
}

// keepsOperandTypes reports whether a node, whose operands have become in, is better off in the types that it had.
func (m *Machine) keepsOperandTypes(old *npu.Value, in []*npu.Value) bool {
	switch op := old.Op(); {
	case op.Kernel != nil:
		return true
	case op.Kind == npu.KindDot:
		floats := []npu.DType{npu.F16, npu.BF16, npu.F32}
		return old.Inputs()[1].DType().IsFloat() && !slices.ContainsFunc(floats, m.multipliesBoth)
	case op.Kind == npu.KindElementwise || op.Kind == npu.KindReduce:
		return false
	}
	// A view of an input, or a lookup in a table, would otherwise convert all of it.
	return slices.EqualFunc(in, old.Inputs(), func(now, was *npu.Value) bool { return now.DType() == was.DType() })
}

// multipliesBoth reports whether some matrix unit takes two operands of the type.
func (m *Machine) multipliesBoth(t npu.DType) bool {
	return slices.ContainsFunc(m.Units, func(u *Unit) bool { return u.Pair(t, t) != nil })
}
