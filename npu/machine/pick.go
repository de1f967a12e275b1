package machine

import (
	"fmt"

	"npulab/npu/tile"
)

// CheckPick reports why the unit cannot do a copy's gather, scatter or atomic update between two memories.
func (u *Unit) CheckPick(op *tile.Op, from, to *Memory) error {
	switch route := u.Route(from, to); {
	case route == nil:
		return fmt.Errorf("unit %q has no route from %s to %s", u.Name, from.Name, to.Name)
	case len(op.In) > 1 && route.IndexCycles == 0:
		return fmt.Errorf("unit %q cannot follow indices or a mask from %s to %s, since that route has no `index_cycles`; use npu.Gather or npu.Where outside the kernel", u.Name, from.Name, to.Name)
	case op.Pick.Combine != "" && !route.Atomic:
		return fmt.Errorf("unit %q cannot store atomically from %s to %s, since that route lacks `atomic: true`; store each program's part, and reduce them outside the kernel", u.Name, from.Name, to.Name)
	}
	return nil
}
