package compiler

import (
	"slices"

	"npulab/npu/machine"
)

// ladder is the values that one choice of a search may take, in rising order.
type ladder struct {
	// name is that of the kernel's size, or of another choice.
	name  string
	steps []int
	// start is where the search begins: the smallest step that wastes no hardware.
	start int
	// free marks a choice that is no tile size, and needs no memory.
	free bool

	// A pin may choose any step up to size and limit that is size or a multiple. They are zero where they do not apply.
	size, limit, multiple int
}

// orderChoice names the ladder of a product's loop order.
const orderChoice = "order"

func (l *ladder) isAxis() bool { return l.name != "" && l.name != orderChoice }

func only(name string, step int) ladder { return ladder{name: name, steps: []int{step}} }

// dealtLadder is the number of loops to deal across a group. Dealing fewer lets a core keep an operand over the next.
func dealtLadder(spread bool, core *machine.Group) ladder {
	if dealtLoops(spread, core, 1) == 0 {
		return only("", 0)
	}
	return ladder{steps: []int{1, allLoops}, start: 1, free: true}
}

// newLadder cuts size into steps that are multiples of granule and about double
// each time. Each is as small as its number of tiles allows, so that the last tile is not a sliver.
// With finer, it also has steps below the granule, for memories too small for one.
func newLadder(name string, size, granule int, finer bool) ladder {
	l := ladder{name: name, size: size}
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
	l.start, l.limit = min(l.start, len(l.steps)-1), limit
	return l
}
