package sim

import (
	"fmt"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/tile"
)

// addKernelCosts says where the cycles of each user's kernel in an instruction come from.
func addKernelCosts(costs []string, instruction *tile.Op) []string {
	add := func(name string, rows []npu.Shape, per string) {
		if op := npu.LookupOp(name); op != nil && op.Kernel != nil && op.Kernel.Work != nil {
			work, _ := op.Kernel.Work(rows) // the checker has refused a kernel with no cost
			costs = addNew(costs, fmt.Sprintf("%s (%s), %v %s", op.Kernel.Name, op.Kernel.Form, work, per))
		}
	}
	if instruction.Kind == tile.Rows {
		add(instruction.Operator, instruction.Shapes[1:], "a row")
	}
	for _, step := range instruction.Steps {
		add(step.Op, nil, "an element")
	}
	return costs
}

// kernelTable has a row for each cost, however many operators share it.
func (p *Profile) kernelTable() table.Table {
	t := table.New("Custom kernels", "first in", "cost")
	seen := map[string]bool{}
	for _, op := range p.Ops {
		for _, cost := range op.KernelCosts {
			if !seen[cost] {
				seen[cost] = true
				t.Add(readable.Name(op.Name, nameLength), cost)
			}
		}
	}
	t.Shorten("kernels", "Each operator's KernelCosts")
	return t
}
