package ref

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/table"
	"npulab/npu"
)

const (
	worstShown = 3
	decades    = 6 // of error that get a row each; smaller errors share the last
	barWidth   = 30
)

// spread says where a comparison's error lies and how it is distributed.
type spread struct {
	shape   npu.Shape
	worst   []fault // the largest first
	top     int     // errors are at most 10 to this power
	counts  [decades]int
	equal   int
	hottest []hotspot // for each axis longer than 1
}

type fault struct {
	index int
	pair
}

func (p pair) distance() float64 { return math.Abs(p.got - p.want) }

// hotspot is the index of an axis that has the largest share of the squared error.
type hotspot struct {
	axis, index int
	share       float64
}

// measureSpread needs the largest error to be positive and finite.
func measureSpread(got, want *npu.Tensor, maxAbs float64) *spread {
	s := &spread{shape: got.Shape(), top: int(math.Ceil(math.Log10(maxAbs)))}
	energy, index, total := make([][]float64, len(s.shape)), make([]int, len(s.shape)), 0.0
	for a, size := range s.shape {
		energy[a] = memory.Must[float64](size)
	}
	for i, p := range pairs(got, want) {
		if d := p.distance(); !p.finite() || d == 0 {
			s.equal++
		} else {
			s.record(fault{i, p})
			square := (d / maxAbs) * (d / maxAbs)
			total += square
			for a, at := range index {
				energy[a][at] += square
			}
		}
		for a := len(index) - 1; a >= 0; a-- {
			if index[a]++; index[a] < s.shape[a] {
				break
			}
			index[a] = 0
		}
	}
	for a, sums := range energy {
		if most := slices.Max(sums); len(sums) > 1 {
			s.hottest = append(s.hottest, hotspot{a, slices.Index(sums, most), most / total})
		}
	}
	return s
}

func (s *spread) record(f fault) {
	decade, place := 0, len(s.worst)
	for decade < decades-1 && f.distance() <= math.Pow10(s.top-decade-1) {
		decade++
	}
	s.counts[decade]++
	for place > 0 && f.distance() > s.worst[place-1].distance() {
		place--
	}
	if place < worstShown {
		s.worst = slices.Insert(s.worst[:min(len(s.worst), worstShown-1)], place, f)
	}
}

func (s *spread) tables() []table.Table {
	worst := table.New("Largest errors", "at", ">got", ">want", ">error")
	for _, f := range s.worst {
		worst.Add(fmt.Sprint(lists.Unravel(f.index, s.shape)), fmt.Sprintf("%.8g", f.got), fmt.Sprintf("%.8g", f.want), fmt.Sprintf("%.3g", f.got-f.want))
	}
	sizes := table.New("Errors by size", "up to", ">elements", "")
	row := func(label string, n int) {
		if n > 0 {
			sizes.Add(label, fmt.Sprint(n), strings.Repeat("█", (n*barWidth+s.shape.Len()-1)/s.shape.Len()))
		}
	}
	for decade, n := range s.counts {
		row(fmt.Sprintf("%.6g", math.Pow10(s.top-decade)), n)
	}
	row("equal", s.equal)
	if len(s.hottest) < 2 { // the largest errors have said it
		return []table.Table{worst, sizes}
	}
	axes := table.New("Squared error by axis", ">axis", ">worst index", ">its share", ">if even")
	for _, h := range s.hottest {
		axes.Add(fmt.Sprint(h.axis), fmt.Sprint(h.index), fmt.Sprintf("%.3g%%", 100*h.share), fmt.Sprintf("%.3g%%", 100/float64(s.shape[h.axis])))
	}
	return []table.Table{worst, sizes, axes}
}
