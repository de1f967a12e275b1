package compiler

import (
	"cmp"
	"slices"

	"npulab/npu/layout"
	"npulab/npu/timing"
)

const (
	// finalists is how many tilings of a search may be timed in full.
	finalists = 12
	// A tiling is timed only if, half way from its estimate to its bound, it would win by one part in closeEnough.
	closeEnough = 50
)

// point is a rung on each ladder of a space.
type point [6]int

// search climbs towards the least estimated time. The best few tilings that it meets are then timed.
type search struct {
	*compilation
	problem *problem
	*space
	tried     map[point]*candidate
	templates map[structure]*template
	rated     []*candidate
	err       error
}

// candidate is one tiling.
type candidate struct {
	search   *search
	at       point
	steps    []int
	fits     bool
	estimate timing.Estimate // zero if it does not fit
	cycles   timing.Cycles   // zero until it is timed
	built    *plan
}

func (c *compilation) newSearch(p *problem, s *space) *search {
	return &search{compilation: c, problem: p, space: s, tried: map[point]*candidate{}, templates: map[structure]*template{}}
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
	var rated []*candidate
	for i := range spaces {
		s := c.newSearch(p, &spaces[i])
		if pinned == nil && p.started != nil {
			s.templates = p.started[i].templates
		}
		if s.explore(); s.err != nil {
			return nil, s.err
		}
		rated = append(rated, s.rated...)
	}
	chosen, err := c.settle(rated)
	if err == nil && chosen != rated[0] {
		// The estimates misled, so the winner's neighbours may not have been met.
		s, known := chosen.search, len(chosen.search.rated)
		s.climb(chosen.at)
		rated = append(rated, s.rated[known:]...)
		chosen, err = c.settle(rated)
	}
	if err != nil {
		return nil, err
	}
	best, err := chosen.plan()
	if err != nil {
		return nil, err
	}
	if !best.fits && pinned != nil {
		return nil, pinned.refuse("%s", best.routine.shortage(c.machine))
	}
	if p.solved == nil {
		p.solved = map[string]*plan{}
	}
	best.rivals, p.solved[pinned.String()] = rated, best
	return best, nil
}

func (s *search) explore() {
	switch at := s.shrink(); {
	case s.err != nil:
	case !s.rate(at).fits:
		s.rated = []*candidate{s.rate(at)}
	case s.exhaustive:
		s.rateAll(point{}, 0)
	default:
		if at = s.climb(s.grow(at)); s.unit != nil && s.unit.Group.Copies > 1 {
			s.reshape(at)
		}
	}
}

// settle sorts candidates by their estimates, and times those that could win.
func (c *compilation) settle(rated []*candidate) (*candidate, error) {
	slices.SortStableFunc(rated, compareEstimates)
	best, timed := rated[0], 0
	for _, rival := range rated[1:] {
		if !rival.fits || rival.cycles == 0 && timed >= finalists && !c.exhaustive {
			continue
		}
		toBeat, err := best.time()
		if err != nil {
			return nil, err
		}
		hope := rival.estimate.Bound
		if !c.exhaustive {
			hope += (rival.estimate.Likely-hope)/2 + toBeat/closeEnough
		}
		if hope >= toBeat && rival.cycles == 0 {
			continue
		}
		cycles, err := rival.time()
		if err != nil {
			return nil, err
		}
		if timed++; cycles < toBeat {
			best = rival
		}
	}
	return best, nil
}

// plan builds the candidate's kernel, and places it as the later passes will.
func (c *candidate) plan() (_ *plan, err error) {
	if c.built == nil {
		p := c.search.build(c.steps, c.search.dataflow)
		if p.routine, c.fits, err = c.search.lower(p.kernel); err != nil {
			return nil, err
		}
		p.problem, p.candidate, c.built = c.search.problem, c, p
	}
	return c.built, nil
}

func (c *candidate) time() (timing.Cycles, error) {
	if c.cycles > 0 {
		return c.cycles, nil
	}
	p, err := c.plan()
	if err == nil {
		c.cycles, err = c.search.timer.Call(c.search.ctx, c.search.withWaits(p.routine), p.call())
	}
	return c.cycles, err
}

func compareEstimates(a, b *candidate) int {
	switch {
	case a.fits && !b.fits:
		return -1
	case b.fits && !a.fits:
		return 1
	}
	return cmp.Or(cmp.Compare(a.estimate.Likely, b.estimate.Likely), cmp.Compare(a.estimate.Busy, b.estimate.Busy))
}

// rate returns the tiling at a point, with its estimate if it fits.
func (s *search) rate(at point) *candidate {
	if c := s.tried[at]; c != nil {
		return c
	}
	c := &candidate{search: s, at: at, steps: make([]int, len(s.ladders))}
	for i, l := range s.ladders {
		c.steps[i] = l.steps[at[i]]
	}
	s.tried[at] = c
	p, err := s.sized(c)
	if s.err = cmp.Or(s.err, err); !c.fits {
		return c
	}
	c.estimate = s.timer.Estimate(p.routine.Routine, p.call())
	// Two points may give one kernel, as when there is no loop to reorder.
	if s.exhaustive || !slices.ContainsFunc(s.rated, func(other *candidate) bool { return other.estimate == c.estimate && s.sameTiles(other, c) }) {
		s.rated = append(s.rated, c)
	}
	return c
}

// sized returns a plan that has the candidate's sizes until the next is asked for, and sets whether they fit.
func (s *search) sized(c *candidate) (*plan, error) {
	var packed *layout.Layout
	if s.packing != nil {
		packed = s.packing(c.steps)
	}
	key := s.structureOf(c.steps, packed)
	if t := s.templates[key]; t != nil {
		c.fits = t.resize(s.compilation, c.steps, packed)
		return t.plan, nil
	}
	p, err := c.plan()
	if err != nil {
		return nil, err
	}
	if s.templates[key] = newTemplate(p, s.ladders); s.templates[key] != nil {
		c.built = nil
	}
	return p, nil
}

func (s *search) sameTiles(a, b *candidate) bool {
	for i, l := range s.ladders {
		if !l.free && a.steps[i] != b.steps[i] {
			return false
		}
	}
	return true
}
