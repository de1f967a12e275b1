package sim

import (
	"slices"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
)

// Overflow says that sums of a layer left the range of a matrix unit's accumulator.
type Overflow struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Count is the number of additions that wrapped or saturated.
	Count int64 `json:"count"`
}

func addOverflows(layers []Overflow, source npu.Source, count int64) []Overflow {
	if count == 0 {
		return layers
	}
	i := slices.IndexFunc(layers, func(o Overflow) bool { return o.Name == source.Name })
	if i < 0 {
		return append(layers, Overflow{source.Name, source.Type, count})
	}
	layers[i].Count += count
	return layers
}

func overflowTable(layers []Overflow) table.Table {
	t := table.New("Accumulator overflows", "layer", "type", ">additions")
	for _, o := range layers {
		t.Add(o.Name, o.Type, readable.Count(o.Count))
	}
	t.Shorten("layers", "Result.Overflows")
	return t
}

// takeOverflows returns the workers' count since it was last taken.
func (r *runner) takeOverflows() (count int64) {
	for i := range r.workers {
		count += r.workers[i].ruled.overflows
		r.workers[i].ruled.overflows = 0
	}
	return count
}
