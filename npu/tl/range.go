package tl

import (
	"fmt"

	"npulab/npu/tile"
)

// Range is a run of indices along an axis: a block of a loop, a [Span], or [All].
// A loop's last block stops at the loop's size, which masks loads and stores at a tensor's edge.
type Range struct {
	loop     *loop
	start, n int // n is 0 for a loop's block
	div      int
	all      bool
	local    bool
}

// All is the whole of an axis.
var All = Range{all: true}

// Span is n indices, from start on.
func Span(start, n int) Range {
	if n < 1 {
		fail("a span needs at least one index, not %d", n)
	}
	return Range{start: start, n: n}
}

// Shift moves the range by so many indices. [Tensor.LoadOr] can then read past an edge.
func (r Range) Shift(by int) Range {
	if r.all {
		fail("tl.All cannot be shifted; use tl.Span")
	}
	r.start += by * max(r.div, 1)
	return r
}

// Div divides a range of one index, rounding down: h.Div(4) gives four query heads one key head.
func (r Range) Div(by int) Range {
	if by < 1 || r.all || r.dim() != one || r.start < 0 {
		fail("Div needs a positive divisor, and a range of one index that is not negative")
	}
	r.div = max(r.div, 1) * by
	return r
}

// Local is a range as long as r that starts at 0: the place of r's block in a buffer.
func (r Range) Local() Range { return Range{loop: r.loop, n: r.n, all: r.all, local: true} }

// Across distributes the blocks of a [Kernel.Program] over the cores of the device's named group.
func (r Range) Across(group string) Range {
	if r.loop != nil {
		if !r.loop.Independent {
			fail("only the blocks of k.Program can be distributed across cores")
		}
		r.loop.Across = group
	}
	return r
}

// String names the range as the tile IR does.
func (r Range) String() string {
	switch {
	case r.all:
		return "tl.All"
	case !r.moves():
		return fmt.Sprintf("%d+:%v", r.first(), r.dim())
	}
	text := r.loop.Name
	if r.start != 0 {
		text += fmt.Sprintf("%+d", r.start)
	}
	if r.div > 1 {
		text = fmt.Sprintf("(%s)/%d", text, r.div)
	}
	return fmt.Sprintf("%s+:%v", text, r.dim())
}

func (r Range) moves() bool { return r.loop != nil && !r.local }

func (r Range) dim() dim {
	switch {
	case r.loop == nil && r.n == 0:
		fail("the range is empty; ranges come from k.Program, k.Loop and tl.Span")
	case r.loop == nil:
		return dim{n: r.n}
	case r.loop.Step == 1:
		return one
	}
	return dim{r.loop, r.loop.Step}
}

func (r Range) origin() tile.Expr {
	if !r.moves() {
		return tile.Expr{Const: r.first()}
	}
	e := tile.Var(tile.IndexVar, r.loop.depth)
	if e.Const = r.start; r.div > 1 {
		e.Const, e.Div = r.start-(r.div-1), r.div // the IR rounds up
	}
	return e
}

// first and end bound the indices over all iterations.
func (r Range) first() int { return r.start / max(r.div, 1) }

func (r Range) end() int {
	if !r.moves() {
		return r.first() + r.dim().n
	}
	return (r.start+r.loop.Bound.Const-1)/max(r.div, 1) + 1
}
