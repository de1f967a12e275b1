package rewrite

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
)

// SinkViews moves the reshapes and transposes that follow a product below the
// element-wise operators that follow them, so that those can join the product's
// epilogue. A convolution's activation is the usual case. No value changes.
func SinkViews(g *Graph) error {
	reference, scoring := g.Reference, g.scoringNodes()
	// views counts those between a node and the product, or its epilogue, that it comes from.
	views := map[*npu.Value]int{}
	err := g.Replace(g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		op := old.Op()
		if scoring[old] {
			return nil
		}
		if op.Kind == npu.KindDot && !g.IsConstant(old) {
			views[old] = 0
		}
		// An operand that has no other reader comes first, since that one is sure to join.
		order, was := lists.Indices(in), old.Inputs()
		slices.SortStableFunc(order, func(i, j int) int { return len(g.Users(was[i])) - len(g.Users(was[j])) })
		for _, i := range order {
			operand := was[i]
			n, follows := views[operand]
			switch {
			case !follows || len(g.Users(operand)) > 1 && !g.reconverges(operand):
			case op.Name == "Reshape" || op.Name == "Transpose":
				views[old] = n + 1
			case op.Kind == npu.KindElementwise && slices.Equal(operand.Shape(), old.Shape()):
				if moved := beforeViews(old, in, i, n); moved != nil {
					views[old] = n
					return moved
				}
			}
		}
		return nil
	}))
	g.Reference = reference
	return err
}

// reconverges reports whether all that reads v is element-wise and soon meets in one node, as in x·sigmoid(x).
func (g *Graph) reconverges(v *npu.Value) bool {
	const most = 2 * machine.MaxFusedSteps
	reached, open := []*npu.Value{v}, []*npu.Value{v}
	for {
		// Follow a node none of whose operands can still be reached. The earliest is one.
		next := slices.MinFunc(open, func(a, b *npu.Value) int { return a.Index() - b.Index() })
		open = slices.DeleteFunc(open, func(x *npu.Value) bool { return x == next })
		for _, user := range g.Users(next) {
			if user == nil || len(reached) == most || user.Op().Kind != npu.KindElementwise || !slices.Equal(user.Shape(), v.Shape()) {
				return false
			} else if !slices.Contains(reached, user) {
				reached, open = append(reached, user), append(open, user)
			}
		}
		if len(open) <= 1 {
			return len(open) == 1
		}
	}
}

// beforeViews applies an element-wise node above the last n views of operand i, or returns nil if it cannot.
func beforeViews(node *npu.Value, in []*npu.Value, i, n int) *npu.Value {
	view, g := in[i], in[i].Graph()
	if n == 0 {
		return g.ApplyNamed(node.Name(), node.Op().Name, node.Attrs(), in...)
	}
	earlier := make([]*npu.Value, len(in))
	for j, operand := range in {
		if earlier[j] = undo(view, operand); earlier[j] == nil {
			return nil
		}
	}
	result := beforeViews(node, earlier, i, n-1)
	if result == nil {
		return nil
	}
	return g.Apply(view.Op().Name, view.Attrs(), result)
}

// undo arranges an operand, which broadcasts against a view, to broadcast against the view's input instead.
func undo(view, operand *npu.Value) *npu.Value {
	source := view.Inputs()[0]
	spread := layout.Dense(operand.Shape()...).Broadcast(view.Shape())
	switch {
	case operand == view:
		return source
	case operand.Op() == view.Op() && slices.Equal(operand.Shape(), view.Shape()) && slices.Equal(operand.Inputs()[0].Shape(), source.Shape()) &&
		slices.Equal(operand.Attrs().Ints("perm"), view.Attrs().Ints("perm")) && !widens(operand):
		return operand.Inputs()[0]
	case operand.Shape().Len() == 1:
		return npu.Reshape(operand)
	case widens(operand):
		// The views go above it, so that it joins the epilogue too and the wide values are never stored.
		return widenedFrom(operand, func(narrow *npu.Value) *npu.Value { return undo(view, narrow) })
	case view.Op().Name == "Transpose":
		perm := view.Attrs().Ints("perm")
		inverse := make([]int, len(perm))
		for to, from := range perm {
			inverse[from] = to
		}
		compact := spread.Unrepeat()
		return npu.Transpose(npu.Reshape(operand, compact.Shape()...), inverse...)
	}
	reshaped, ok := spread.Reshape(source.Shape()...)
	if compact := reshaped.Unrepeat(); ok && compact.IsDense() {
		return npu.Reshape(operand, compact.Shape()...)
	}
	return nil
}

// widens reports whether a node is made from narrow integers by reshapes, transposes and arithmetic with lone numbers.
func widens(v *npu.Value) bool {
	op, in := v.Op(), v.Inputs()
	withNumbers := op.Kind == npu.KindElementwise && op.Kernel == nil && slices.Equal(in[0].Shape(), v.Shape()) &&
		!slices.ContainsFunc(in[1:], func(operand *npu.Value) bool { return operand.Shape().Len() > 1 })
	return !isNarrowInteger(v) && (withNumbers || op.Name == "Reshape" || op.Name == "Transpose") && (isNarrowInteger(in[0]) || widens(in[0]))
}

// widenedFrom repeats a node that [widens], with its views and then arrange applied to the narrow integers. If arrange gives nil, so does it.
func widenedFrom(v *npu.Value, arrange func(narrow *npu.Value) *npu.Value) *npu.Value {
	if isNarrowInteger(v) {
		return arrange(v)
	}
	in := v.Inputs()
	again := func(operands ...*npu.Value) *npu.Value { return v.Graph().Apply(v.Op().Name, v.Attrs(), operands...) }
	if v.Op().Kind == npu.KindView {
		return widenedFrom(in[0], func(narrow *npu.Value) *npu.Value { return arrange(again(narrow)) })
	}
	wide := widenedFrom(in[0], arrange)
	if wide == nil {
		return nil
	}
	return again(append([]*npu.Value{wide}, lists.Map(in[1:], func(number *npu.Value) *npu.Value { return npu.Reshape(number) })...)...)
}
