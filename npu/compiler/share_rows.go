package compiler

import "npulab/npu/tile"

// shareRows splits a routine over the group of vector units inside its core, if each can take its share of every tile's rows.
func (c *compilation) shareRows(r *placed) {
	m := c.machine
	core := coreOf(m, r.Body)
	for op := range r.Ops() {
		group := m.Unit(op.Unit).Group
		if op.Kind == tile.Copy || op.Kind == tile.MatMul || group.Parent != core || group.Copies == core.Copies || r.Body[0].Kind == tile.For && r.Body[0].Loop.Across == group.Name {
			continue
		}
		for id, whole := range tile.WholeRows(r.Body, len(r.Buffers)) {
			if !whole && group.Contains(m.Memory(r.Buffers[id].Memory).Group) {
				return
			}
		}
		if group.Contains(demand(m, op, 0).Group) {
			r.Split = group.Name
		}
		return
	}
}
