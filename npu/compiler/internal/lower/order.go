package lower

import (
	"math"
	"slices"

	"npulab/npu/layout"
	"npulab/npu/tile"
)

// edge is a dependence in a loop's body: unit waiter may not run the statement numbered "to"
// until unit setter has finished the one numbered "from", distance iterations earlier.
type edge struct {
	from, to, distance int
	setter, waiter     int
	// storage is what it guards, or -1; fills says that the setter wrote it.
	storage int
	fills   bool
}

// order reasons about what waits imply in one body. A position counts statements from the start of the first iteration.
type order struct {
	size, units int
	stages      []int // by statement
}

func newOrder(body []tile.Stmt, units int) *order { return &order{len(body), units, stagesOf(body)} }

// stagesOf returns the stage of each statement of a body.
func stagesOf(body []tile.Stmt) []int {
	stages, stage := make([]int, len(body)), 0
	for i := range body {
		if body[i].Kind == tile.Behind {
			stage++
		}
		stages[i] = stage
	}
	return stages
}

// lane identifies one unit's statements in one stage of a software pipeline. Those run in text order.
func (o *order) lane(unit, statement int) int { return o.stages[statement]*o.units + unit }

func (o *order) span(e edge) int { return e.distance*o.size + e.to - e.from }

// reduce drops the edges that others imply. They must come shortest first, since only shorter ones can imply one.
func (o *order) reduce(edges []edge) (kept []edge) {
	if len(edges) == 0 {
		return nil
	}
	known := make([]int, (1+o.stages[o.size-1])*o.units)
	for _, e := range edges {
		if !o.implied(e, kept, known) {
			kept = append(kept, e)
		}
	}
	slices.SortStableFunc(kept, func(a, b edge) int { return a.from - b.from })
	return kept
}

// implied reports whether other edges already order e's two statements. It fills known with the first
// position in each lane that is sure to run after e's first statement has finished.
func (o *order) implied(e edge, edges []edge, known []int) bool {
	const never = math.MaxInt / 2
	for i := range known {
		known[i] = never
	}
	target, deadline := o.lane(e.waiter, e.to), e.distance*o.size+e.to
	for changed := true; changed && known[target] > deadline; {
		changed = false
		for _, step := range edges {
			lane := o.lane(step.setter, step.from)
			ready := o.within(known, lane)
			if step.setter == e.setter {
				// A set covers all that its own queue has done before.
				ready = min(ready, o.carry(o.lane(e.setter, e.from), e.from, lane))
			}
			if ready > deadline {
				continue
			}
			iteration := layout.CeilDiv(max(ready-step.from, 0), o.size)
			if arrival, to := (iteration+step.distance)*o.size+step.to, o.lane(step.waiter, step.to); arrival < known[to] {
				known[to], changed = arrival, true
			}
		}
		known[target] = o.within(known, target)
	}
	return known[target] <= deadline
}

// within returns a lane's entry of known, or an earlier position that follows from another lane of the same unit.
func (o *order) within(known []int, lane int) int {
	first := known[lane]
	for other := lane % o.units; other < len(known); other += o.units {
		first = min(first, o.carry(other, known[other], lane))
	}
	return first
}

// carry returns the first position of lane to that certainly runs after a position of lane from, of the same unit.
func (o *order) carry(from, position, to int) int {
	if to < from {
		return (position/o.size + (from-to)/o.units + 1) * o.size // an earlier stage is iterations ahead
	}
	return position
}
