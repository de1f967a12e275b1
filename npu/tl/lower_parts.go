package tl

import (
	"cmp"
	"slices"

	"npulab/npu/tile"
)

// foldViews takes transposes and slices into the loads, numbers and indices that they read.
// Tracing cannot, since it learns only after a loop's body which of those are carried.
func (l *lowering) foldViews() {
	for i := range l.nodes {
		n := l.nodes[i]
		if n.kind != transpose && n.kind != slice {
			continue
		}
		if x := n.args[0]; n.fold() && x.kind != number { // x's indices mean the same only where x stands
			at := slices.Index(l.nodes, x) + 1
			copy(l.nodes[at+1:i+1], l.nodes[at:i])
			l.nodes[at], n.within = n, x.within
		}
	}
}

// fold makes a transpose or a slice a node like its operand, if that can give the result itself.
func (n *node) fold() bool {
	x := *n.args[0]
	switch {
	case x.kind == number:
	case n.kind != transpose:
		return false
	case x.kind == position:
		x.axis = 3 - x.axis
	case x.kind == load && x.access.buffer < 0:
		x.access, x.args = x.access.transposed(), slices.Clone(x.args)
	default:
		return false
	}
	x.shape, x.line, x.within, x.pins = n.shape, n.line, n.within, cmp.Or(n.pins, x.pins)
	*n = x
	return true
}

// isView reports whether a node is a slice that is read where it lies.
// A carried tile changes at the end of its loop's body, so a slice that outlives that is copied.
func (l *lowering) isView(n *node) bool {
	if n.kind != slice || n.pins != (pins{}) || l.isStaged(n) {
		return false
	}
	whole := n.args[0]
	for whole.kind == slice && l.isView(whole) {
		whole = whole.args[0]
	}
	return whole.kind != carried || !l.outlives(n, n.within)
}

// isStaged reports whether a product reads a slice of a tile that is pinned to a memory. Only the slice then goes to the matrix unit.
func (l *lowering) isStaged(n *node) bool {
	return n.args[0].memory != "" && slices.ContainsFunc(l.users[n], func(user *node) bool { return user.kind == dot })
}

// outlives reports whether a node, or a slice of it, is read anywhere but in the body of a loop.
func (l *lowering) outlives(n *node, body *loop) bool {
	return slices.ContainsFunc(l.users[n], func(user *node) bool {
		return user.kind == carried || user.within != body || user.kind == slice && l.outlives(user, body)
	})
}

// sliced returns the box that a slice reads.
func (l *lowering) sliced(n *node) tile.Ref {
	ref := l.ref(n.args[0])
	for axis, from := range n.from {
		if origin := ref.Origin[axis]; origin.Div <= 1 {
			ref.Origin[axis] = offset(from, origin)
		} else if from.Div <= 1 {
			ref.Origin[axis] = offset(origin, from)
		} else {
			failAt(n.line, "store these groups to a buffer of their own before taking the last")
		}
		if n.shape[axis] != n.args[0].shape[axis] {
			ref.Extent[axis] = n.shape[axis].extent()
		}
	}
	return ref
}

// offset returns e plus an expression that is not divided.
func offset(e, by tile.Expr) tile.Expr {
	times := max(e.Div, 1)
	e.Const, e.Terms = e.Const+times*by.Const, slices.Clip(e.Terms)
	for _, term := range by.Terms {
		term.Times *= times
		e.Terms = append(e.Terms, term)
	}
	return e
}

// copied returns a Copy for a node that is pinned to a memory, or else a Map, which needs no route from a memory to itself.
func (l *lowering) copied(out, in tile.Ref, n *node) *tile.Op {
	if n.memory != "" || l.manual || n.kind == slice && l.isStaged(n) {
		return &tile.Op{Kind: tile.Copy, Unit: n.unit, Out: out, In: []tile.Ref{in}}
	}
	return &tile.Op{Kind: tile.Map, Unit: n.unit, Out: out, In: []tile.Ref{in}, Steps: []tile.Step{{Op: "Cast", DType: n.dtype, Args: []int{0}}}}
}

// madeInPlace reports whether an operand of a join is computed straight into its columns.
func (l *lowering) madeInPlace(arg, joined *node) bool {
	return arg.pins == pins{} && joined.memory == "" && (arg.kind == number || arg.kind == each && len(l.users[arg]) == 1 && arg.within == joined.within)
}

// joinOf returns the Joined tile in whose columns a node is computed and read, or nil.
func (l *lowering) joinOf(n *node) *node {
	users := l.users[n]
	if l.manual || n.kind != each || n.pins != (pins{}) || slices.ContainsFunc(users, func(user *node) bool {
		return user.within != n.within || user.kind != each && user.kind != reduce && user.kind != joinedBlocks
	}) {
		return nil
	}
	if at := slices.IndexFunc(users, func(user *node) bool { return user.kind == joinedBlocks && user.memory == "" && user.unit == "" }); at >= 0 {
		return users[at]
	}
	return nil
}

// blockOf narrows the box of a Joined tile to an iteration's columns.
func blockOf(whole tile.Ref, joined *node) tile.Ref {
	whole.Origin[2], whole.Extent[2] = joined.from[2], joined.args[0].shape[2].extent()
	return whole
}

// joinBlock writes an iteration's block to its place in out.
func (l *lowering) joinBlock(n *node, out tile.Ref) *tile.Op {
	l.checkWhole(n)
	return l.copied(blockOf(out, n), l.ref(n.args[0]), n)
}

func (l *lowering) checkWhole(n *node) {
	for _, user := range l.users[n] {
		if l.manual || n.within.encloses(user.within) || user.kind == carried && n.within.encloses(user.loop) && l.users[user] != nil {
			failAt(user.line, "the Joined tile of %s is not whole until its loop has ended", n.line)
		}
	}
}

// join writes each operand to its columns, in order.
func (l *lowering) join(n *node) (body []tile.Stmt) {
	for i, arg := range n.args {
		out, line := l.ref(n), n.line
		out.Origin[2].Const, out.Extent[2] = n.columns[i], arg.shape[2].extent()
		var op *tile.Op
		if l.madeInPlace(arg, n) {
			op, line = l.compute(arg, out), arg.line
			op.Unit = n.unit
		} else {
			op = l.copied(out, l.ref(arg), n)
		}
		body = append(body, tile.Stmt{Kind: tile.Do, Op: op, Line: line})
	}
	return body
}
