package timing

import (
	"npulab/npu"
	"npulab/npu/tile"
)

// rowsCost spreads the work of a user's kernel on whole rows evenly over the unit's lanes.
func (s *site) rowsCost(c *cost, op *tile.Op) {
	rows := float64(s.extent(c, &op.Out)[1])
	cycles, operations, _ := c.unit.KernelCost(npu.LookupOp(op.Operator).Kernel, op.Shapes[1:])
	c.ops = int(ceilCycles(rows * operations))
	if vector := c.unit.Vector; vector != nil {
		c.compute = ceilCycles(rows * cycles / float64(s.lanes(vector, op)))
	} else {
		c.compute = ceilCycles(rows * cycles / c.unit.Host.OpsPerCycle)
	}
}

// elementCost returns the cycles of a lane, and the operations, that an operator spends on an element.
func (c *cost) elementCost(op *npu.Op) (cycles, operations float64) {
	if op.Kernel != nil && op.Kind == npu.KindElementwise {
		cycles, operations, _ = c.unit.KernelCost(op.Kernel, nil)
		return cycles, operations
	}
	cycles, _ = c.unit.Costs().Of(op)
	return cycles, 1
}
