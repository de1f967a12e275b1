package triton

import (
	"slices"

	"npulab/internal/lists"
)

// Triton computes whole blocks and masks their edges, where the tile language cuts a last block short. So each node is
// computed only as far as something needs it: a store as far as its mask reaches, and a sum as far as its terms are not zero.

// unmasked returns the extents past which a mask is false.
func (l *lowering) unmasked(mask *node, s shape) extents {
	e := whole(s)
	bounds, _ := l.forms.conditions(mask, e)
	for _, b := range bounds {
		axis := slices.Index(b.lanes[:], -1)
		if axis < 0 || b.lanes[(axis+1)%rank] != 0 || b.lanes[(axis+2)%rank] != 0 || e[axis].loop != nil {
			continue
		}
		switch size := b.constant + 1; {
		case len(b.terms) == 0 && size > 0:
			e[axis].n = min(e[axis].n, size)
		case len(b.terms) == 1 && b.terms[0].times == -e[axis].n && b.terms[0].of.loop.claim(size, e[axis].n):
			e[axis].loop = b.terms[0].of.loop
		}
	}
	return e
}

// nonzero returns the extent along an axis past which a node is zero, or the zero extent if none is known.
func (l *lowering) nonzero(n *node, axis int) extent {
	const depth = 8
	var find func(n *node, axis, left int) extent
	find = func(n *node, axis, left int) extent {
		switch {
		case left == 0 || n.shape[axis] == 1:
		case n.kind == load && n.args[2].is(0):
			return l.unmasked(n.args[1], n.shape)[axis]
		case n.applies("Where") && n.args[2].is(0):
			return l.unmasked(n.args[0], n.shape)[axis]
		case n.kind == transposed:
			return find(n.args[0], swap[axis], left-1)
		case n.applies("Cast") || n.applies("Mul") && n.args[1].kind == number && n.args[1].value()*0 == 0:
			return find(n.args[0], axis, left-1)
		case n.applies("Mul"):
			if e := find(n.args[0], axis, left-1); e == find(n.args[1], axis, left-1) {
				return e
			}
		}
		return extent{}
	}
	return find(n, axis, depth)
}

// operand is a node that another reads, and how much of it.
type operand struct {
	*node
	extents
}

// operands lists what a node reads, to compute so much of itself.
func (l *lowering) operands(n *node, e extents) []operand {
	args, terms := n.args, extent{n: n.length}
	switch n.kind {
	case refused:
		n.failf("%s", n.operator)
	case load, store:
		a := l.plan(n, e)
		args = slices.Concat(n.args[2:], a.masks)
		if a.index != nil {
			args = append(args, lists.Map(a.index.terms, func(t term) *node { return t.of })...)
		}
		if n.kind == load && n.args[2].kind != number {
			args = append(args, n.args[1])
		}
	case dot:
		if left := l.nonzero(args[0], 2); left.n > 0 && left == l.nonzero(args[1], 1) {
			terms = left
		}
		return []operand{{args[0], extents{e[0], e[1], terms}}, {args[1], extents{e[0], terms, e[2]}}}
	case reduced:
		if some := l.nonzero(args[0], 2); n.operator == "ReduceSum" && some.n > 0 {
			terms = some
		}
		e[2] = terms
	case final:
		if c := args[0]; c.kind == carried && l.isFormula(c) {
			args = c.args[:1]
		}
	case transposed:
		e[1], e[2] = e[2], e[1]
	case each:
		if n.operator != "Where" {
			break
		}
		if bounds, others := l.forms.conditions(args[0], e); bounds == nil && others == nil {
			args = args[1:2]
		}
	}
	return lists.Map(args, func(arg *node) operand { return operand{arg, e} })
}

// on keeps the extents of the axes along which a node varies.
func (e extents) on(s shape) extents {
	for a, size := range s {
		if size == 1 {
			e[a] = extent{n: 1}
		}
	}
	return e
}

// isFormula reports whether a node needs no tile, as it can be written wherever it is read.
func (l *lowering) isFormula(n *node) bool { return n.kind == number || l.forms.of(n).isAffine() }

// need notes that so much of a node must be computed.
func (l *lowering) need(n *node, e extents) {
	if n.kind != store && l.isFormula(n) {
		return
	}
	within := n.within
	if n.kind == carried {
		within = n.loop.within
	}
	e = e.on(n.shape)
	before, isKnown := l.needed[n]
	for a := range e {
		if block := e[a].loop; block != nil && !block.encloses(within) {
			e[a].loop = nil
		}
		if isKnown && before[a] != e[a] {
			e[a] = extent{n: max(before[a].n, e[a].n)}
		}
	}
	if e != before {
		l.needed[n] = e
		for _, o := range l.operands(n, e) {
			l.need(o.node, o.extents)
		}
	}
}
