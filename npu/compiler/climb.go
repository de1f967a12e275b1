package compiler

import "cmp"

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
