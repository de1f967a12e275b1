package compiler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// finalists is how many tilings of a search are timed in full.
const finalists = 6

// plan is a kernel with the sizes and the views to call it with.
type plan struct {
	kernel  *tile.Kernel
	sizes   []int
	layouts []layout.Layout

	routine *program.Routine // placed, but with no waits yet
	fits    bool
	doubled bool // every buffer that is filled more than once has two slots
	work    timing.Work
	cycles  timing.Cycles
}

func (p *plan) call() *tile.Call {
	call := &tile.Call{Sizes: p.sizes, Args: make([]tile.Arg, len(p.layouts))}
	for i, l := range p.layouts {
		call.Args[i].Layout = l
	}
	return call
}

// space is the tilings of one problem on one unit.
type space struct {
	ladders []ladder
	build   func(steps []int) *plan
}

// point is a rung on each ladder of a space.
type point [5]int

func describe(operands []operand) string {
	var b strings.Builder
	for _, o := range operands {
		fmt.Fprint(&b, o.name, o.dtype, o.Layout)
	}
	return b.String()
}

// memoized returns the best plan of the spaces. Like layers are searched once.
func (t *tiler) memoized(problem string, spaces ...space) (*plan, error) {
	if p := t.plans[problem]; p != nil {
		return p, nil
	}
	var best *plan
	for _, space := range spaces {
		if slices.ContainsFunc(space.ladders, func(l ladder) bool { return len(l.steps) == 0 }) {
			continue
		}
		s := &search{compilation: t.compilation, space: space, tried: map[point]*plan{}}
		p := s.run()
		if s.err != nil {
			return nil, s.err
		}
		if best == nil || p.fits && !best.fits || p.fits == best.fits && p.cycles < best.cycles {
			best = p
		}
	}
	if best == nil {
		return nil, errors.New("its groups of weights are longer than the max_stream of every matrix unit; quantize with smaller groups")
	}
	t.plans[problem] = best
	return best, nil
}

// search climbs towards the least estimated time, then times the best few tilings that it met.
type search struct {
	*compilation
	space
	tried map[point]*plan
	// single allows tilings that are not double-buffered, when nothing else fits.
	single bool
	rated  []*plan
	err    error
}

func (s *search) run() *plan {
	at := s.shrink()
	if s.err != nil {
		return nil
	}
	if s.place(at).fits {
		s.climb(s.grow(at))
	} else {
		s.rated = []*plan{s.place(at)}
	}
	slices.SortStableFunc(s.rated, compareEstimates)
	var best *plan
	for _, p := range s.rated[:min(len(s.rated), finalists)] {
		if s.err != nil || best != nil && p.work.Bound >= best.cycles {
			continue
		}
		p.cycles, s.err = s.timer.Call(s.ctx, synchronized(p.routine), p.call())
		if best == nil || p.cycles < best.cycles {
			best = p
		}
	}
	return best
}

func compareEstimates(a, b *plan) int {
	return cmp.Or(cmp.Compare(a.work.Estimate, b.work.Estimate), cmp.Compare(a.work.GlobalBytes, b.work.GlobalBytes))
}

// place builds and places the tiling at a point.
func (s *search) place(at point) *plan {
	if p := s.tried[at]; p != nil {
		return p
	}
	steps := make([]int, len(s.ladders))
	for i, l := range s.ladders {
		steps[i] = l.steps[at[i]]
	}
	p := s.build(steps)
	s.tried[at] = p
	var err error
	if p.routine, err = route(s.machine, p.kernel); err != nil {
		s.err = err
		return p
	}
	p.fits, p.doubled = planBuffers(s.machine, p.routine)
	return p
}

// allowed reports whether a point is on the ladders, and its tiles fit.
func (s *search) allowed(at point) bool {
	for i, l := range s.ladders {
		if at[i] < 0 || at[i] >= len(l.steps) {
			return false
		}
	}
	p := s.place(at)
	return p.fits && (p.doubled || s.single)
}

// shrink returns the starting point, with its largest steps halved until the tiles fit or can get no smaller.
func (s *search) shrink() (at point) {
	for i, l := range s.ladders {
		at[i] = l.start
	}
	for s.err == nil && !s.place(at).fits {
		largest := -1
		for i, l := range s.ladders {
			if at[i] > 0 && (largest < 0 || l.steps[at[i]] > s.ladders[largest].steps[at[largest]]) {
				largest = i
			}
		}
		if largest < 0 {
			break
		}
		at[largest]--
	}
	s.single = !s.place(at).doubled
	return at
}

// grow doubles each step in turn for as long as the tiles fit.
func (s *search) grow(at point) point {
	for grown := true; grown; {
		grown = false
		for i, l := range s.ladders {
			larger := at
			if larger[i]++; !l.free && s.allowed(larger) {
				at, grown = larger, true
			}
		}
	}
	return at
}

// climb moves to the best neighbour until there is no better one. Trading one
// step for another is a move too, since the best tilings lie along a memory's limit.
func (s *search) climb(at point) {
	for previous := (point{-1}); at != previous && s.ctx.Err() == nil; {
		previous = at
		consider := func(next point) {
			if s.allowed(next) && compareEstimates(s.rate(next), s.rate(at)) < 0 {
				at = next
			}
		}
		consider(at)
		for up := -1; up < len(s.ladders); up++ {
			for down := -1; down < len(s.ladders); down++ {
				next := previous
				if up >= 0 {
					next[up]++
				}
				if down >= 0 {
					next[down]--
				}
				consider(next)
			}
		}
	}
	s.err = cmp.Or(s.err, s.ctx.Err())
}

func (s *search) rate(at point) *plan {
	p := s.place(at)
	if p.work.MACs == nil {
		p.work = s.timer.Work(p.routine, p.call())
		s.rated = append(s.rated, p)
	}
	return p
}
