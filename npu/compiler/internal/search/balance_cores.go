package search

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// BalanceCores reorders the axes of a grid whose programs differ in length. Cores take programs in turn, so if the axis that
// sets the length is inside, one core may get all the longest. If it is outside, a cache may miss more. The timer decides.
func (s *Searcher) BalanceCores(m *tile.Module, lowering *lower.Pipeline) error {
	s.Timer.Footprint = Footprint(m)
	done := map[int]bool{}
	for i := range m.Calls {
		call := &m.Calls[i]
		if done[call.Callee] {
			continue
		}
		done[call.Callee] = true
		var least timing.Cycles
		for _, order := range gridOrders(m.Kernels[call.Callee]) {
			lowered, err := lowering.Lower(order)
			if err != nil || !lowered.Fits || !spreads(lowered.Body) {
				break // later passes say what is wrong
			}
			cycles, err := s.time(lowering, lowered, call)
			if err != nil {
				break
			}
			if least == 0 || cycles < least {
				least, m.Kernels[call.Callee] = cycles, order
			}
		}
	}
	return s.Context.Err()
}

func spreads(body []tile.Stmt) bool {
	return slices.ContainsFunc(body, func(s tile.Stmt) bool { return s.Kind == tile.For && s.Loop.Across != "" })
}

// gridOrders returns a kernel and its rivals, or nil if it has none. In each rival, one axis has become the outermost.
func gridOrders(k *tile.Kernel) (orders []*tile.Kernel) {
	axes, body, uneven := 0, k.Body, false
	for ; len(body) == 1 && body[0].Kind == tile.For && body[0].Loop.Independent && !body[0].Loop.Varies() && body[0].Loop.Across == ""; axes++ {
		body = body[0].Body
		uneven = uneven || tile.Steers(body, axes)
	}
	if k.Manual || axes < 2 || !uneven {
		return nil
	}
	for op := range tile.Ops(body) {
		if op.Pick != nil && op.Pick.Combine != "" {
			return nil // atomics take effect in the order of the programs
		}
	}
	orders = append(orders, k)
	for axis := 1; axis < axes; axis++ {
		orders = append(orders, withOutermost(k, axis))
	}
	return orders
}

// withOutermost returns a kernel in which the loop at a depth has moved outside those that were around it.
func withOutermost(k *tile.Kernel, moved int) *tile.Kernel {
	k = lower.Clone(k)
	for s, depth := &k.Body[0], 0; depth < moved; depth++ {
		s = &s.Body[0]
		k.Body[0].Loop, k.Body[0].Line, s.Loop, s.Line = s.Loop, s.Line, k.Body[0].Loop, k.Body[0].Line
	}
	renumber(k.Body, func(depth int) int {
		if depth > moved {
			return depth
		}
		return (depth + 1) % (moved + 1)
	})
	return k
}

// renumber changes the depths by which a cloned body names its loops.
func renumber(body []tile.Stmt, to func(depth int) int) {
	expr := func(e tile.Expr) tile.Expr {
		e.Terms = slices.Clone(e.Terms)
		for i, t := range e.Terms {
			if t.Kind != tile.SizeVar {
				e.Terms[i].ID = to(t.ID)
			}
		}
		return e
	}
	all := func(list *[]tile.Expr) {
		if *list != nil {
			*list = lists.Map(*list, expr)
		}
	}
	for _, s := range body {
		if l := s.Loop; l != nil {
			l.Bound = expr(l.Bound)
			all(&l.Starts)
			all(&l.Limits)
			renumber(s.Body, to)
		} else if op := s.Op; op != nil {
			op.In, op.Steps, op.Over = slices.Clone(op.In), slices.Clone(op.Steps), slices.Clone(op.Over)
			for ref := range op.Refs() {
				all(&ref.Origin)
				all(&ref.Extent)
			}
			for i, step := range op.Steps {
				if p := step.Position; p != nil {
					op.Steps[i].Position = &tile.Position{Axis: p.Axis, Origin: expr(p.Origin)}
				}
			}
			for i, depth := range op.Over {
				op.Over[i] = to(depth)
			}
		}
	}
}
