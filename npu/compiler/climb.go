package compiler

import (
	"cmp"
	"slices"
)

// allowed reports whether a point is on the ladders, and its tiles fit.
func (s *search) allowed(at point) bool {
	for i, l := range s.ladders {
		if at[i] < 0 || at[i] >= len(l.steps) {
			return false
		}
	}
	return s.rate(at).fits
}

// shrink returns the starting point, with its largest steps halved until the tiles fit or can get no smaller.
func (s *search) shrink() (at point) {
	for i, l := range s.ladders {
		at[i] = l.start
	}
	for !s.allowed(at) && s.err == nil {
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
			if larger[i]++; l.free || !s.allowed(larger) {
				continue
			}
			if at, grown = larger, true; compareEstimates(s.rate(at), s.rate(best)) < 0 {
				best = at
			}
		}
	}
	return best
}

// climb moves to the best neighbour until there is no better one. Trading one step
// for another is a move too, since the best tilings lie along a memory's limit.
func (s *search) climb(at point) point {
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
	return at
}

// reshape climbs again from other shapes of block, if each core gets only a few. Whole
// waves then make valleys between shapes that a climb cannot cross.
func (s *search) reshape(at point) {
	const fewWaves, restarts = 4, 3
	blocks := func(p point) int {
		return ceilDiv(s.ladders[0].size, s.ladders[0].steps[p[0]]) * ceilDiv(s.ladders[1].size, s.ladders[1].steps[p[1]])
	}
	cores := s.unit.Group.Copies
	if len(s.ladders) < 3 || blocks(at) > fewWaves*cores {
		return
	}
	var shapes []*candidate
	for at[0] = range s.ladders[0].steps {
		for at[1] = range s.ladders[1].steps {
			if n := blocks(at); n <= fewWaves*cores && 2*n > cores && s.allowed(at) {
				shapes = append(shapes, s.deepen(at))
			}
		}
	}
	slices.SortStableFunc(shapes, compareEstimates)
	for _, shape := range shapes[:min(len(shapes), restarts)] {
		s.climb(shape.at)
	}
}

// deepen goes up the third ladder for as long as that is better.
func (s *search) deepen(at point) *candidate {
	best := s.rate(at)
	for at[2]++; s.allowed(at) && compareEstimates(s.rate(at), best) < 0; at[2]++ {
		best = s.rate(at)
	}
	return best
}

// rateAll rates every point that agrees with at on the ladders before the given one.
func (s *search) rateAll(at point, ladder int) {
	if ladder == len(s.ladders) {
		s.rate(at)
		return
	}
	for at[ladder] = range s.ladders[ladder].steps {
		s.rateAll(at, ladder+1)
	}
}
