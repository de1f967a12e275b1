package search

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Cut is the axis along which a problem can be done in stripes: that of its result's outermost digit in storage.
type Cut struct {
	// Rows is the size of the axis. A stripe starts at a multiple of Line, and its tiles are multiples of Granule.
	Rows, Line, Granule int
	// Axes has, for each parameter, the axis that moves with the rows, or -1.
	Axes []int

	name string
	size int
}

// View returns the part of a parameter's view that some rows use.
func (c *Cut) View(param int, l layout.Layout, rows Rows) layout.Layout {
	if c.Axes[param] < 0 {
		return l
	}
	return l.Stripe(c.Axes[param], rows.Lo, rows.Hi)
}

// Cut returns that of a plan that came from a search, or nil if it has none.
func (p *Plan) Cut() (best *Cut) {
	if p.Kernel.Picks() { // its ids count from the first row
		return nil
	}
	products, result := lower.CountOps(p.Kernel.Body, tile.MatMul), -1
	for op := range tile.Ops(p.Kernel.Body) {
		if op.Out.Global {
			result = op.Out.ID
		}
		if products > 1 || slices.ContainsFunc(op.Steps, func(s tile.Step) bool { return s.Position != nil }) {
			return nil // it may count its rows from the first
		}
	}
	widest := 0
	for _, choice := range p.search.Choices {
		size := slices.Index(p.Kernel.Sizes, choice.Name)
		if size < 0 || choice.size < 2 || choice.Multiple > 0 {
			continue
		}
		c := &Cut{Rows: choice.size, Line: 1, Granule: choice.granule, name: choice.Name, size: size}
		if !c.follow(p) || products > 0 && c.Axes[WeightsArg] >= 0 {
			continue
		}
		if stride := p.Layouts[result].Axes[c.Axes[result]].Digits[0].Stride; stride > widest && c.Line < c.Rows {
			best, widest = c, stride
		}
	}
	return best
}

// follow finds the axes that move with the cut's size. It reports whether each result has one, and all are as long as that size.
func (c *Cut) follow(p *Plan) (ok bool) {
	c.Axes, ok = slices.Repeat([]int{-1}, len(p.Layouts)), true
	tile.Walk(p.Kernel.Body, func(s *tile.Stmt, around []*tile.Loop) {
		moves := func(t tile.Term) bool {
			return t.Kind == tile.SizeVar && t.ID == c.size || t.Kind == tile.ExtentVar && around[t.ID].Bound.Is(tile.SizeVar, c.size)
		}
		for ref := range s.Op.Refs() {
			for a, extent := range ref.Extent {
				if !ref.Global || !slices.ContainsFunc(extent.Terms, moves) {
					continue
				}
				l := &p.Layouts[ref.ID]
				ok = ok && extent.Is(extent.Terms[0].Kind, extent.Terms[0].ID) && l.Axes[a].Size == c.Rows && (c.Axes[ref.ID] < 0 || c.Axes[ref.ID] == a)
				c.Axes[ref.ID] = a
				for step := c.Line; c.Line%l.Line(a) != 0; {
					c.Line += step
				}
			}
		}
		ok = ok && (!s.Op.Out.Global || c.Axes[s.Op.Out.ID] >= 0)
	})
	return ok
}

// across returns a kernel's body inside a loop that gives each core one stripe.
func (c *Cut) across(body []tile.Stmt, setting Setting) []tile.Stmt {
	outer := &tile.Loop{Name: "core", Bound: tile.Var(tile.SizeVar, c.size), Step: setting.Height, Independent: true, Across: setting.Cores}
	return []tile.Stmt{{Kind: tile.For, Loop: outer, Body: c.nested(body)}}
}

// nested returns statements as they read one loop deeper, where that loop's extent stands for the cut's size.
func (c *Cut) nested(body []tile.Stmt) []tile.Stmt {
	expr := func(e tile.Expr) tile.Expr {
		e.Terms = lists.Map(e.Terms, func(t tile.Term) tile.Term {
			if t.Kind != tile.SizeVar {
				t.ID++
			} else if t.ID == c.size {
				t.Kind, t.ID = tile.ExtentVar, 0
			}
			return t
		})
		return e
	}
	ref := func(r tile.Ref) tile.Ref {
		r.Origin, r.Extent = lists.Map(r.Origin, expr), lists.Map(r.Extent, expr)
		if r.Global && c.Axes[r.ID] >= 0 {
			origin := &r.Origin[c.Axes[r.ID]]
			origin.Terms = append(tile.Var(tile.IndexVar, 0).Terms, origin.Terms...)
		}
		return r
	}
	return lists.Map(body, func(s tile.Stmt) tile.Stmt {
		if s.Kind == tile.For {
			s.Loop, s.Body = new(*s.Loop), c.nested(s.Body)
			s.Loop.Bound = expr(s.Loop.Bound)
			return s
		}
		s.Op = new(*s.Op)
		s.Op.Out, s.Op.In, s.Op.Over = ref(s.Op.Out), lists.Map(s.Op.In, ref), lists.Map(s.Op.Over, func(depth int) int { return depth + 1 })
		return s
	})
}
