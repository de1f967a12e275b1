// Package search chooses among the ways to tile a kernel, and where activations stay.
// It lowers each candidate by the passes that the compilation will run, and asks the timer.
package search

import (
	"cmp"
	"context"
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/layout"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

const (
	// finalists is how many tilings of a search may be timed in full.
	finalists = 12
	// Timing is slow, so a finalist is skipped unless an optimistic guess at its time, half way between
	// its estimate and its lower bound, beats the best so far by one part in closeEnough (2%).
	closeEnough = 50
)

// Searcher is what all the searches of a compilation share.
type Searcher struct {
	Context  context.Context
	Timer    *timing.Timer
	Lowering *lower.Pipeline
	Pins     []*Pin
	// Exhaustive times every tiling, for tests of the search.
	Exhaustive bool
}

// point has, for each choice of a space, the index of one of its values.
type point [6]int

// search climbs towards the least estimated time. The best few tilings that it meets are then timed.
type search struct {
	*Searcher
	*Space
	problem   *problem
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
	built    *Plan
}

func (s *Searcher) newSearch(p *problem, space *Space) *search {
	return &search{Searcher: s, problem: p, Space: space, tried: map[point]*candidate{}, templates: map[structure]*template{}}
}

// Start returns the plan that a problem starts from: the smallest tiles that fill the likeliest unit.
func (s *Searcher) Start(spaces []Space) (*Plan, error) {
	var best *candidate
	p := &problem{spaces: spaces}
	for i := range spaces {
		started := s.newSearch(p, &spaces[i])
		start := started.rate(started.shrink())
		if p.started = append(p.started, started); started.err != nil {
			return nil, started.err
		}
		if best == nil || compareEstimates(start, best) < 0 {
			best = start
		}
	}
	return best.plan()
}

// Improve returns the fastest plan that it finds for the same work as start, under a pin, which may be nil.
func (s *Searcher) Improve(start *Plan, pinned *Pin) (*Plan, error) {
	return s.solve(start.search.problem, pinned)
}

// Best is Improve for work that has no plan yet.
func (s *Searcher) Best(spaces []Space, pinned *Pin) (*Plan, error) {
	return s.solve(&problem{spaces: spaces}, pinned)
}

func (s *Searcher) solve(p *problem, pinned *Pin) (*Plan, error) {
	if best := p.solved[pinned.String()]; best != nil {
		return best, nil
	}
	spaces, err := pinned.narrow(p.spaces)
	if err != nil {
		return nil, err
	}
	var rated []*candidate
	for i := range spaces {
		one := s.newSearch(p, &spaces[i])
		if pinned == nil && p.started != nil {
			one.templates = p.started[i].templates
		}
		if one.explore(); one.err != nil {
			return nil, one.err
		}
		rated = append(rated, one.rated...)
	}
	chosen, err := s.timeFinalists(rated)
	if err == nil && chosen != rated[0] {
		// The fastest was not the one with the best estimate, so its neighbours may be untried.
		one, known := chosen.search, len(chosen.search.rated)
		one.climb(chosen.at)
		rated = append(rated, one.rated[known:]...)
		chosen, err = s.timeFinalists(rated)
	}
	if err != nil {
		return nil, err
	}
	best, err := chosen.plan()
	if err != nil {
		return nil, err
	}
	if !best.fits && pinned != nil {
		return nil, pinned.Refuse("%s", best.lowered.Shortage())
	}
	if p.solved == nil {
		p.solved = map[string]*Plan{}
	}
	best.rivals, p.solved[pinned.String()] = rated, best
	return best, nil
}

func (s *search) explore() {
	switch at := s.shrink(); {
	case s.err != nil:
	case !s.rate(at).fits:
		s.rated = []*candidate{s.rate(at)}
	case s.Exhaustive:
		s.rateAll(point{}, 0)
	default:
		if at = s.climb(s.grow(at)); s.Unit != nil && s.Unit.Group.Copies > 1 {
			s.restart(at)
		}
	}
}

// timeFinalists sorts candidates by their estimates, and times those that could win.
func (s *Searcher) timeFinalists(rated []*candidate) (*candidate, error) {
	slices.SortStableFunc(rated, compareEstimates)
	best, timed := rated[0], 0
	for _, rival := range rated[1:] {
		if !rival.fits || rival.cycles == 0 && timed >= finalists && !s.Exhaustive {
			continue
		}
		toBeat, err := best.time()
		if err != nil {
			return nil, err
		}
		hope := rival.estimate.Bound
		if !s.Exhaustive {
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
func (c *candidate) plan() (_ *Plan, err error) {
	if c.built == nil {
		p := c.search.Build(c.steps, c.search.dataflow)
		if p.lowered, err = c.search.Lowering.Lower(p.Kernel); err != nil {
			return nil, err
		}
		p.candidate, c.built, c.fits = c, p, p.lowered.Fits
	}
	return c.built, nil
}

func (c *candidate) time() (timing.Cycles, error) {
	if c.cycles > 0 {
		return c.cycles, nil
	}
	p, err := c.plan()
	if err == nil {
		c.cycles, err = c.search.time(c.search.Lowering, p.lowered, p.call())
	}
	return c.cycles, err
}

// time simulates one call of a lowered kernel.
func (s *Searcher) time(lowering *lower.Pipeline, k *lower.Kernel, call *tile.Call) (timing.Cycles, error) {
	routine, err := lowering.WithWaits(k)
	if err != nil {
		return 0, err
	}
	return s.Timer.Call(s.Context, routine, call)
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
	c := &candidate{search: s, at: at, steps: make([]int, len(s.Choices))}
	for i, choice := range s.Choices {
		c.steps[i] = choice.Values[at[i]]
	}
	s.tried[at] = c
	p, err := s.sized(c)
	if s.err = cmp.Or(s.err, err); !c.fits {
		return c
	}
	c.estimate = s.Timer.Estimate(p.lowered.Routine, p.call())
	// Two points may give one kernel, as when there is no loop to reorder.
	if s.Exhaustive || !slices.ContainsFunc(s.rated, func(other *candidate) bool { return other.estimate == c.estimate && s.sameTiles(other, c) }) {
		s.rated = append(s.rated, c)
	}
	return c
}

// sized lowers a candidate, and records whether it fits. The plan may be a template, which the next call changes.
func (s *search) sized(c *candidate) (*Plan, error) {
	var packed *layout.Layout
	if s.Packing != nil {
		packed = s.Packing(c.steps)
	}
	key := s.structureOf(c.steps)
	if t := s.templates[key]; t != nil {
		t.resize(c.steps, packed)
		err := s.Lowering.Run(lower.Buffers, t.lowered)
		c.fits = t.lowered.Fits
		return t.Plan, err
	}
	p, err := c.plan()
	if err != nil || slices.ContainsFunc(s.Lowering.Passes, func(pass lower.Pass) bool { return pass.Foreign }) {
		return p, err
	}
	if s.templates[key] = newTemplate(p, s.Choices); s.templates[key] != nil {
		c.built = nil
	}
	return p, nil
}

func (s *search) sameTiles(a, b *candidate) bool {
	for i, choice := range s.Choices {
		if !choice.Free && a.steps[i] != b.steps[i] {
			return false
		}
	}
	return true
}
