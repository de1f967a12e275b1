package timing

import (
	"errors"
	"math"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// maxCycles leaves room to add durations without overflow.
const maxCycles Cycles = 1 << 60

var errTooLong = errors.New("the run takes more than 2^60 cycles, which is past the timer's limit")

// cost is what one operation takes on one core, with nothing in its way.
type cost struct {
	unit  *machine.Unit
	route *devices.Route // of a copy, but for the host's
	// The unit computes and moves data side by side.
	compute, transfer Cycles
	latency           Cycles
	macs, ops         int
	// shares is how many cores of the routine's Split group each do this much.
	shares   int
	accesses []memoryAccess
}

// memoryAccess is the traffic of one operand.
type memoryAccess struct {
	memory *machine.Memory
	bytes  int
	// billed is bytes with each contiguous row rounded up to whole bursts.
	billed int
	rows   int
	// padded is bytes in whole fractal blocks.
	padded int
	// missed is the share of billed that a cache does not hold.
	missed float64
}

func ceilCycles(x float64) Cycles { return Cycles(min(math.Ceil(x), float64(maxCycles))) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (s *site) access(c *cost, ref *tile.Ref) memoryAccess {
	a := memoryAccess{memory: s.memoryOf(ref)}
	dtype, l := s.routine.Operand(s.call, ref)
	extent := s.extent(c, ref)
	var elements, run int
	if box := extent[tile.MaxRank-len(ref.Extent):]; ref.Global && c.route != nil && c.route.LineBuffer {
		elements, run = l.DistinctRuns(box)
	} else {
		elements, run = l.Runs(box)
	}
	a.bytes = dtype.Bytes(elements)
	a.billed = a.bytes
	if burst := int(a.memory.Burst); burst > 0 {
		a.rows = ceilDiv(elements, run)
		a.billed = a.rows * ceilDiv(dtype.Bytes(run), burst) * burst
	}
	if a.memory.Fractal != nil {
		rows, cols := a.memory.FractalBlock(dtype)
		a.padded = dtype.Bytes(extent[0] * ceilDiv(extent[1], rows) * rows * ceilDiv(extent[2], cols) * cols)
	}
	if ref.Global && s.missed != nil {
		a.missed = s.missed[ref.ID]
	}
	return a
}

// extent returns one core's share of an operand.
func (s *site) extent(c *cost, ref *tile.Ref) [tile.MaxRank]int {
	box := s.env.Box(ref.Extent, 1)
	box[1] = ceilDiv(box[1], c.shares)
	return box
}

// cost fills in c, whose list of accesses it reuses. The result's access comes first.
func (s *site) cost(c *cost, op *tile.Op) {
	*c = cost{unit: s.machine.Unit(op.Unit), shares: s.shares(op), accesses: c.accesses[:0]}
	if op.Kind == tile.Copy {
		c.route = c.unit.Route(s.memoryOf(&op.In[0]), s.memoryOf(&op.Out))
	}
	c.accesses = append(c.accesses, s.access(c, &op.Out))
	readLatency := 0
	for i := range op.In {
		a := s.access(c, &op.In[i])
		c.accesses, readLatency = append(c.accesses, a), max(readLatency, a.memory.Latency)
	}
	c.latency = Cycles(readLatency + c.unit.Latency)
	switch op.Kind {
	case tile.Copy:
		c.latency += Cycles(c.accesses[0].memory.Latency)
		if c.unit.Host == nil {
			c.transfer = s.copyCycles(c.route, c.accesses[1], c.accesses[0])
		}
	case tile.MatMul:
		s.matMulCost(c, op)
	case tile.Rows:
		s.rowsCost(c, op)
	default:
		s.vectorCost(c, op)
	}
	if host := c.unit.Host; host != nil {
		billed := 0.0
		for _, a := range c.accesses {
			billed += float64(a.billed)
		}
		c.transfer = ceilCycles(billed / host.Rate.PerCycle(s.machine.ClockMHz))
	}
}

func (s *site) copyCycles(route *devices.Route, from, to memoryAccess) Cycles {
	bytes := to.billed // a converting copy sends the new type
	if from.rows > 0 {
		bytes = max(bytes, from.billed)
	}
	if route.LineBuffer {
		bytes = from.billed
	} else if from.memory != s.machine.Global {
		bytes = max(bytes, to.padded)
	}
	return ceilCycles(float64(bytes)/route.Rate.PerCycle(s.machine.ClockMHz) + float64(float64(max(from.rows, to.rows))*route.RowCycles))
}

func (s *site) matMulCost(c *cost, op *tile.Op) {
	out, k := s.env.Box(op.Out.Extent, 1), s.env.Box(op.In[0].Extent, 1)[2]
	c.macs = out[0] * out[1] * out[2] * k
	if host := c.unit.Host; host != nil {
		c.compute = ceilCycles(float64(c.macs) / host.MACsPerCycle)
		return
	}
	a, _ := s.routine.Operand(s.call, &op.In[0])
	b, _ := s.routine.Operand(s.call, &op.In[1])
	array, _ := c.unit.ArrayAs(a, b, op.Dataflow)
	c.compute = Cycles(out[0] * array.Cycles([3]int{machine.M: out[1], machine.N: out[2], machine.K: k}, op.Group))
}

func (s *site) vectorCost(c *cost, op *tile.Op) {
	box := s.extent(c, &op.Out)
	elements, perElement := box[0]*box[1]*box[2], 0.0
	if operator := npu.LookupOp(op.Operator); operator != nil && operator.Sparse {
		c.accesses[1] = c.accesses[0]
	} else if operator != nil {
		box = s.extent(c, &op.In[0])
		elements = max(elements, box[0]*box[1]*box[2])
	}
	charge := func(name string) {
		if name != "" {
			cycles, operations := c.elementCost(npu.LookupOp(name))
			perElement, c.ops = perElement+cycles, c.ops+int(ceilCycles(operations*float64(elements)))
		}
	}
	charge(op.Operator)
	for _, step := range op.Steps {
		if charge(step.Op); step.Position != nil {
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
		c.compute = ceilCycles(float64(ceilDiv(elements, s.lanes(vector, op)))*perElement) + furtherStartups(c.unit, op, box)
	}
}

// fullOperands counts the operands, the result too, that are not repeated or reduced.
func (s *site) fullOperands(c *cost, elements int, op *tile.Op) (count float64) {
	if c.unit.Vector.AccessCycles == 0 {
		return 0
	}
	for i := -1; i < len(op.In); i++ {
		ref := &op.Out
		if i >= 0 {
			ref = &op.In[i]
		}
		if box := s.extent(c, ref); box[0]*box[1]*box[2] == elements {
			count++
		}
	}
	return count
}

// lanes returns how many elements of an operation's widest type the unit takes at once.
func (s *site) lanes(vector *devices.Vector, op *tile.Op) int {
	if vector.LaneBits == 0 {
		return vector.Lanes
	}
	dtype, _ := s.routine.Operand(s.call, &op.Out)
	widest := dtype.Bits()
	for i := range op.In {
		dtype, _ = s.routine.Operand(s.call, &op.In[i])
		widest = max(widest, dtype.Bits())
	}
	for _, step := range op.Steps {
		widest = max(widest, step.DType.Bits())
	}
	return max(vector.Lanes*vector.LaneBits/widest, 1)
}

// gatherCost shares the rows that a gather reads and writes among all copies of the unit.
func (s *site) gatherCost(c *cost, op *tile.Op) {
	simt, rows := c.unit.Vector.SIMT, op.Shapes[len(op.Shapes)-1].Len()
	lines := ceilDiv(ceilDiv(c.accesses[0].bytes, rows), int(simt.Line))
	c.accesses[1].billed = rows * lines * int(simt.Line)
	moved := c.accesses[0].billed + c.accesses[1].billed
	c.transfer = ceilCycles(float64(moved) / simt.Rate.PerCycle(s.machine.ClockMHz) / float64(min(c.unit.Group.Copies, rows*lines)))
	c.latency += Cycles(s.machine.Global.Latency) // the indices come before the rows
}
