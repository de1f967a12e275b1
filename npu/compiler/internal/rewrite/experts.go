package rewrite

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// onStacks moves the conversions and views of picked experts to their constant stacks, where they are folded as a dense layer's are.
// A product then reads the result of an Experts itself, which the tiler never stores. No value changes.
func onStacks(g *npu.Graph) (*npu.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool {
		return slices.ContainsFunc(v.Inputs(), isPickedWeights) && onStack(v, v.Inputs()) != nil
	}) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if lifted := onStack(old, in); lifted != nil {
			return lifted()
		}
		return nil
	})
}

func isPickedWeights(v *npu.Value) bool { return v.Stack() != v && v.Stack().IsConstant() }

// onStack returns a function that does a node's work on the stacks of its operands and then picks, or nil if that cannot be.
func onStack(v *npu.Value, in []*npu.Value) func() *npu.Value {
	first := slices.IndexFunc(in, isPickedWeights)
	if first < 0 {
		return nil
	}
	op, ids, shape := v.Op(), in[first].Inputs()[1], v.Shape()
	if len(shape) < 2 || !slices.Equal(shape[:2], ids.Shape()) {
		return nil
	}
	stack, attrs := in[first].Stack(), v.Attrs()
	stacked := slices.Concat(stack.Shape()[:1], shape[2:])
	alike := func(x *npu.Value) bool {
		if isPickedWeights(x) {
			return x.Inputs()[1] == ids && len(x.Shape()) == len(shape) && x.Stack().Shape()[0] == stacked[0]
		}
		return x.IsConstant() && len(x.Shape()) <= len(shape)-2
	}
	var work func() *npu.Value
	switch {
	case op.Name == "Reshape":
		work = func() *npu.Value { return npu.Reshape(stack, stacked...) }
	case slices.ContainsFunc(in, func(x *npu.Value) bool { return !alike(x) }):
		return nil
	case op.Name == "Broadcast":
		work = func() *npu.Value { return npu.Broadcast(stack, stacked...) }
	case op.Name == "Slice" && attrs.Int("axis") > 1:
		work = func() *npu.Value {
			return npu.Slice(stack, attrs.Int("axis")-1, attrs.Int("start"), attrs.Int("count"), attrs.Int("step"))
		}
	case op.Kind == npu.KindElementwise && op.Kernel == nil:
		work = func() *npu.Value { return stack.Graph().Apply(op.Name, attrs, lists.Map(in, (*npu.Value).Stack)...) }
	default:
		return nil
	}
	return func() *npu.Value { return npu.Experts(work(), ids) }
}

// pickedAs returns the same picks from another stack, or that stack itself if v is not picked.
func pickedAs(v, stack *npu.Value) *npu.Value {
	if v.Stack() == v {
		return stack
	}
	return npu.Experts(stack, v.Inputs()[1])
}
