package tl

import (
	"fmt"
	"slices"

	"npulab/npu/tile"
)

// Range is a run of indices along an axis: a block of a loop, a [Span], or [All].
// A loop's last block stops at the loop's size, which masks loads and stores at a tensor's edge.
type Range struct {
	loop  *loop
	start sum // beyond the loop's index
	n     int // 0 for a loop's block
	div   int
	all   bool
	local bool
}

// All is the whole of an axis.
var All = Range{all: true}

// Span is n indices, from start on.
func Span(start, n int) Range {
	if n < 1 {
		fail("a span needs at least one index, not %d", n)
	}
	return Range{start: sum{constant: start}, n: n}
}

// Shift moves the range by an int or an [Index]. [Tensor.LoadOr] can then read past an edge.
func (r Range) Shift(by any) Range {
	if r.all {
		fail("tl.All cannot be shifted; use tl.Span")
	}
	r.start = r.start.plus(indexOf(by).linear(), max(r.div, 1))
	return r
}

// Div returns the groups of so many indices that a range covers. h.Div(4) gives four query heads one key head, and
// p.Div(32) the scales of a block of weights. A range of several indices must start where a group does.
func (r Range) Div(by int) Range {
	if by < 1 || r.all || r.start.constant < 0 && r.start.isConstant() {
		fail("Div needs a positive divisor, and a range that is not negative, and not tl.All")
	}
	div := max(r.div, 1) * by
	if r.dim() != one && !r.startsAtMultiples(div) {
		fail("the blocks of %v do not all start at a multiple of %d; make the block size one", r, by)
	}
	r.div = div
	return r
}

// Local is a range as long as r that starts at 0: the place of r's block in a buffer.
func (r Range) Local() Range { return Range{loop: r.loop, n: r.n, div: r.div, all: r.all, local: true} }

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

// Named gives the range's loop its name in the IR and in the debugger.
func (r Range) Named(name string) Range {
	if checkName("a loop", name); r.loop != nil {
		r.loop.name(name)
	}
	return r
}

// Start returns the range's first index.
func (r Range) Start() Index {
	s := r.numerator()
	switch {
	case r.all:
		fail("tl.All has no start or end of its own; use tl.Span")
	case s.isConstant():
		return Int(r.divide(s.constant))
	case r.div > 1:
		fail("the start of %v is not a sum of loops' indices; take a k.Program for the quotient, and one for the remainder", r)
	}
	return Index{sum: s}
}

// End returns the index after the range's last.
func (r Range) End() Index {
	if d := r.dim(); d.loop == nil {
		return r.Start().Plus(d.n)
	} else if d.div > 1 {
		fail("the end of %v is not a sum of loops' indices", r)
	}
	return r.Start().Plus(Index{sum: r.length()})
}

// Iteration returns the number of the range's block in its loop, from 0: Triton's program id. For a [Span] it is 0.
func (r Range) Iteration() Index {
	if r.loop == nil {
		return Index{}
	}
	return Index{sum: r.loop.variable(tile.IterationVar)}
}

// String names the range as the tile IR does.
func (r Range) String() string {
	switch s := r.numerator(); {
	case r.all:
		return "tl.All"
	case r.div <= 1 || s.isConstant():
		return fmt.Sprintf("%v+:%v", r.Start(), r.dim())
	default:
		return fmt.Sprintf("(%v)/%d+:%v", s, r.div, r.dim())
	}
}

func (r Range) moves() bool { return r.loop != nil && !r.local }

func (r Range) startsAtMultiples(of int) bool {
	e := r.start.expr()
	single := r.moves() && len(r.loop.Bound.Terms) == 0 && r.loop.Bound.Const <= r.loop.Step
	return e.Const%of == 0 && (!r.moves() || r.loop.Starts == nil && (single || r.loop.Step%of == 0)) &&
		!slices.ContainsFunc(e.Terms, func(t tile.Term) bool { return t.Times%of != 0 })
}

func (r Range) dim() dim { return r.undivided().inGroups(max(r.div, 1)) }

func (r Range) undivided() dim {
	switch {
	case r.loop == nil && r.n == 0:
		fail("the range is empty; ranges come from k.Program, k.Loop and tl.Span")
	case r.loop == nil:
		return dim{n: r.n}
	case r.loop.Step == 1:
		return one
	}
	return dim{loop: r.loop, n: r.loop.Step}
}

func (r Range) length() sum {
	if d := r.undivided(); d.loop == nil {
		return sum{constant: d.n}
	}
	return r.loop.variable(tile.ExtentVar)
}

// numerator is the range's first index, before any division.
func (r Range) numerator() sum {
	if !r.moves() {
		return r.start
	}
	return r.start.plus(r.loop.variable(tile.IndexVar), 1)
}

// divide rounds down, below 0 too.
func (r Range) divide(n int) int {
	div := max(r.div, 1)
	return (n - (n%div+div)%div) / div
}

func (r Range) origin() tile.Expr {
	e := r.numerator().expr()
	switch {
	case len(e.Terms) == 0:
		e.Const = r.divide(e.Const)
	case r.div > 1:
		e.Const, e.Div = e.Const-(r.div-1), r.div // the IR rounds up
	}
	return e
}

// checkRange requires the loops that a range reads to be open.
func (k *Kernel) checkRange(r Range) {
	k.checkOpen(r.loop)
	k.checkSum(r.start)
}

// reach bounds a range's indices over all iterations of the open loops.
func (k *Kernel) reach(r Range) (first, end int) {
	first, _ = k.extremes(r.numerator())
	_, end = k.extremes(r.numerator().plus(r.length(), 1))
	return r.divide(first), r.divide(end-1) + 1
}

// rangeOf takes an int or an [Index] as a range of one index.
func rangeOf(value any) (_ Range, ok bool) {
	switch value.(type) {
	case int, Index:
		return Span(0, 1).Shift(value), true
	}
	r, ok := value.(Range)
	return r, ok
}
