package triton

import (
	"cmp"

	"npulab/internal/lists"
)

// A vector has no direction in Triton, but a tile is a row or a column, and turning one costs cycles. So moving a
// node's axes makes the node again with its operands moved, back to the loads, where a move is free. The running
// maximum of attention, which a reduction makes and [:, None] reads, is then a column from start to end.

// moves gives the place to which each axis goes.
type moves [rank]int

var (
	stay = moves{0, 1, 2}
	swap = moves{0, 2, 1}
)

type movement struct {
	origin *node
	moves  moves
}

// on forgets what happens to the axes of length 1, which take the places that are left, in order.
func (m moves) on(s shape) moves {
	var taken [rank]bool
	for a, size := range s {
		taken[m[a]] = size > 1
	}
	free := 0
	for a, size := range s {
		for ; size == 1; free++ {
			if !taken[free] {
				m[a], taken[free] = free, true
				break
			}
		}
	}
	return m
}

func (m moves) shape(s shape) (moved shape) {
	for a, size := range s {
		moved[m[a]] = size
	}
	return moved
}

func (g *graph) move(n *node, m moves) *node {
	if n.origin != nil {
		n, m = n.origin, moves{m[n.moves[0]], m[n.moves[1]], m[n.moves[2]]}
	}
	if m = m.on(n.shape); m == stay {
		return n
	}
	if known := g.moved[movement{n, m}]; known != nil {
		return known
	}
	moved := g.add(*n)
	moved.interval = n.interval
	moved.site, moved.origin, moved.moves, moved.shape = n.site, n, m, m.shape(n.shape)
	g.moved[movement{n, m}] = moved
	switch swaps := m == swap.on(n.shape); {
	case n.kind == carried:
		moved.args = []*node{g.move(n.args[0], m), nil}
		n.loop.carried = append(n.loop.carried, moved)
		g.carryOn(moved)
	case swaps && n.isWorthKeeping():
		moved.kind, moved.args = transposed, []*node{n}
	case n.isFixed():
		moved.kind, moved.operator = refused, "the result of a product, a reduction or a scan cannot move to or from the first of three axes; keep that axis for a batch"
	default:
		moved.args = lists.Map(n.args, func(arg *node) *node { return g.move(arg, m) })
	}
	return moved
}

// isFixed reports whether a node can be computed with its axes in only one order.
func (n *node) isFixed() bool {
	return n.kind == dot || n.kind == reduced || n.kind == scanned || n.kind == further
}

// isWorthKeeping reports whether transposing a node's value is better than computing it again.
func (n *node) isWorthKeeping() bool {
	for n.applies("Cast") {
		n = n.args[0]
	}
	return n.isFixed() || (n.kind == each || n.kind == final) && n.dtype.IsFloat() && n.shape[1] > 1 && n.shape[2] > 1
}

// carryOn gives a carried node its next value, if the loop's body has been read that far.
func (g *graph) carryOn(c *node) {
	if next := c.loop.next[cmp.Or(c.origin, c)]; next != nil {
		c.args[1] = g.move(next, cmp.Or(c.moves, stay))
	}
}

// leansColumn reports whether a row comes from a column, and so is better stored as one.
func leansColumn(n *node, seen map[*node]bool) bool {
	if n == nil || seen[n] || n.shape[2] == 1 || n.isFixed() {
		return false
	}
	seen[n] = true
	for _, arg := range n.args {
		if n.kind == transposed || leansColumn(arg, seen) {
			return true
		}
	}
	return n.kind == carried && leansColumn(n.loop.next[cmp.Or(n.origin, n)], seen)
}
