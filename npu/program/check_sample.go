package program

import (
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

// sample is the iterations of a grid of loops that are walked for races: so many, of which the last are listed.
type sample struct {
	count int
	last  []int
}

func (s sample) iteration(i int) int {
	if listed := i - (s.count - len(s.last)); listed >= 0 {
		return s.last[listed]
	}
	return i
}

func (w *races) shortened(iterations int) int {
	if w.period == 0 || iterations <= w.least {
		return iterations
	}
	return w.least + (iterations-w.least)%w.period
}

// sample takes the first iterations and the last. Where they are uneven, it adds two of each kind that the walk can
// tell apart, and enough others to end on the same slots.
func (w *races) sample(grid []*tile.Loop, body []tile.Stmt, depth int) sample {
	iterations := npu.Shape(lists.Map(grid, w.env.TripCount)).Len()
	short := w.shortened(iterations)
	if short == iterations || fillsBuffer(body, depth) {
		return sample{count: iterations}
	}
	var last []int
	if kinds := w.env.KindsOf(grid, body, depth); kinds != nil {
		kinds.Trips = w.shortened
		met := map[int]int{}
		for i := range iterations - 1 {
			kind := kinds.Of(i)
			if met[kind]++; i >= short-1 && (met[kind] <= 2 || len(last)%w.period != 0) {
				last = append(last, i)
			}
		}
	}
	return sample{short + len(last), append(last, iterations-1)}
}
