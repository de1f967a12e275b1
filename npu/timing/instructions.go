package timing

import (
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// furtherStartups is what an operation costs a vector unit for needing more than one instruction.
func furtherStartups(u *machine.Unit, op *tile.Op, box [tile.MaxRank]int) Cycles {
	vector := u.Vector
	if vector.MaxElements == 0 {
		return 0
	}
	rows, instructions := box[0]*box[1], 0
	if op.Kind == tile.Reduce {
		instructions = rows * ceilDiv(box[2], vector.MaxElements)
	}
	for _, step := range op.Steps {
		if slices.Contains(vector.RowScalar, step.Op) {
			instructions += rows * ceilDiv(box[2], vector.MaxElements)
		} else if step.Op != "" {
			instructions += ceilDiv(rows*box[2], vector.MaxElements)
		}
	}
	return Cycles(max(instructions-1, 0)) * Cycles(u.Startup)
}
