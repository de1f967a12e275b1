package tl

import (
	"slices"

	"npulab/npu/tile"
)

type loop struct {
	tile.Loop
	depth  int
	line   string
	closed bool
}

func (k *Kernel) newLoop(size, block int) *loop {
	depth := len(k.programs) + len(k.open)
	switch {
	case size < 1 || block < 1:
		fail("a loop needs a positive size and block, not %d and %d", size, block)
	case depth == tile.MaxDepth:
		fail("loops nest more than %d deep", tile.MaxDepth)
	}
	return &loop{Loop: tile.Loop{Name: loopNames[depth : depth+1], Bound: tile.Expr{Const: size}, Step: min(block, size)}, depth: depth, line: here()}
}

const loopNames = "ijprstuw"

// Program adds an axis to the kernel's grid, and returns this program's block
// of it: Triton's program id times the block size, with its mask. The whole
// function runs once for each point of the grid, in any order, on any core.
func (k *Kernel) Program(size, block int) Range {
	if slices.ContainsFunc(k.nodes, func(n *node) bool { return n.kind == enter }) {
		fail("k.Program must come before the first k.Loop")
	}
	l := k.newLoop(size, block)
	if block >= size {
		return Span(0, size)
	}
	l.Independent = true
	k.programs = append(k.programs, l)
	return Range{loop: l}
}

// Loop is a sequence, for `for j := range k.Loop(n, 64)`, of the blocks of an axis, in order.
//
// A tile that the body assigns to an outer variable is carried to the next iteration,
// and must keep its type and shape. To find those, tracing runs the body three times.
func (k *Kernel) Loop(size, block int) func(yield func(Range) bool) {
	line := here()
	return func(yield func(Range) bool) {
		l := k.newLoop(size, block)
		l.line = line
		start := len(k.nodes)
		head := k.add(&node{kind: enter, loop: l}).node
		head.line = line
		k.open = append(k.open, l)
		var passes [3][]*node
		for i := range passes {
			if !yield(Range{loop: l}) {
				failAt(line, "a kernel's loop cannot be left by break or return; mask with tl.Where")
			}
			passes[i], k.nodes = slices.Clone(k.nodes[start+1:]), k.nodes[:start+1]
		}
		k.open, l.closed = k.open[:len(k.open)-1], true
		k.nodes = slices.Concat(k.nodes[:start], carry(l, passes), []*node{head}, passes[2])
		k.add(&node{kind: leave, loop: l})
	}
}

func (k *Kernel) innermost() *loop {
	if len(k.open) == 0 {
		return nil
	}
	return k.open[len(k.open)-1]
}

func (k *Kernel) checkOpen(l *loop) {
	if l != nil && !slices.Contains(k.open, l) && !slices.Contains(k.programs, l) {
		fail("this uses a block of the loop at %s, which has ended", l.line)
	}
}

// carry compares passes over a loop's body. Where one pass reads what the pass before
// made, a value is carried. It makes the last pass the body, and returns the carried values.
func carry(l *loop, passes [3][]*node) (values []*node) {
	first, second := backEdges(l, passes[0], passes[1]), backEdges(l, passes[1], passes[2])
	body := passes[2]
	for i, n := range body {
		for a := range n.args {
			from, isCarried := first[[2]int{i, a}]
			if again, still := second[[2]int{i, a}]; still != isCarried || again != from {
				failAt(n.line, lateValue, l.line)
			}
			if !isCarried {
				continue
			}
			start, next := passes[0][i].args[a], body[from]
			if start.dtype != next.dtype || start.shape != next.shape {
				failAt(next.line, "a carried tile must keep its type and shape: it enters the loop as %v%v (%s), and becomes %v%v", start.dtype, start.shape, start.line, next.dtype, next.shape)
			}
			at := slices.IndexFunc(values, func(v *node) bool { return v.args[0] == start && v.args[1] == next })
			if at < 0 {
				at, values = len(values), append(values, &node{kind: carried, loop: l, args: []*node{start, next}, dtype: next.dtype, shape: next.shape, line: start.line})
			}
			n.args[a] = values[at]
		}
	}
	for _, n := range slices.Concat(passes[0], passes[1]) {
		n.discarded = true
	}
	return values
}

const lateValue = "a tile read here must be the same on each iteration of the loop at %s, or be what the iteration before computed"

// backEdges gives, for each node and argument of a pass that the pass before made, the place of the maker.
func backEdges(l *loop, before, after []*node) map[[2]int]int {
	const advice = "the body of the loop at %s must do the same on each iteration, and a carried tile must keep its type and shape"
	place := map[*node]int{}
	for i, n := range before {
		if place[n] = i; i < len(after) && n.key() != after[i].key() {
			failAt(n.line, "this is %s on one iteration, and %s on the next; "+advice, n.describe(), after[i].describe(), l.line)
		}
	}
	if len(before) != len(after) {
		failAt(l.line, advice, l.line)
	}
	edges := map[[2]int]int{}
	for i, n := range before {
		for a, was := range n.args {
			now := after[i].args[a]
			own, inBody := place[was]
			from, isCarried := place[now]
			switch {
			case inBody && now == after[own], !inBody && now == was:
			case !inBody && isCarried:
				edges[[2]int{i, a}] = from
			default:
				failAt(n.line, lateValue, l.line)
			}
		}
	}
	return edges
}
