package compiler

import (
	"cmp"
	"reflect"
	"slices"

	"npulab/npu/timing"
)

const (
	// finalists is how many tilings of a search may be timed in full.
	finalists = 8
	// A tiling is not timed unless its bound leaves it a chance to win by one part in closeEnough.
	closeEnough = 50
)

// point is a rung on each ladder of a space.
type point [6]int

// search climbs towards the least estimated time, then times the best few tilings that it met.
type search struct {
	*compilation
	problem *problem
	*space
	tried map[point]*plan
	rated []*plan
	err   error
}

func (c *compilation) newSearch(p *problem, s *space) *search {
	return &search{compilation: c, problem: p, space: s, tried: map[point]*plan{}}
}

// solve returns the fastest plan that it finds for a problem, under a pin, which may be nil.
func (c *compilation) solve(p *problem, pinned *pin) (*plan, error) {
	if best := p.solved[pinned.String()]; best != nil {
		return best, nil
	}
	spaces, err := pinned.narrow(p.spaces)
	if err != nil {
		return nil, err
	}
	var rated []*plan
	for i := range spaces {
		s := c.newSearch(p, &spaces[i])
		if s.explore(); s.err != nil {
			return nil, s.err
		}
		rated = append(rated, s.rated...)
	}
	best, err := c.settle(rated)
	if err == nil && !best.fits && pinned != nil {
		err = pinned.refuse("%s", best.routine.shortage(c.machine))
	}
	if err != nil {
		return nil, err
	}
	if p.solved == nil {
		p.solved = map[string]*plan{}
	}
	best.rivals, p.solved[pinned.String()] = rated, best
	return best, nil
}

func (s *search) explore() {
	at := s.shrink()
	switch {
	case s.err != nil:
	case !s.place(at).fits:
		s.rate(at)
	case s.exhaustive:
		s.rateAll(point{}, 0)
	default:
		s.climb(s.grow(at))
	}
}

// settle sorts plans by their estimates, and times those that could win.
func (c *compilation) settle(rated []*plan) (*plan, error) {
	slices.SortStableFunc(rated, compareEstimates)
	best, timed := rated[0], 0
	for _, p := range rated[1:] {
		if !p.fits || timed == finalists && !c.exhaustive {
			break
		}
		if _, err := c.time(best); err != nil {
			return nil, err
		}
		if p.estimate.Bound >= best.cycles-best.cycles/closeEnough && !c.exhaustive {
			continue
		}
		cycles, err := c.time(p)
		if err != nil {
			return nil, err
		}
		if timed++; cycles < best.cycles {
			best = p
		}
	}
	return best, nil
}

func (c *compilation) time(p *plan) (_ timing.Cycles, err error) {
	if p.cycles == 0 {
		p.cycles, err = c.timer.Call(c.ctx, c.withWaits(p.routine), p.call())
	}
	return p.cycles, err
}

func compareEstimates(a, b *plan) int {
	if a.fits != b.fits {
		return map[bool]int{true: -1, false: 1}[a.fits]
	}
	return cmp.Or(cmp.Compare(a.estimate.Likely, b.estimate.Likely), cmp.Compare(a.estimate.Busy, b.estimate.Busy))
}

// place builds the tiling at a point, and places it as the later passes will.
func (s *search) place(at point) *plan {
	if p := s.tried[at]; p != nil {
		return p
	}
	steps := make([]int, len(s.ladders))
	for i, l := range s.ladders {
		steps[i] = l.steps[at[i]]
	}
	p := s.build(steps, s.dataflow)
	p.problem, p.space, p.steps, s.tried[at] = s.problem, s.space, steps, p
	var err error
	p.routine, p.fits, err = s.lower(p.kernel)
	s.err = cmp.Or(s.err, err)
	return p
}

// allowed reports whether a point is on the ladders, and its tiles fit.
func (s *search) allowed(at point) bool {
	for i, l := range s.ladders {
		if at[i] < 0 || at[i] >= len(l.steps) {
			return false
		}
	}
	return s.place(at).fits
}

// shrink returns the starting point, with its largest steps halved until the tiles fit or can get no smaller.
func (s *search) shrink() (at point) {
	for i, l := range s.ladders {
		at[i] = l.start
	}
	for !s.place(at).fits && s.err == nil {
		largest := -1
		for i, l := range s.ladders {
			if !l.free && at[i] > 0 && (largest < 0 || l.steps[at[i]] > s.ladders[largest].steps[at[largest]]) {
				largest = i
			}
		}
		if largest < 0 {
			break
		}
		at[largest]--
	}
	return at
}

// grow doubles each step in turn for as long as the tiles fit, and returns the best point on the way.
func (s *search) grow(at point) point {
	best := at
	for grown := true; grown; {
		grown = false
		for i, l := range s.ladders {
			larger := at
			if larger[i]++; !l.free && s.allowed(larger) {
				at, grown = larger, true
			}
		}
		if compareEstimates(s.rate(at), s.rate(best)) < 0 {
			best = at
		}
	}
	return best
}

// climb moves to a better neighbour until there is none. Trading one step for
// another is a move too, since the best tilings lie along a memory's limit.
func (s *search) climb(at point) {
	for previous := (point{-1}); at != previous && s.ctx.Err() == nil; {
		previous = at
		for up := -1; up < len(s.ladders); up++ {
			for down := -1; down < len(s.ladders); down++ {
				next := previous
				if up >= 0 {
					next[up]++
				}
				if down >= 0 {
					next[down]--
				}
				if s.allowed(next) && compareEstimates(s.rate(next), s.rate(at)) < 0 {
					at = next
				}
			}
		}
	}
	s.err = cmp.Or(s.err, s.ctx.Err())
}

// rateAll rates every point that fits, and agrees with at on the ladders before the given one.
func (s *search) rateAll(at point, ladder int) {
	if ladder == len(s.ladders) {
		if s.allowed(at) {
			s.rate(at)
		}
		return
	}
	for at[ladder] = range s.ladders[ladder].steps {
		s.rateAll(at, ladder+1)
	}
}

func (s *search) rate(at point) *plan {
	p := s.place(at)
	if p.estimate.Likely == 0 {
		s.estimate(p)
		// Two points may give one kernel, as when there is no loop to reorder.
		if !slices.ContainsFunc(s.rated, func(other *plan) bool { return other.estimate == p.estimate && s.sameTiles(other, p) }) {
			s.rated = append(s.rated, p)
		}
	}
	return p
}

func (s *search) sameTiles(a, b *plan) bool {
	for i, l := range s.ladders {
		if !l.free && a.steps[i] != b.steps[i] {
			return false
		}
	}
	return reflect.DeepEqual(a.kernel.Body, b.kernel.Body)
}
