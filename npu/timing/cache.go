package timing

import (
	"slices"

	"npulab/npu"
	"npulab/npu/tile"
)

// Misses are worked out from the program's text, by reuse distance: with a simulated cache no state would repeat, and
// the timer could skip nothing. The first touch of each byte in a call misses. So does a byte that a loop reads again,
// if one iteration of that loop touches more than the cache holds.

// reuse is one operand of a copy, with the loops around it.
type reuse struct {
	param int
	// distinct is the bytes of the view, and traffic those that the copy moves in all.
	distinct, traffic float64
	*around
	moves [tile.MaxDepth]bool // whether each loop moves the operand
	// scattered is the bytes over which indices may spread the traffic, or 0.
	scattered float64
}

// around is the loops that a statement is in.
type around struct {
	depth int
	loops [tile.MaxDepth]*tile.Loop
	// iterations are those of each loop. tiles are the same, but a last tile that is short counts as a part of one.
	iterations, tiles [tile.MaxDepth]float64
	// rereads is how often each loop comes back to the same bytes. The cores of a wave share one reading.
	rereads [tile.MaxDepth]float64
}

// missShares returns the share of each parameter's traffic that misses a cache of the given size.
func (s *site) missShares(size float64) []float64 {
	walker := *s
	reuses := walker.reuses(make([]reuse, 0, 8), s.routine.Body, new(around), new(cost))
	missed, traffic := make([]float64, len(s.routine.Params)), make([]float64, len(s.routine.Params))
	for _, r := range reuses {
		misses := r.distinct
		for depth, moves := range r.moves[:r.depth] {
			if !moves && touchedInIteration(reuses, depth) > size {
				misses *= r.rereads[depth]
			}
		}
		if r.scattered > size { // the cache holds only a share of what an index may name
			misses = max(misses, float64(r.traffic*(1-size/r.scattered)))
		}
		missed[r.param] += min(misses, r.traffic)
		traffic[r.param] += r.traffic
	}
	for i := range missed {
		missed[i] /= max(traffic[i], 1)
	}
	return missed
}

// touchedInIteration returns the distinct bytes of one iteration of the loop at a depth.
func touchedInIteration(reuses []reuse, depth int) (bytes float64) {
	for _, r := range reuses {
		if depth >= r.depth {
			continue
		}
		part := r.distinct
		for d, moves := range r.moves[:depth+1] {
			if moves {
				part /= r.iterations[d]
			}
		}
		bytes += part
	}
	return bytes
}

func (s *site) reuses(found []reuse, body []tile.Stmt, outer *around, c *cost) []reuse {
	for i := range body {
		switch stmt := &body[i]; stmt.Kind {
		case tile.For:
			grid, inner := tile.Grid(stmt)
			deeper := *outer
			for _, l := range grid {
				at := deeper.depth
				deeper.loops[at], deeper.depth = l, at+1
				deeper.tiles[at], deeper.iterations[at] = s.meanTrips(deeper.loops[:at+1])
				if deeper.rereads[at] = deeper.iterations[at]; l.Across != "" {
					deeper.rereads[at] = min(deeper.rereads[at], float64(s.waves(grid)))
				}
			}
			if s.enterWave(grid, outer.depth, false); grid[0].MayBeEmpty() {
				s.env.Extent[outer.depth] = grid[0].Step
			}
			inside := *s
			found = inside.reuses(found, inner, &deeper, c)
		case tile.Do:
			found = s.reusesIn(found, stmt.Op, outer, c)
		}
	}
	return found
}

func (s *site) reusesIn(found []reuse, op *tile.Op, outer *around, c *cost) []reuse {
	costed := false
	for i := range 1 + len(op.In) {
		ref := &op.Out
		if i > 0 {
			ref = &op.In[i-1]
		}
		if !ref.Global || s.memoryOf(ref) != s.machine.Global {
			continue
		}
		if !costed {
			costed = true
			s.cost(c, op)
		}
		r := s.reuse(ref, c.accesses[i].bytes*c.shares, outer)
		if op.Pick != nil && len(op.Pick.Axes) > 0 {
			r.scattered, r.distinct = r.distinct, min(r.distinct, r.traffic)
			for depth := range r.moves {
				r.moves[depth] = true
			}
		}
		found = append(found, r)
	}
	return found
}

// meanTrips returns the tiles and the iterations of the innermost loop of a nest, on average if its bounds vary.
func (s site) meanTrips(nest []*tile.Loop) (tiles, iterations float64) {
	l, runs := nest[len(nest)-1], 0.0
	if !l.MayBeEmpty() {
		return max(float64(s.env.Length(l))/float64(l.Step), 1), float64(s.env.TripCount(l))
	}
	s.env.EachCorner(nest[:len(nest)-1], l, func() {
		tiles, iterations, runs = tiles+float64(s.env.Length(l))/float64(l.Step), iterations+float64(s.env.TripCount(l)), runs+1
	})
	return tiles / max(runs, 1), max(iterations/max(runs, 1), 1)
}

func (s *site) reuse(ref *tile.Ref, bytes int, outer *around) reuse {
	r := reuse{around: outer}
	dtype, l := s.routine.Operand(s.call, ref)
	lo, hi := l.Span()
	r.param, r.distinct = ref.ID, float64(tile.StoredBytes(dtype, s.storedBits(ref), min(hi-lo, npu.Shape(l.Shape()).Len())))
	if picks := s.routine.CountPicks(s.call, ref.ID); picks > 0 {
		// Each pick may name another entry. Those that name the same one share it only if the cache holds the whole stack.
		all := r.distinct
		if r.distinct *= float64(picks) / float64(l.Axes[0].Size); all <= float64(s.machine.Global.Cache.Size) {
			r.distinct = min(r.distinct, all)
		}
	}
	r.traffic = float64(bytes)
	for depth, iterations := range r.iterations[:r.depth] {
		if slices.ContainsFunc(ref.Extent, func(e tile.Expr) bool { return e.Uses(depth) }) {
			iterations = r.tiles[depth]
		}
		r.traffic *= iterations
		r.moves[depth] = slices.ContainsFunc(ref.Origin, func(e tile.Expr) bool { return e.Uses(depth) })
		for outer := 0; r.moves[depth] && outer < depth; outer++ { // a window moves with the loop that sets its start
			r.moves[outer] = r.moves[outer] || slices.ContainsFunc(r.loops[depth].Starts, func(e tile.Expr) bool { return e.Uses(outer) })
		}
	}
	return r
}
