package tl

import (
	"fmt"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/tile"
)

type loop struct {
	tile.Loop
	depth  int
	line   string
	named  bool
	bounds string // for messages
	outer  *loop  // the sequential loop around it
	// shift is added to the index of a loop whose start is one sum, which then counts from 0.
	shift sum
	// mayBeEmpty says that it has no iterations on some of those of the loops around it.
	mayBeEmpty bool
	carried    []*node
	// first is the event of its start, and end the one after its last.
	first, end int
}

func (l *loop) name(name string) {
	if name != "" {
		l.Name, l.named = name, true
	}
}

// encloses reports whether a sequential loop is another, or around it. nil is the whole kernel.
func (l *loop) encloses(inner *loop) bool {
	return l == inner || inner != nil && l.encloses(inner.outer)
}

// nest returns the loops around the line being traced.
func (k *Kernel) nest() []*tile.Loop {
	return lists.Map(slices.Concat(k.programs, k.open), func(l *loop) *tile.Loop { return &l.Loop })
}

// newLoop returns nil if the loop never has an iteration.
func (k *Kernel) newLoop(start, end Index, block int) *loop {
	depth := len(k.programs) + len(k.open)
	switch {
	case block < 1:
		fail(needsPositive, end, block)
	case depth == tile.MaxDepth:
		fail("loops nest more than %d deep", tile.MaxDepth)
	case end.isGreatest() || start.others != nil && !start.greatest:
		fail("a loop can start from a Max and end at a Min, but not go from %v to %v; one that would end before its start has no iterations", start, end)
	}
	l := &loop{Loop: tile.Loop{Name: tile.LoopLetters[depth : depth+1]}, depth: depth, line: k.here(), outer: k.innermost(), bounds: fmt.Sprint("to ", end)}
	if n, ok := start.Constant(); !ok || n != 0 {
		l.bounds = fmt.Sprint("from ", start, " ", l.bounds)
	}
	for _, s := range slices.Concat(start.sums(), end.sums()) {
		k.checkSum(s)
	}
	if start.others == nil {
		l.shift, end = start.sum, end.Minus(start)
	} else {
		l.Starts = lists.Map(start.sums(), sum.expr)
	}
	l.Bound = end.sum.expr()
	for _, s := range end.others {
		l.Limits = append(l.Limits, s.expr())
	}
	least, most := k.lengths(&l.Loop)
	if most < 1 {
		return nil
	}
	l.Step, l.mayBeEmpty = min(block, most), least < 1
	return l
}

const needsPositive = "a loop needs a positive size and block, not %v and %d"

// lengths returns the least and the most indices that a new loop covers.
func (k *Kernel) lengths(l *tile.Loop) (least, most int) {
	env, nest, steered := tile.Env{}, append(k.nest(), l), 1
	for depth, outer := range nest[:len(nest)-1] {
		if slices.ContainsFunc(nest[depth:], func(inner *tile.Loop) bool { return inner.Follows(depth) }) {
			_, trips := env.Extremes(nest[:depth], func() int { return env.TripCount(outer) })
			if steered *= min(trips, tile.MaxSteered+1); steered > tile.MaxSteered {
				fail("the loops whose indices set this loop's bounds have over %d iterations; use larger blocks", tile.MaxSteered)
			}
		}
	}
	least = math.MaxInt
	env.EachCorner(k.nest(), l, func() { least, most = min(least, env.Length(l)), max(most, env.Length(l)) })
	return least, most
}

// Program adds an axis to the kernel's grid, and returns this program's block
// of it: Triton's program id times the block size, with its mask. The whole
// function runs once for each point of the grid, in any order, on any core.
func (k *Kernel) Program(size, block int) Range {
	if slices.ContainsFunc(k.nodes, func(n *node) bool { return n.kind == enter }) {
		fail("k.Program must come before the first k.Loop")
	}
	if size < 1 {
		fail(needsPositive, size, block)
	}
	l := k.newLoop(Int(0), Int(size), block)
	if block >= size {
		return Span(0, size)
	}
	_, variable := k.caller()
	l.name(variable)
	l.Independent = true
	k.programs = append(k.programs, l)
	return Range{loop: l}
}

// Loop is a sequence, for `for j := range k.Loop(n, 64)`, of the blocks of an axis, in order.
//
// A tile that the body assigns to an outer variable is carried to the next iteration,
// and must keep its type and shape. To find those, tracing runs the body three times.
//
// The size is an int or an [Index], such as i.End() for the blocks up to a diagonal. Where an Index is not positive, the
// loop has no iterations, and carried tiles keep their values. To check that, tracing runs the function again without the loop.
func (k *Kernel) Loop(size any, block int) func(yield func(Range) bool) {
	if n, ok := size.(int); ok && n < 1 {
		fail(needsPositive, n, block)
	}
	return k.LoopFrom(0, size, block)
}

// LoopFrom is [Kernel.Loop] from a start up to an end. The start may be an [Index.Max], and the end an [Index.Min].
func (k *Kernel) LoopFrom(start, end any, block int) func(yield func(Range) bool) {
	call, variable := k.caller()
	line, from, to := call.Line, indexOf(start), indexOf(end)
	return func(yield func(Range) bool) {
		l := k.newLoop(from, to, block)
		if l == nil {
			return
		}
		l.line = line
		l.name(variable)
		if k.skips() {
			return
		}
		start := len(k.nodes)
		head := k.add(&node{kind: enter, loop: l}).node
		if head.line, l.first = line, head.event; l.mayBeEmpty {
			k.history.loops = append(k.history.loops, l)
		}
		k.open = append(k.open, l)
		var passes [3][]*node
		for i := range passes {
			if k.onePass && i < len(passes)-1 {
				continue
			}
			if !yield(Range{loop: l, start: l.shift}) {
				failAt(line, "a kernel's loop cannot be left by break or return; mask with tl.Where")
			}
			passes[i], k.nodes = slices.Clone(k.nodes[start+1:]), k.nodes[:start+1]
		}
		k.open = k.open[:len(k.open)-1]
		if k.retrace == nil && !k.onePass {
			l.carried = carry(l, passes)
		}
		k.nodes = slices.Concat(k.nodes[:start], l.carried, []*node{head}, passes[2])
		l.end = k.add(&node{kind: leave, loop: l}).node.event + 1
	}
}

// checkCounts refuses a kernel that depends on how often tracing runs a loop's body, as one that counts iterations in a Go variable does.
func (k *Kernel) checkCounts(run func(*Kernel) error) error {
	if !slices.ContainsFunc(k.nodes, func(n *node) bool { return n.kind == enter }) {
		return nil
	}
	once := &Kernel{onePass: true}
	err := run(once)
	nodes := slices.DeleteFunc(slices.Clone(k.nodes), func(n *node) bool { return n.kind == carried })
	for i, n := range nodes {
		if i == len(once.nodes) || n.key() != once.nodes[i].key() {
			return &fault{line: n.line, message: "this depends on how often a loop's body has run, which tracing does three times whatever the loop's size; " +
				"count in a tile, or work the number out from the sizes"}
		}
	}
	return err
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
				at, values = len(values), append(values, &node{kind: carried, loop: l, args: []*node{start, next}, entering: start, dtype: next.dtype, shape: next.shape, line: start.line})
			}
			n.args[a] = values[at]
		}
	}
	for _, n := range slices.Concat(passes[0], passes[1]) {
		n.discarded = true
	}
	return values
}

const lateValue = "a tile read here must be the same on each iteration of the loop at %s, or be what the iteration before computed; assign it as x = x.Becomes(value)"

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
