package lower

import "npulab/npu/tile"

// ShareRows splits a routine over the group of vector units inside its core, if each can take its share of every tile's rows.
func ShareRows(k *Kernel) error {
	m := k.Machine
	core := CoreOf(m, k.Body)
	if !k.RowsApart(k.Body) {
		return nil
	}
	for op := range k.Ops() {
		group := m.Unit(op.Unit).Group
		if op.Kind == tile.Copy || op.Kind == tile.MatMul || group.Parent != core || group.Copies == core.Copies || k.Body[0].Kind == tile.For && k.Body[0].Loop.Across == group.Name {
			continue
		}
		for id, whole := range tile.WholeRows(k.Body, len(k.Buffers)) {
			if !whole && group.Contains(m.Memory(k.Buffers[id].Memory).Group) {
				return nil
			}
		}
		if group.Contains(demand(m, op, 0).Group) {
			k.Split = group.Name
		}
		break
	}
	return nil
}
