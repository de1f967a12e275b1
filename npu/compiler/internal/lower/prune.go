package lower

import "npulab/npu/tile"

// DropUnusedTensors removes those that no call or port names, so that they take no memory.
func DropUnusedTensors(m *tile.Module) {
	var uses []*int
	for _, ports := range [][]tile.Port{m.Inputs, m.Outputs} {
		for i := range ports {
			uses = append(uses, &ports[i].Tensor)
		}
	}
	for _, call := range m.Calls {
		for i := range call.Args {
			uses = append(uses, &call.Args[i].Tensor)
		}
	}
	// Calls that a user has copied share their Args, so each is read before any is changed.
	old, used := make([]int, len(uses)), make([]bool, len(m.Tensors))
	for i, id := range uses {
		old[i], used[*id] = *id, true
	}
	var kept []tile.Tensor
	place := make([]int, len(m.Tensors))
	for id, t := range m.Tensors {
		if place[id] = len(kept); used[id] {
			kept = append(kept, t)
		}
	}
	for i, id := range uses {
		*id = place[old[i]]
	}
	m.Tensors = kept
}
