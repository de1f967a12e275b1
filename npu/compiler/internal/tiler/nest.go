package tiler

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// axis is one axis of a kernel's work, and how it is cut.
type axis struct {
	index, size string // the names of its loop and of its size parameter
	n, step     int
	reduced     bool

	id    int // of the size parameter
	depth int // of the loop, or -1 if one tile covers the axis
}

// span is the part of an axis that an operand covers in an iteration.
type span struct {
	*axis     // nil if the operand has one element there
	per   int // if over 1, it has one element for so many of the axis
}

// along returns a span for each of the axes, but for those that l has only one element on.
func along(l layout.Layout, axes ...*axis) []span {
	spans := make([]span, len(axes))
	for i, a := range axes {
		if l.Axes[i].Size == a.n {
			spans[i].axis = a
		}
	}
	return spans
}

// spans returns one for all of each axis.
func spans(axes ...*axis) []span { return lists.Map(axes, func(a *axis) span { return span{axis: a} }) }

func (s span) looped() bool { return s.axis != nil && s.depth >= 0 }

func (s span) origin() tile.Expr {
	if !s.looped() {
		return tile.Expr{}
	}
	return s.divided(tile.Var(tile.IndexVar, s.depth))
}

func (s span) extent() tile.Expr {
	switch {
	case s.axis == nil:
		return tile.Expr{Const: 1}
	case s.looped():
		return s.divided(tile.Var(tile.ExtentVar, s.depth))
	}
	return s.divided(tile.Var(tile.SizeVar, s.id))
}

func (s span) divided(e tile.Expr) tile.Expr {
	e.Div = s.per
	return e
}

func (s span) largest() int {
	if s.axis == nil {
		return 1
	}
	return layout.CeilDiv(s.step, max(s.per, 1))
}

// operand is a view that a kernel reads or writes, with the kernel's axes.
type operand struct {
	name  string
	dtype npu.DType
	layout.Layout
}

// nest builds a kernel that is one chain of loops.
type nest struct {
	search.Plan
	loops []*tile.Loop
	// The statements at each depth, on either side of the loop there.
	before, after [tile.MaxDepth + 1][]tile.Stmt
	// outermost is the least depth for a statement, which is inside the loops that go across cores.
	outermost int
}

// allLoops is more loops than a nest has.
const allLoops = tile.MaxDepth

// spreads reports whether loops will be distributed over the cores of a group.
func (o Options) spreads(core *machine.Group) bool { return o.WillSpreadCores && core.Copies > 1 }

// distributedLoops is the choice of how many loops to distribute over the cores. With fewer, a core can keep an operand through the next loop.
func (o Options) distributedLoops(core *machine.Group) search.Choice {
	if !o.spreads(core) {
		return search.Only("", 0)
	}
	return search.Choice{Values: []int{1, allLoops}, Start: 1, Free: true}
}

// newNest makes a loop for each axis that one tile does not cover, in the order given. Up to
// distributed of the outer independent loops are perfectly nested, so that they can go across cores.
func newNest(name string, axes, order []*axis, distributed int) *nest {
	n := &nest{Plan: search.Plan{Kernel: &tile.Kernel{Signature: tile.Signature{Name: name}}}}
	for id, a := range axes {
		a.id, a.depth = id, -1
		n.Kernel.Sizes, n.Sizes = append(n.Kernel.Sizes, a.size), append(n.Sizes, a.n)
	}
	for _, a := range order {
		if a.step >= a.n {
			continue
		}
		if len(n.loops) == n.outermost && n.outermost < distributed && !a.reduced {
			n.outermost++
		}
		a.depth, n.loops = len(n.loops), append(n.loops, &tile.Loop{Name: a.index, Bound: tile.Var(tile.SizeVar, a.id), Step: a.step, Independent: !a.reduced})
	}
	return n
}

// param adds a parameter and returns the part of it that an iteration covers.
func (n *nest) param(o operand, spans []span) tile.Ref {
	ref := tile.Ref{Global: true, ID: len(n.Layouts), Origin: make([]tile.Expr, len(spans)), Extent: make([]tile.Expr, len(spans))}
	for i, s := range spans {
		ref.Origin[i], ref.Extent[i] = s.origin(), s.extent()
	}
	n.Kernel.Params, n.Layouts = append(n.Kernel.Params, tile.Param{Name: o.name, DType: o.dtype}), append(n.Layouts, o.Layout)
	return ref
}

// tile adds a row-major tile.
func (n *nest) tile(name string, dtype npu.DType, spans []span) tile.Ref {
	ref := tile.Ref{ID: len(n.Kernel.Tiles), Origin: make([]tile.Expr, len(spans)), Extent: make([]tile.Expr, len(spans))}
	shape := make([]int, len(spans))
	for i, s := range spans {
		ref.Extent[i], shape[i] = s.extent(), s.largest()
	}
	n.Kernel.Tiles = append(n.Kernel.Tiles, tile.Tile{Name: name + "_tile", DType: dtype, Layout: layout.Dense(shape...)})
	return ref
}

// depthOf returns the depth just inside the last loop that moves any of the spans.
func (n *nest) depthOf(spans []span) int {
	depth := n.outermost
	for _, s := range spans {
		if s.looped() {
			depth = max(depth, s.depth+1)
		}
	}
	return depth
}

// load brings an operand's tile in, as far out as it can.
func (n *nest) load(o operand, spans []span) tile.Ref {
	depth := n.depthOf(spans)
	to := n.tile(o.name, o.dtype, spans)
	n.before[depth] = append(n.before[depth], tile.Stmt{Kind: tile.Do, Op: &tile.Op{Kind: tile.Copy, Out: to, In: []tile.Ref{n.param(o, spans)}}})
	return to
}

// do adds an operation at a depth, after any loop there.
func (n *nest) do(depth int, op *tile.Op) {
	n.after[depth] = append(n.after[depth], tile.Stmt{Kind: tile.Do, Op: op})
}

func (n *nest) copy(depth int, to, from tile.Ref) {
	n.do(depth, &tile.Op{Kind: tile.Copy, Out: to, In: []tile.Ref{from}})
}

// compute finishes a kernel of one operation, whose operands cover the given spans. The host works on them where they lie.
func (n *nest) compute(op tile.Op, in []operand, inSpans [][]span, out operand, outSpans []span, onHost bool) *search.Plan {
	read := n.load
	if onHost {
		read = n.param
	}
	for i, o := range in {
		op.In = append(op.In, read(o, inSpans[i]))
	}
	switch {
	case onHost:
		op.Out = n.param(out, outSpans)
		n.do(0, &op)
	case op.Kind == tile.Copy:
		n.copy(n.depthOf(outSpans), n.param(out, outSpans), op.In[0])
	default:
		op.Out = n.tile("y", out.dtype, outSpans)
		n.do(len(n.loops), &op)
		n.copy(n.depthOf(outSpans), n.param(out, outSpans), op.Out)
	}
	return n.finish()
}

// over returns the loop of a reduced axis, if it has one.
func over(a *axis) []int {
	if a.depth < 0 {
		return nil
	}
	return []int{a.depth}
}

func (n *nest) finish() *search.Plan {
	var loop []tile.Stmt
	for depth := len(n.loops); ; depth-- {
		body := slices.Concat(n.before[depth], loop, n.after[depth])
		if depth == 0 {
			n.Kernel.Body = body
			return &n.Plan
		}
		loop = []tile.Stmt{{Kind: tile.For, Loop: n.loops[depth-1], Body: body}}
	}
}
