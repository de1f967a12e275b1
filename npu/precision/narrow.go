package precision

import (
	"slices"

	"npulab/npu"
)

// convertType is the type under which a profile shows a conversion between two of the model's operators.
const convertType = "Convert"

// Convert returns g with its floats in the given type, but for the [Sensitive] ones. Its inputs keep their types.
func Convert(g *npu.Graph, to npu.DType) (*npu.Graph, error) {
	other := func(t npu.DType) bool { return isHalf(t) && t != to }
	g, _, err := widen(g, other, func(v *npu.Value, _ bool) bool { return other(v.DType()) })
	if err != nil {
		return nil, err
	}
	return Narrow(g, to, ByOption, nil)
}

// Narrow converts the operands of each built-in operator that is not [Sensitive] to a float type, and its result back.
// It should come before expansion, so that an operator such as Softmax is still wide inside.
func Narrow(g *npu.Graph, to npu.DType, cause Cause, keep func(npu.Source) bool) (*npu.Graph, error) {
	n := &narrower{
		to: to, cause: cause, sensitive: Sensitive(g, to, keep),
		narrowed: map[*npu.Value]*npu.Value{}, inner: map[*npu.Value]bool{},
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if old.IsConstant() {
			return nil
		}
		if !n.applies(old, in) {
			if n.sensitive[old] && old.Op().Kind == npu.KindElementwise && old.Op().Name != "Cast" {
				n.widenInside(in)
			}
			return nil
		}
		for i, operand := range old.Inputs() {
			if operand.DType().IsFloat() {
				in[i] = n.narrow(in[i], operand.IsConstant())
			}
		}
		y := in[0].Graph().ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...)
		return converting(y, old.DType(), old.Source().Name, func() *npu.Value { return npu.Cast(y, old.DType()) })
	})
}

type narrower struct {
	to        npu.DType
	cause     Cause
	sensitive map[*npu.Value]bool
	narrowed  map[*npu.Value]*npu.Value
	// inner marks the old nodes that follow a Cast or a Dot within one of the model's operators. They keep their types.
	inner map[*npu.Value]bool
}

func (n *narrower) applies(old *npu.Value, in []*npu.Value) bool {
	op := old.Op()
	inner := func(x *npu.Value) bool { return n.inner[x] && x.Source() == old.Source() }
	switch {
	case op.Name == "Cast" || op.Name == "Saturate" || op.Kind == npu.KindDot || slices.ContainsFunc(old.Inputs(), inner):
		n.inner[old] = old.DType() != n.to
		return false
	case n.sensitive[old]:
		return op.AnyOrder && n.isWidened(in[0]) // it only picks an element
	case onlyMoves(old): // these round nothing: they only let a narrow value reach its user as it is
		return !slices.ContainsFunc(in, func(x *npu.Value) bool { return !n.isWidened(x) })
	case op.Name == "Gather" && n.cause == ByOption: // a table is weights too
		return old.Inputs()[0].IsConstant() && in[0].DType().IsFloat() && !in[0].DType().IsMinifloat() && in[0].DType() != n.to
	}
	return op.Kernel == nil && op.Kind != npu.KindTensor &&
		!slices.ContainsFunc(in, func(x *npu.Value) bool { return !slices.Contains(npu.Floats(), x.DType()) }) &&
		slices.ContainsFunc(in, func(x *npu.Value) bool { return x.DType() != n.to })
}

// widenInside has an operator read narrow operands as they are stored, and widen them in its own kernel.
func (n *narrower) widenInside(in []*npu.Value) {
	own := map[*npu.Value]*npu.Value{}
	for i, x := range in {
		if n.isWidened(x) {
			if own[x] == nil {
				own[x] = npu.Cast(x.Inputs()[0], x.DType())
			}
			in[i] = own[x]
		}
	}
}

func (n *narrower) isWidened(x *npu.Value) bool {
	return x.Op().Name == "Cast" && x.Source().Type == convertType && x.Inputs()[0].DType() == n.to
}

func (n *narrower) narrow(x *npu.Value, constant bool) *npu.Value {
	if n.isWidened(x) {
		return x.Inputs()[0]
	}
	if n.narrowed[x] == nil {
		n.narrowed[x] = converting(x, n.to, x.Name(), func() *npu.Value { return Impose(x, n.to, n.cause, constant) })
	}
	return n.narrowed[x]
}

// converting makes a cast that profiles show as an operator of its own.
func converting(x *npu.Value, to npu.DType, name string, cast func() *npu.Value) *npu.Value {
	return x.Graph().Within(npu.Source{Name: name + ".to_" + to.String(), Type: convertType}, cast)
}
