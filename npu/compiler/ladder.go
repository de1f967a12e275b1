package compiler

import "slices"

// ladder is the values that one choice of a search may take, in rising order.
type ladder struct {
	steps []int
	// start is where the search begins: the smallest step that wastes no hardware.
	start int
	// free marks a choice that is no tile size, and needs no memory.
	free bool
}

func only(step int) ladder { return ladder{steps: []int{step}} }

// newLadder cuts size into steps that are multiples of granule and about double
// each time. Each is as small as its number of tiles allows, so that the last tile is not a sliver.
// With finer, it also has steps below the granule, for memories too small for one.
func newLadder(size, granule int, finer bool) ladder {
	var l ladder
	for step := min(granule, size) / 2; finer && step > 0; step /= 2 {
		l.steps = slices.Insert(l.steps, 0, step)
	}
	l.start = len(l.steps)
	for step := granule; step < size; step *= 2 {
		even := ceilDiv(size, ceilDiv(size, step))
		l.steps = append(l.steps, ceilDiv(even, granule)*granule)
	}
	l.steps = slices.Compact(append(l.steps, size))
	return l
}

// upTo drops the steps above limit.
func (l ladder) upTo(limit int) ladder {
	l.steps = slices.DeleteFunc(l.steps, func(step int) bool { return step > limit })
	l.start = min(l.start, len(l.steps)-1)
	return l
}
