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
	loops             []*tile.Loop
	iterations        []float64 // of each loop
	tiles             []float64 // the same, but a last tile that is short counts as a part of one
	moves             []bool    // whether each loop moves the operand
	// rereads is how often each loop comes back to the same bytes. The cores of a wave share one reading.
	rereads []float64
	// scattered is the bytes over which indices may spread the traffic, or 0.
	scattered float64
}

// missShares returns the share of each parameter's traffic that misses a cache of the given size.
func (s *site) missShares(size float64) []float64 {
	reuses := s.reuses(nil, s.routine.Body, reuse{})
	missed, traffic := make([]float64, len(s.routine.Params)), make([]float64, len(s.routine.Params))
	for _, r := range reuses {
		misses := r.distinct
		for depth, moves := range r.moves {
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
		if depth >= len(r.moves) {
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

func (s site) reuses(found []reuse, body []tile.Stmt, around reuse) []reuse {
	for i := range body {
		switch stmt := &body[i]; stmt.Kind {
		case tile.For:
			grid, inner := tile.Grid(stmt)
			deeper := reuse{iterations: slices.Clone(around.iterations), tiles: slices.Clone(around.tiles), rereads: slices.Clone(around.rereads)}
			for i, l := range grid {
				deeper.loops = append(slices.Clip(around.loops), grid[:i+1]...)
				tiles, iterations := s.meanTrips(deeper.loops)
				rereads := iterations
				if l.Across != "" {
					rereads = min(rereads, float64(s.waves(grid)))
				}
				deeper.tiles, deeper.iterations, deeper.rereads = append(deeper.tiles, tiles), append(deeper.iterations, iterations), append(deeper.rereads, rereads)
			}
			if s.enterWave(grid, len(around.iterations), false); grid[0].MayBeEmpty() {
				s.env.Extent[len(around.iterations)] = grid[0].Step
			}
			found = s.reuses(found, inner, deeper)
		case tile.Do:
			var c cost
			s.cost(&c, stmt.Op)
			for i, ref := range append([]tile.Ref{stmt.Op.Out}, stmt.Op.In...) {
				if ref.Global && s.memoryOf(&ref) == s.machine.Global {
					r := s.reuse(&ref, c.accesses[i].bytes*c.shares, around)
					if stmt.Op.Pick != nil && len(stmt.Op.Pick.Axes) > 0 {
						r.scattered, r.distinct, r.moves = r.distinct, min(r.distinct, r.traffic), slices.Repeat([]bool{true}, len(r.moves))
					}
					found = append(found, r)
				}
			}
		}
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

func (s *site) reuse(ref *tile.Ref, bytes int, r reuse) reuse {
	dtype, l := s.routine.Operand(s.call, ref)
	lo, hi := l.Span()
	r.param, r.distinct = ref.ID, float64(tile.StoredBytes(dtype, s.storedBits(ref), min(hi-lo, npu.Shape(l.Shape()).Len())))
	r.traffic = float64(bytes)
	for depth, iterations := range r.iterations {
		if slices.ContainsFunc(ref.Extent, func(e tile.Expr) bool { return e.Uses(depth) }) {
			iterations = r.tiles[depth]
		}
		r.traffic *= iterations
		r.moves = append(r.moves, slices.ContainsFunc(ref.Origin, func(e tile.Expr) bool { return e.Uses(depth) }))
		for outer := 0; r.moves[depth] && outer < depth; outer++ { // a window moves with the loop that sets its start
			r.moves[outer] = r.moves[outer] || slices.ContainsFunc(r.loops[depth].Starts, func(e tile.Expr) bool { return e.Uses(outer) })
		}
	}
	return r
}
