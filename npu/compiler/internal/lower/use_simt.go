package lower

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// UseSIMT gives the host's gathers to a vector unit that has threads.
func UseSIMT(m *machine.Machine, module *tile.Module) error {
	unit := slices.IndexFunc(m.Units, func(u *machine.Unit) bool { return u.Vector != nil && u.Vector.SIMT != nil })
	if unit < 0 {
		return nil
	}
	moved := map[int]bool{}
	for id, k := range module.Kernels {
		for op := range tile.Ops(k.Body) {
			if op.Kind == tile.Apply && !k.Manual && npu.LookupOp(op.Operator).Sparse {
				op.Unit, moved[id] = m.Units[unit].Name, true
			}
		}
	}
	for i, call := range module.Calls {
		if moved[call.Callee] {
			module.Calls[i].Lacking = nil
		}
	}
	return nil
}
