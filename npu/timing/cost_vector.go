package timing

import (
	"math/bits"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

func (s *site) vectorCost(c *cost, op *tile.Op) {
	box := s.extent(c, &op.Out)
	elements, perElement := box[0]*box[1]*box[2], 0.0
	if operator := npu.LookupOp(op.Operator); operator != nil && operator.Sparse {
		c.accesses[1] = c.accesses[0]
	} else if operator != nil && operator.Steps != nil {
		elements = operator.Steps(op.Shapes, op.OperatorAttrs())
	} else if operator != nil {
		box = s.extent(c, &op.In[0])
		elements = max(elements, box[0]*box[1]*box[2])
	}
	spend := func(cycles, operations float64) {
		if vector := c.unit.Vector; vector != nil && vector.Pipelined {
			perElement = max(perElement, cycles)
		} else {
			perElement += cycles
		}
		c.ops += int(ceilCycles(operations * float64(elements)))
	}
	charge := func(name string) {
		if name != "" {
			spend(c.elementCost(npu.LookupOp(name)))
		}
	}
	charge(op.Operator)
	byScalar, cheaper := c.unit.Costs()[devices.ByScalar]
	for _, step := range op.Steps {
		if cheaper && takesScalar(op, &step) {
			spend(byScalar, 1)
		} else if charge(step.Op); step.Position != nil {
			charge("Add")
		}
	}
	switch vector := c.unit.Vector; {
	case vector == nil:
		c.compute = ceilCycles(float64(elements) * perElement / c.unit.Host.OpsPerCycle)
	case op.Kind == tile.Apply:
		s.gatherCost(c, op)
	default:
		perElement = max(perElement, s.fullOperands(c, elements, op)*vector.AccessCycles)
		if perElement == 0 {
			perElement, _ = vector.Cycles.Of(npu.LookupOp("Cast")) // a fill still has to be written
		}
		c.compute = ceilCycles(float64(layout.CeilDiv(elements, s.lanes(vector, op)))*perElement) + furtherStartups(c.unit, op, box)
	}
}

// transposeCost counts the rounds of Eklundh's method, each of which shuffles every vector with another, at the price of a move.
// They end when the lanes, the rows or the columns are used up.
func (s *site) transposeCost(c *cost, op *tile.Op) {
	box, vector := s.extent(c, &op.Out), c.unit.Vector
	elements, lanes := box[0]*box[1]*box[2], s.lanes(vector, op)
	rounds := max(bits.Len(uint(min(box[1], box[2], lanes)-1)), 1)
	move, _ := vector.Cycles.Of(npu.LookupOp("Cast"))
	c.ops = rounds * elements
	c.compute = ceilCycles(float64(layout.CeilDiv(elements, lanes)*rounds) * max(move, 2*vector.AccessCycles))
	if vector.Unfused {
		c.compute += Cycles((rounds - 1) * c.unit.Startup)
	}
}

// takesScalar reports whether a step is a simple operator with a literal number for an operand.
func takesScalar(op *tile.Op, step *tile.Step) bool {
	return step.Op != "" && npu.LookupOp(step.Op).Class == npu.Simple && slices.ContainsFunc(step.Args, func(arg int) bool {
		return arg >= len(op.In) && op.Steps[arg-len(op.In)].Op == "" && op.Steps[arg-len(op.In)].Position == nil
	})
}

// fullOperands counts the operands, the result too, that are not repeated or reduced.
func (s *site) fullOperands(c *cost, elements int, op *tile.Op) (count float64) {
	if c.unit.Vector.AccessCycles == 0 {
		return 0
	}
	for ref := range op.Refs() {
		if box := s.extent(c, ref); box[0]*box[1]*box[2] == elements {
			count++
		}
	}
	return count
}

// lanes returns how many elements of an operation's widest type the unit takes at once.
func (s *site) lanes(vector *devices.Vector, op *tile.Op) int {
	if vector.LaneBits == 0 || vector.KernelRates != nil && vector.KernelRates.Lanes > 0 && runsKernel(op) {
		return vector.Lanes
	}
	widest := 0
	for ref := range op.Refs() {
		dtype, _ := s.routine.Operand(s.call, ref)
		widest = max(widest, dtype.Bits())
	}
	for _, step := range op.Steps {
		widest = max(widest, step.DType.Bits())
	}
	return max(vector.Lanes*vector.LaneBits/widest, 1)
}

// runsKernel reports whether an operation is a user's kernel.
func runsKernel(op *tile.Op) bool {
	return op.Kind == tile.Rows || slices.ContainsFunc(op.Steps, func(s tile.Step) bool { return s.Op != "" && npu.LookupOp(s.Op).Kernel != nil })
}

// gatherCost shares the rows that a gather reads and writes among all copies of the unit.
func (s *site) gatherCost(c *cost, op *tile.Op) {
	simt, rows := c.unit.Vector.SIMT, op.Shapes[len(op.Shapes)-1].Len()
	lines := layout.CeilDiv(layout.CeilDiv(c.accesses[0].bytes, rows), int(simt.Line))
	c.accesses[1].billed = rows * lines * int(simt.Line)
	moved := c.accesses[0].billed + c.accesses[1].billed
	c.transfer = ceilCycles(float64(moved) / simt.Rate.PerCycle(s.machine.ClockMHz) / float64(min(c.unit.Group.Copies, rows*lines)))
	c.latency += Cycles(s.machine.Global.Latency) // the indices come before the rows
}

// furtherStartups is what an operation costs a vector unit for needing more than one instruction.
func furtherStartups(u *machine.Unit, op *tile.Op, box [tile.MaxRank]int) Cycles {
	vector := u.Vector
	if vector.MaxElements == 0 {
		return 0
	}
	rows, instructions := box[0]*box[1], 0
	if op.Kind == tile.Reduce {
		instructions = rows * layout.CeilDiv(box[2], vector.MaxElements)
	}
	for _, step := range op.Steps {
		if slices.Contains(vector.RowScalar, step.Op) {
			instructions += rows * layout.CeilDiv(box[2], vector.MaxElements)
		} else if step.Op != "" {
			instructions += layout.CeilDiv(rows*box[2], vector.MaxElements)
		}
	}
	return Cycles(max(instructions-1, 0)) * Cycles(u.Startup)
}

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
