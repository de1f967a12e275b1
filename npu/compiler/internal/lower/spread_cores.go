package lower

import (
	"slices"

	"npulab/npu/tile"
)

// SpreadCores distributes the iterations of a kernel's outermost independent loops over the cores, as far as those loops are perfectly nested.
func SpreadCores(kernel *Kernel) error {
	k := kernel.Source
	last := len(k.Body) - 1
	if last < 0 || k.Body[last].Kind != tile.For || !k.Body[last].Loop.Independent || k.Body[last].Loop.Across != "" {
		return nil
	}
	core := CoreOf(kernel.Machine, k.Body)
	if core.Copies == 1 || !onlyPrepares(k.Body[:last], k.Body[last].Body) {
		return nil
	}
	prologue, s := k.Body[:last], &k.Body[last]
	for {
		s.Loop.Across = core.Name
		if len(s.Body) != 1 || s.Body[0].Kind != tile.For || !s.Body[0].Loop.Independent || s.Body[0].Loop.Varies() {
			break
		}
		s = &s.Body[0]
	}
	// Each core needs its own copy of what comes before the loops.
	s.Body, k.Body = slices.Concat(prologue, s.Body), k.Body[last:]
	return nil
}

// onlyPrepares reports whether statements just fill tiles that the body does not change, so that each iteration may repeat them.
func onlyPrepares(prologue, body []tile.Stmt) bool {
	return !slices.ContainsFunc(prologue, func(s tile.Stmt) bool {
		if s.Kind != tile.Do || s.Op.Out.Global {
			return true
		}
		for op := range tile.Ops(body) {
			if !op.Out.Global && op.Out.ID == s.Op.Out.ID {
				return true
			}
		}
		return false
	})
}
