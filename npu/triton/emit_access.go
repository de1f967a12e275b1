package triton

import (
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tl"
)

// locate returns the view and the indices of an access, and what is left of its mask, or nil.
func (e *emitter) locate(n *node, lengths extents, fill float64) (view *tl.Tensor, index []any, mask *tl.Tile) {
	a, picked := e.plan(n, lengths), lengths
	for axis, origin := range a.origins {
		if index = append(index, 0); a.strided[axis] {
			index[axis], picked[axis] = e.span(lengths[axis], origin), extent{n: 1}
		}
	}
	if f := a.index; f != nil {
		var indices *tl.Tile
		if len(f.terms) == 1 && f.plus(just(f.terms[0].of), -1).isConstant() && f.constant == 0 { // a copy reads indices of any type
			indices = e.read(operand{f.terms[0].of, lengths})
		} else {
			indices = e.sum(*f, lengths, n.array.indexType())
		}
		index[0] = indices.Broadcast(e.sizes(picked)...)
	}
	for _, part := range a.masks {
		if t := e.read(operand{part, lengths}); mask == nil {
			mask = t
		} else {
			mask = mask.And(t)
		}
	}
	if len(a.view.Guards) > 0 {
		a.view.Fill = layout.Number(fill)
	}
	return e.tensors[n.array].Strided(a.view), index, mask
}

func (e *emitter) load(n *node, lengths extents) (t *tl.Tile) {
	other, fill := n.args[2], 0.0
	if other.kind == number {
		fill = other.value()
	}
	view, index, mask := e.locate(n, lengths, fill)
	if _, gathers := index[0].(*tl.Tile); mask == nil {
		t = view.Load(index...)
	} else if gathers || n.array.stored || n.dtype != npu.F32 && n.dtype != npu.F16 {
		t = view.LoadWhere(mask, fill, index...)
	} else { // one copy and a select take less than a copy for each run
		t = tl.Where(mask, view.Load(index...), fill)
	}
	if other.kind != number {
		t = tl.Where(e.read(operand{n.args[1], lengths}), t, e.read(operand{other, lengths}))
	}
	return t
}

func (e *emitter) store(n *node, lengths extents) {
	view, index, mask := e.locate(n, lengths, 0)
	plain, masked := view.Store, view.StoreWhere
	switch n.operator {
	case "", "exch":
	case "add", "fadd":
		plain, masked = view.AtomicAdd, view.AtomicAddWhere
	case "max", "umax":
		plain, masked = view.AtomicMax, view.AtomicMaxWhere
	case "min", "umin":
		plain, masked = view.AtomicMin, view.AtomicMinWhere
	default:
		n.failf("an atomic %s cannot be lowered; add, max and min can", n.operator)
	}
	if value := e.exactly(operand{n.args[2], lengths}); mask == nil {
		plain(value, index...)
	} else {
		masked(mask, value, index...)
	}
}
