package tiler

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// A product reads the result of an Experts from the stack, through a picked parameter. Until its kernel is built, that result
// has the view that it would have if it were stored, so that a product of experts is tiled as any batch of products is.

// picking turns some of a kernel's parameters into stacks.
type picking struct {
	ids operand
	// stacks has the true first axis of each parameter that is picked, and else a zero one.
	stacks []layout.Axis
}

// findStreamed marks the results of Experts that need no storage, because products alone read them, each by one set of ids.
func (t *tiler) findStreamed(groups []*rewrite.Group) {
	streams := map[[2]*npu.Value]bool{} // by value and reader
	var all []*npu.Value
	for _, group := range groups {
		dot := group.Product
		if dot == nil || group.Scores != nil || len(dot.Shape()) != 4 || dot.Inputs()[1].Stack() == dot.Inputs()[1] {
			continue
		}
		ids := dot.Inputs()[1].Inputs()[1]
		for _, reader := range append([]*npu.Value{group.Root}, group.Fused...) {
			for i, in := range reader.Inputs() {
				if in.Stack() != in && in.Inputs()[1] == ids && t.graph.IsConstant(in.Stack()) && len(in.Shape()) == 4 && slices.Equal(ids.Shape(), dot.Shape()[:2]) {
					streams[[2]*npu.Value{in, reader}], all = reader != dot || in != dot.Inputs()[0] && i < 3, append(all, in)
				}
			}
		}
	}
	for _, v := range all {
		t.streamed[v] = !slices.ContainsFunc(t.graph.Users(v), func(user *npu.Value) bool { return !streams[[2]*npu.Value{v, user}] })
	}
}

// source returns the stack of a streamed value, and any other as it is.
func (t *tiler) source(v *npu.Value) *npu.Value {
	if t.streamed[v] {
		return v.Stack()
	}
	return v
}

// asPicked returns the view of a streamed value, whose stack is in the given tensor.
func (t *tiler) asPicked(v *npu.Value, tensor int) view {
	t.bases = append(t.bases, base{tensor: tensor})
	t.picked[-len(t.bases)] = v
	return view{-len(t.bases), layout.Dense(v.Shape()...)}
}

// picking returns what a call on some tensors must pick, or nil, and adds the tensor of the ids.
func (t *tiler) picking(tensors []int) (p *picking, _ []int) {
	for i, tensor := range tensors {
		v := t.picked[tensor]
		if v == nil {
			continue
		}
		if ids := v.Inputs()[1]; p == nil {
			at := t.view(ids)
			p, tensors = &picking{operand{"ids", ids.DType(), at.Layout}, make([]layout.Axis, len(tensors))}, append(tensors, at.tensor)
		}
		p.stacks[i] = layout.Dense(v.Stack().Shape()...).Axes[0]
	}
	return p, tensors
}

func (p *picking) key(k key) key {
	if p == nil {
		return k
	}
	return k.operands(p.ids).ints(lists.Map(p.stacks, func(a layout.Axis) int { return a.Size })...)
}

// space limits the tilings to one of so many picks at a time, along the given choice.
func (p *picking) space(s search.Space, choice, picks int) search.Space {
	if p == nil {
		return s
	}
	build := s.Build
	s.Choices[choice] = search.TileSizes(s.Choices[choice].Name, picks, 1, false).UpTo(1)
	s.Build = func(steps []int, dataflow string) *search.Plan {
		plan := build(steps, dataflow)
		for i, stack := range p.stacks {
			if stack.Size > 0 {
				plan.Kernel.Params[i].PickedBy = p.ids.name
				plan.Layouts[i].Axes = slices.Concat([]layout.Axis{stack}, plan.Layouts[i].Axes[1:])
			}
		}
		plan.Kernel.Params, plan.Layouts = append(plan.Kernel.Params, tile.Param{Name: p.ids.name, DType: p.ids.dtype}), append(plan.Layouts, p.ids.Layout)
		return plan
	}
	return s
}

// movesRows reports whether a node takes whole rows to a mixture's blocks or from them, or is an Experts that must be stored.
// Other gathers may be of single elements, and so are left to a unit that follows indices.
func movesRows(v *npu.Value) bool {
	kind := v.Source().Type
	return v.Stack() != v || v.Op().Name == "Gather" && v.Attrs().Int("axis") == 0 && (kind == "Route" || kind == "Combine")
}

// copyRows does such a node's work with a copy for each row.
func (t *tiler) copyRows(v *npu.Value) error {
	table, ids, memory := v.Inputs()[0], v.Inputs()[1], t.machine.StagingMemory()
	switch {
	case t.streamed[v] || len(t.graph.Users(v)) == 0: // a trial may have stand-ins that it does not use
		return nil
	case memory == nil || v.DType().Bits() < 8:
		return t.apply(v)
	}
	from, at, count := t.view(table), t.view(ids), ids.Shape().Len()
	groups := [][]int{{0}, {1}}
	if v.Stack() == v {
		groups = [][]int{nil, lists.Indices(ids.Shape())}
	}
	rows, rank := from.Merge([]int{0}, nil, lists.Range(1, len(table.Shape()))), len(ids.Shape())
	t.views[v] = t.newTensor(v, nil)
	p := vectorProblem{op: tile.Op{Kind: tile.Copy}, out: operand{"y", v.DType(), t.views[v].Merge(lists.Range(0, rank), nil, lists.Range(rank, len(v.Shape())))}}
	picks := &picking{operand{"ids", ids.DType(), at.Merge(groups...)}, []layout.Axis{rows.Axes[0]}}
	problem := picks.key(newKey("rows").operands(operand{"x", v.DType(), rows}, p.out))
	rows.Axes[0] = p.out.Axes[0]
	p.shape, p.in = p.out.Shape(), []operand{{"x", v.DType(), rows}}
	plan, err := t.start(problem, func() []search.Space { return []search.Space{picks.space(t.vectorSpace(p, nil, memory), 0, count)} })
	if err == nil {
		t.call(plan, []int{from.tensor, t.views[v].tensor, at.tensor}, nil, v)
	}
	return err
}
