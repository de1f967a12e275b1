package lower

import (
	"npulab/npu/tile"
)

// access is a read or a write by an operation. Storage numbers the buffers, and then the parameters.
type access struct {
	storage int
	writes  bool
	op      *tile.Op
}

func (a access) conflicts(b access) bool { return a.storage == b.storage && (a.writes || b.writes) }

// accessesOf lists those of each statement, with all that a loop holds.
func accessesOf(k *Kernel, body []tile.Stmt) [][]access {
	all := make([][]access, len(body))
	for i := range body {
		for op := range tile.Ops(body[i : i+1]) {
			for ref := range op.Refs() {
				a := access{ref.ID, ref == &op.Out, op}
				if ref.Global {
					a.storage = len(k.Buffers) + k.Storage(ref.ID)
				}
				if all[i] = append(all[i], a); a.writes && op.Accumulates() {
					all[i] = append(all[i], access{a.storage, false, op})
				}
			}
		}
	}
	return all
}
