package timing

import (
	"errors"
	"math"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/fabric"
	"npulab/npu/layout"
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
	crossing          fabric.Cost // of a collective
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
	// storedBits is set for a compressed constant.
	storedBits float64
}

// readLatency is the mean over hits and misses.
func (a memoryAccess) readLatency() int {
	if cache := a.memory.Cache; cache != nil && cache.Latency != nil {
		return *cache.Latency + int(a.missed*float64(a.memory.Latency))
	}
	return a.memory.Latency
}

func ceilCycles(x float64) Cycles { return Cycles(min(math.Ceil(x), float64(maxCycles))) }

func (s *site) access(c *cost, ref *tile.Ref) memoryAccess {
	return s.accessOf(c, ref, s.extent(c, ref))
}

func (s *site) accessOf(c *cost, ref *tile.Ref, extent [tile.MaxRank]int) memoryAccess {
	a := memoryAccess{memory: s.memoryOf(ref)}
	dtype, l := s.routine.Operand(s.call, ref)
	var elements, run int
	if box := extent[tile.MaxRank-len(ref.Extent):]; ref.Global && c.route != nil && c.route.LineBuffer {
		elements, run = l.DistinctRuns(box)
	} else {
		elements, run = l.Runs(box)
	}
	a.storedBits = s.storedBits(ref)
	a.bytes = tile.StoredBytes(dtype, a.storedBits, elements)
	a.billed = a.bytes
	if burst := int(a.memory.Burst); burst > 0 {
		a.rows = layout.CeilDiv(elements, run)
		a.billed = a.rows * layout.RoundUp(tile.StoredBytes(dtype, a.storedBits, run), burst)
	}
	if a.memory.Fractal != nil {
		rows, cols := a.memory.FractalBlock(dtype)
		a.padded = dtype.Bytes(extent[0] * layout.RoundUp(extent[1], rows) * layout.RoundUp(extent[2], cols))
	}
	if ref.Global && s.missed != nil {
		a.missed = s.missed[ref.ID]
	}
	return a
}

func (s *site) storedBits(ref *tile.Ref) float64 {
	if !ref.Global {
		return 0
	}
	return s.routine.Params[ref.ID].StoredBits
}

// extent returns one core's share of an operand.
func (s *site) extent(c *cost, ref *tile.Ref) [tile.MaxRank]int {
	box := s.env.Box(ref.Extent, 1)
	box[1] = layout.CeilDiv(box[1], c.shares)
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
		c.accesses, readLatency = append(c.accesses, a), max(readLatency, a.readLatency())
	}
	c.latency = Cycles(readLatency + c.unit.Latency)
	switch op.Kind {
	case tile.Copy:
		c.latency += Cycles(c.accesses[0].memory.Acknowledges())
		if op.Pick != nil {
			s.pickCost(c, op)
		} else if c.unit.Host == nil {
			c.transfer = s.copyCycles(c.route, c.accesses[1], c.accesses[0])
		}
	case tile.MatMul:
		s.matMulCost(c, op)
	case tile.Transpose:
		s.transposeCost(c, op)
	case tile.Rows:
		s.rowsCost(c, op)
	default:
		if c.unit.IsLink() {
			s.collectiveCost(c, op)
		} else {
			s.vectorCost(c, op)
		}
	}
	if written := &c.accesses[0]; op.Out.Global && written.memory.Multicast.Bytes > 0 && written.memory.Group.Copies > 1 { // every core's copy gets it
		c.transfer = max(c.transfer, ceilCycles(float64(written.bytes)/written.memory.Multicast.PerCycle(s.machine.ClockMHz)))
		written.billed *= written.memory.Group.Copies
	}
	if len(op.Sharers) > 0 {
		s.shareAmongUnits(c, op)
	}
	if host := c.unit.Host; host != nil {
		billed := 0.0
		for _, a := range c.accesses {
			billed += float64(a.billed)
		}
		c.transfer = ceilCycles(billed / host.Rate.PerCycle(s.machine.ClockMHz))
	}
}

// collectiveCost holds the unit until the last piece has arrived.
func (s *site) collectiveCost(c *cost, op *tile.Op) {
	c.crossing = s.machine.Fabric.Cost(op.Operator, op.OperatorAttrs(), s.routine.DType(&op.In[0]).Bytes(op.Shapes[1].Len()))
	c.transfer = ceilCycles(c.crossing.Transfer + c.crossing.Latency)
}

func (s *site) copyCycles(route *devices.Route, from, to memoryAccess) Cycles {
	bytes := to.billed // a converting copy sends the new type
	if from.rows > 0 {
		bytes = max(bytes, from.billed)
	}
	if route.LineBuffer || from.storedBits != 0 { // the elements multiply only where they land
		bytes = from.billed
	} else if s.machine.IsOnChip(from.memory) {
		bytes = max(bytes, to.padded)
	}
	moving := float64(bytes) / route.Rate.PerCycle(s.machine.ClockMHz)
	for i, a := range []memoryAccess{from, to} {
		if route.Requests > 0 && a.rows > 0 {
			latency := [2]int{a.readLatency(), a.memory.Acknowledges()}[i]
			moving = max(moving, float64(a.billed/int(a.memory.Burst))*float64(latency)/float64(route.Requests))
		}
	}
	return ceilCycles(moving + float64(float64(max(from.rows, to.rows))*route.RowCycles))
}

func (s *site) matMulCost(c *cost, op *tile.Op) {
	out, k := s.env.Box(op.Out.Extent, 1), s.env.Box(op.In[0].Extent, 1)[2]
	c.macs = out[0] * out[1] * out[2] * k
	if host := c.unit.Host; host != nil {
		c.compute = ceilCycles(float64(c.macs) / host.MACsPerCycle)
		return
	}
	var types [4]npu.DType
	for i := range op.In {
		types[i], _ = s.routine.Operand(s.call, &op.In[i])
	}
	if term, ok := c.unit.MultiplyAdd(op.Product(types[:]...)); ok { // each lane keeps one sum
		term = max(term, 2*c.unit.Vector.AccessCycles)
		c.compute = ceilCycles(float64(layout.CeilDiv(c.macs/k, s.lanes(c.unit.Vector, op))*k) * term)
		if c.unit.Vector.Unfused {
			c.compute += Cycles((2*k - 1) * c.unit.Startup)
		}
		return
	}
	array, _ := c.unit.ArrayAs(types[0], types[1], op.Dataflow)
	c.macs = out[0] * out[1] * out[2] / max(op.Blocks, 1) * array.Terms(k, op.Sparsity)
	c.compute = Cycles(out[0] * array.Cycles([3]int{machine.M: c.unit.PaddedRows(out[1], op.Image), machine.N: out[2], machine.K: array.Padded(k, op.Channels)}, op.Product(types[:]...)))
}
