package compiler

import (
	"slices"

	"npulab/npu"
)

// narrower gives a model's operators the one float type that a vendor's stack runs them in.
type narrower struct {
	to       npu.DType
	narrowed map[*npu.Value]*npu.Value
	// wide are the old nodes that an operator keeps in another type for its own use.
	wide map[*npu.Value]bool
}

// inStockType converts each built-in operator's floats to a type, and its result back.
// It comes before expansion, so that an operator such as Softmax is still wide inside.
func inStockType(g *npu.Graph, to npu.DType) (*npu.Graph, error) {
	if to == 0 {
		return g, nil
	}
	n, constant := &narrower{to, map[*npu.Value]*npu.Value{}, map[*npu.Value]bool{}}, constants(g)
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if constant[old] || !n.applies(old, in) {
			return nil
		}
		for i := range in {
			in[i] = n.narrow(in[i])
		}
		y := in[0].Graph().ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...)
		if y.DType() == old.DType() {
			return y
		}
		return convert(y, old.DType(), old.Source().Name)
	})
}

func (n *narrower) applies(old *npu.Value, in []*npu.Value) bool {
	op := old.Op()
	inner := func(x *npu.Value) bool { return n.wide[x] && x.Source() == old.Source() }
	if op.Name == "Cast" || op.Kind == npu.KindDot || slices.ContainsFunc(old.Inputs(), inner) {
		n.wide[old] = old.DType() != n.to
		return false
	}
	if op.Kind == npu.KindView || op.Kind == npu.KindConcat {
		// These round nothing: they only let a narrow value reach its user as it is.
		return !slices.ContainsFunc(in, func(x *npu.Value) bool { return !n.isWidened(x) })
	}
	return op.Kernel == nil && op.Kind != npu.KindTensor &&
		!slices.ContainsFunc(in, func(x *npu.Value) bool { return !x.DType().IsFloat() || x.DType() == npu.F64 }) &&
		slices.ContainsFunc(in, func(x *npu.Value) bool { return x.DType() != n.to })
}

const convertType = "Convert"

func (n *narrower) isWidened(x *npu.Value) bool {
	return x.Op().Name == "Cast" && x.Source().Type == convertType && x.Inputs()[0].DType() == n.to
}

func (n *narrower) narrow(x *npu.Value) *npu.Value {
	if n.isWidened(x) {
		return x.Inputs()[0]
	}
	if n.narrowed[x] == nil {
		n.narrowed[x] = convert(x, n.to, x.Name())
	}
	return n.narrowed[x]
}

// convert is a cast that profiles show as an operator of its own.
func convert(x *npu.Value, to npu.DType, name string) *npu.Value {
	return x.Graph().Within(npu.Source{Name: name + ".to_" + to.String(), Type: convertType}, func() *npu.Value { return npu.Cast(x, to) })
}
