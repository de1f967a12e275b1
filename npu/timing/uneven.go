package timing

import (
	"math"
	"slices"

	"npulab/npu/tile"
)

// Where a loop's index sets the bounds of loops in its body, its iterations are uneven, and so are the cores that they
// are dealt to. Cores do not wait for each other, so the call ends when the core with the most work does. That core is
// timed, on its own iterations. All cores are taken to get through their work at one rate, which tells how many are
// still sharing links and units with it during each iteration.

// turn is an iteration of the core that is timed. Turns of one kind, among as many active cores, are the same turn.
type turn struct {
	iteration, active int
	times             int // how often the core takes it
}

// turns returns the distinct turns of a grid, and the order in which they come. Both are nil unless it is uneven.
func (s *site) turns(grid []*tile.Loop, body []tile.Stmt, depth int) (turns []turn, order []int32) {
	kinds := s.env.KindsOf(grid, body, depth)
	if kinds == nil {
		return nil, nil
	}
	total, cores, busiest := s.iterations(grid), 1, 0
	active := func(int) int { return s.active }
	if grid[0].Across != "" && total > 0 {
		d := s.deal(grid, body, depth, kinds)
		cores, busiest, active = len(d.totals), slices.Index(d.totals, slices.Max(d.totals)), d.activeDuring
	}
	known := map[[2]int]int32{}
	for iteration := busiest; iteration < total; iteration += cores {
		key := [2]int{kinds.Of(iteration), active(iteration)}
		id, ok := known[key]
		if !ok {
			id, known[key], turns = int32(len(turns)), int32(len(turns)), append(turns, turn{iteration: iteration, active: key[1]})
		}
		turns[id].times++
		order = append(order, id)
	}
	return turns, order
}

func (s *site) enterTurn(grid []*tile.Loop, depth int, t turn) {
	if s.active, s.uneven = t.active, true; grid[0].Across != "" {
		s.core = s.machine.Group(grid[0].Across)
	}
	s.env.EnterGrid(grid, depth, t.iteration)
}

// dealing is how a grid's work falls on the cores, in estimated cycles.
type dealing struct {
	estimate func(iteration, active int) float64
	work     func(iteration int) float64
	totals   []float64 // by core
	done     float64   // by the busiest core
}

func (s *site) deal(grid []*tile.Loop, body []tile.Stmt, depth int, kinds *tile.Kinds) *dealing {
	total := s.iterations(grid)
	d := &dealing{totals: make([]float64, min(s.machine.Group(grid[0].Across).Copies, total))}
	d.estimate = func(iteration, active int) float64 {
		at, w := *s, newLoad(s)
		at.enterTurn(grid, depth, turn{iteration: iteration, active: active})
		w.body(&at, body, depth+len(grid), 1, true)
		return float64(w.bound()) + w.fill() - slices.Max(w.firstTile) + 1
	}
	var byKind []float64
	d.work = func(iteration int) float64 {
		kind := kinds.Of(iteration)
		if kind == len(byKind) {
			byKind = append(byKind, d.estimate(iteration, len(d.totals)))
		}
		return byKind[kind]
	}
	for iteration := range total {
		d.totals[iteration%len(d.totals)] += d.work(iteration)
	}
	return d
}

// activeDuring takes the busiest core's iterations in order. If cores finish during one, it returns the mean of those at
// work, or more: a link that holds all back while many are at work is not made up for when few are.
func (d *dealing) activeDuring(iteration int) int {
	start, work := d.done, d.work(iteration)
	if d.done += work; slices.Min(d.totals) >= d.done {
		return len(d.totals)
	}
	mean, cycles, from := 0.0, 0.0, start
	for finished, end := range slices.Sorted(slices.Values(d.totals)) {
		if end = min(end, d.done); end > from {
			share, active := (end-from)/work, len(d.totals)-finished
			mean, cycles, from = mean+float64(share*float64(active)), cycles+float64(share*d.estimate(iteration, active)), end
		}
	}
	const rounding = 1 - 1e-9
	active := max(int(math.Ceil(mean*rounding)), 1)
	for active < len(d.totals) && d.estimate(iteration, active) < cycles*rounding {
		active++
	}
	return active
}
