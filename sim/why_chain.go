package sim

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/lists"
)

// ChainReasons joins those of programs that run one after another, each on a chip of its own, as the stages of a pipeline do.
// A unit stands for that of whichever chip is at work. A line's name starts with its stage.
func ChainReasons(stages []*Reasons) *Reasons {
	if len(stages) == 0 || slices.Contains(stages, nil) {
		return nil
	}
	if len(stages) == 1 {
		return stages[0]
	}
	r := &Reasons{FormatVersion: reasonsVersion, Model: stages[0].Model, Device: stages[0].Device, Lines: []LineCycles{}}
	critical, spent := map[Share]int64{}, map[Share]int64{}
	var units []string
	for i, stage := range stages {
		r.TotalCycles += stage.TotalCycles
		for _, s := range stage.CriticalPath {
			critical[Share{s.Unit, s.Cause, s.On, s.Token, 0}] += s.Cycles
		}
		for _, s := range stage.Units {
			if units = append(units, s.Unit); s.Cause != "idle" {
				spent[Share{s.Unit, s.Cause, s.On, s.Token, 0}] += s.Cycles
			}
		}
		for _, line := range stage.Lines {
			line.Line = fmt.Sprintf("stage %d %s", i+1, line.Line)
			r.Lines = append(r.Lines, line)
		}
	}
	r.CriticalPath, r.Units = largestFirst(critical), unitShares(lists.Distinct(units), spent, r.TotalCycles)
	slices.SortStableFunc(r.Lines, func(a, b LineCycles) int { return cmp.Compare(b.Critical, a.Critical) })
	return r
}
