package compiler

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// useSIMT gives the host's gathers to a vector unit that has threads.
func useSIMT(c *compilation) error {
	unit := slices.IndexFunc(c.machine.Units, func(u *machine.Unit) bool { return u.Vector != nil && u.Vector.SIMT != nil })
	if unit < 0 {
		return nil
	}
	moved := map[int]bool{}
	for id, k := range c.Tiles.Kernels {
		for op := range tile.Ops(k.Body) {
			if op.Kind == tile.Apply && !k.Manual && npu.LookupOp(op.Operator).Sparse {
				op.Unit, moved[id] = c.machine.Units[unit].Name, true
			}
		}
	}
	for i, call := range c.Tiles.Calls {
		if moved[call.Callee] {
			c.Tiles.Calls[i].Lacking = nil
		}
	}
	return nil
}
