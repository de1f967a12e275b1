package sweep

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// goals are a point's latency, area and power. Less is better.
func (p *Point) goals() [3]float64 {
	area, power := math.Inf(1), cmp.Or(p.PowerW, math.Inf(1))
	if p.AreaMM2 != nil {
		area = *p.AreaMM2
	}
	return [3]float64{p.LatencyMS, area, power}
}

// markFront sets Pareto. In order of their goals, points can be beaten only by
// earlier ones, and of those only a staircase in area and power matters.
func markFront(points []Point) {
	type ranked struct {
		goals [3]float64
		point *Point
	}
	var order []ranked
	for i := range points {
		p := &points[i]
		if p.Pareto = false; p.Fits && p.Cost != nil {
			order = append(order, ranked{p.goals(), p})
		}
	}
	slices.SortFunc(order, func(a, b ranked) int { return slices.Compare(a.goals[:], b.goals[:]) })

	type step struct{ area, power float64 }
	var stairs []step // area rises and power falls
	for i, r := range order {
		if i > 0 && r.goals == order[i-1].goals {
			r.point.Pareto = order[i-1].point.Pareto
			continue
		}
		here := step{r.goals[1], r.goals[2]}
		larger := sort.Search(len(stairs), func(s int) bool { return stairs[s].area > here.area })
		if larger > 0 && stairs[larger-1].power <= here.power {
			continue
		}
		r.point.Pareto = true
		first := sort.Search(larger, func(s int) bool { return stairs[s].area >= here.area })
		end := sort.Search(len(stairs), func(s int) bool { return stairs[s].power < here.power })
		stairs = slices.Replace(stairs, first, end, here)
	}
}
