package timing

import (
	"errors"
	"math"

	"npulab/internal/machine"
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// maxCycles leaves room to add durations without overflow.
const maxCycles Cycles = 1 << 60

var errTooLong = errors.New("the run takes more than 2^60 cycles, which is past the timer's limit")

// cost is what one operation takes on one core, with nothing in its way.
type cost struct {
	unit *machine.Unit
	// The unit computes and moves data side by side.
	compute, transfer Cycles
	latency           Cycles
	macs, ops         int
	accesses          []memoryAccess
}

// memoryAccess is the traffic of one operand.
type memoryAccess struct {
	memory *machine.Memory
	bytes  int
	// billed is bytes with each contiguous row rounded up to whole bursts.
	billed int
	rows   int
}

func ceilCycles(x float64) Cycles { return Cycles(min(math.Ceil(x), float64(maxCycles))) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// site is a point in a call at which operations are costed.
type site struct {
	machine *machine.Machine
	routine *program.Routine
	call    *tile.Call
	env     tile.Env
	// core is the group that an enclosing loop goes across, and active is how many of its cores are at work.
	core   *machine.Group
	active int
}

func (t *Timer) site(r *program.Routine, call *tile.Call) site {
	return site{machine: t.machine, routine: r, call: call, env: tile.Env{Sizes: call.Sizes}, core: t.machine.Groups[0], active: 1}
}

// waves returns how often one core runs a loop's body.
func (s *site) waves(l *tile.Loop) int {
	return ceilDiv(s.env.Trips(l), s.machine.Group(l.Across).Copies)
}

// enterWave moves into a loop's first or last wave. The wave's first core, which has the most work, stands for it.
func (s *site) enterWave(l *tile.Loop, depth int, last bool) {
	trip, group := 0, s.machine.Group(l.Across)
	if last {
		trip = (s.waves(l) - 1) * group.Copies
	}
	if l.Across != "" {
		s.core, s.active = group, min(group.Copies, s.env.Trips(l)-trip)
	}
	s.env.Enter(l, depth, trip)
}

// sharers returns how many cores at work use one copy of what owner declares.
func (s *site) sharers(owner *machine.Group) int { return min(s.active, s.core.Sharers(owner)) }

// unitCycles is how long an operation holds its unit for all the cores that share it.
func (s *site) unitCycles(c *cost) Cycles {
	return ceilCycles(float64(s.sharers(c.unit.Group)) * float64(Cycles(c.unit.Startup)+max(c.compute, c.transfer)))
}

// linkCycles is how long an access holds its memory's bandwidth, likewise.
func (s *site) linkCycles(a memoryAccess) Cycles {
	if a.memory.Bandwidth.Bytes == 0 {
		return 0
	}
	return ceilCycles(float64(s.sharers(a.memory.Group)) * float64(a.billed) / a.memory.Bandwidth.PerCycle(s.machine.ClockMHz))
}

func (s *site) access(ref *tile.Ref) memoryAccess {
	a := memoryAccess{memory: s.machine.Global}
	if !ref.Global {
		a.memory = s.machine.Memory(s.routine.Buffers[ref.ID].Memory)
	}
	dtype, l := s.routine.Operand(s.call, ref)
	extent := s.env.Box(ref.Extent, 1)
	elements, run := l.Runs(extent[tile.MaxRank-len(ref.Extent):])
	a.bytes = dtype.Bytes(elements)
	a.billed = a.bytes
	if burst := int(a.memory.Burst); burst > 0 {
		a.rows = ceilDiv(elements, run)
		a.billed = a.rows * ceilDiv(dtype.Bytes(run), burst) * burst
	}
	return a
}

// cost fills in c, whose list of accesses it reuses. The result's access comes first.
func (s *site) cost(c *cost, op *tile.Op) {
	*c = cost{unit: s.machine.Unit(op.Unit), accesses: append(c.accesses[:0], s.access(&op.Out))}
	readLatency := 0
	for i := range op.In {
		a := s.access(&op.In[i])
		c.accesses, readLatency = append(c.accesses, a), max(readLatency, a.memory.Latency)
	}
	c.latency = Cycles(readLatency + c.unit.Latency)
	switch op.Kind {
	case tile.Copy:
		c.latency += Cycles(c.accesses[0].memory.Latency)
		if c.unit.Host == nil {
			c.transfer = s.copyCycles(c.unit, c.accesses[1], c.accesses[0])
		}
	case tile.MatMul:
		s.matMulCost(c, op)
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

func (s *site) copyCycles(u *machine.Unit, from, to memoryAccess) Cycles {
	route := u.Route(from.memory, to.memory)
	bytes := to.billed // a converting copy sends the new type
	if from.rows > 0 {
		bytes = max(bytes, from.billed)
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
	array, _ := c.unit.Array(a, b)
	c.compute = Cycles(out[0] * array.Cycles([3]int{machine.M: out[1], machine.N: out[2], machine.K: k}, op.Group))
}

func (s *site) vectorCost(c *cost, op *tile.Op) {
	box := s.env.Box(op.Out.Extent, 1)
	elements, perElement := box[0]*box[1]*box[2], 0.0
	if operator := npu.LookupOp(op.Operator); operator != nil && operator.Sparse {
		c.accesses[1] = c.accesses[0]
	} else if operator != nil {
		box = s.env.Box(op.In[0].Extent, 1)
		elements = max(elements, box[0]*box[1]*box[2])
	}
	charge := func(name string) {
		if name != "" {
			cycles, _ := c.unit.Costs().Of(npu.LookupOp(name))
			perElement, c.ops = perElement+cycles, c.ops+elements
		}
	}
	charge(op.Operator)
	for _, step := range op.Steps {
		charge(step.Op)
	}
	if host := c.unit.Host; host != nil {
		c.compute = ceilCycles(float64(elements) * perElement / host.OpsPerCycle)
	} else {
		c.compute = ceilCycles(float64(ceilDiv(elements, c.unit.Vector.Lanes)) * perElement)
	}
}
