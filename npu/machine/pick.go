package machine

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/tile"
)

// CheckPick reports why the unit cannot do a copy's gather, scatter or atomic update of a tensor's type between two memories.
func (u *Unit) CheckPick(op *tile.Op, dtype npu.DType, from, to *Memory) error {
	switch route := u.Route(from, to); {
	case route == nil:
		return fmt.Errorf("unit %q has no route from %s to %s", u.Name, from.Name, to.Name)
	case len(op.In) > 1 && route.IndexCycles == 0:
		return fmt.Errorf("unit %q cannot follow indices or a mask from %s to %s, since that route has no `index_cycles`; use npu.Gather or npu.Where outside the kernel", u.Name, from.Name, to.Name)
	case op.Pick.Combine != "" && len(route.Atomic) == 0:
		return fmt.Errorf("unit %q cannot store atomically from %s to %s, since that route has no `atomic` types; store each program's part, and reduce them outside the kernel", u.Name, from.Name, to.Name)
	case op.Pick.Combine != "" && !slices.Contains(route.Atomic, dtype):
		return fmt.Errorf("unit %q cannot store %v atomically from %s to %s; give the tensor one of that route's `atomic` types, %v", u.Name, dtype, from.Name, to.Name, route.Atomic)
	}
	return nil
}
