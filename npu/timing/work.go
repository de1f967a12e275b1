package timing

import (
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Work is what a call has to do, counted from its text with no simulation.
type Work struct {
	// MACs is by unit, over all cores, in the order of [Timeline.Lanes].
	MACs []int64
	// GlobalBytes is the traffic to and from global memory, and DRAMBytes the part of it that no cache holds.
	GlobalBytes, DRAMBytes int64
	// ByType divides the work by the type of its operands, or of the wider one.
	ByType map[npu.DType]TypeWork
	// Activity is what the units do, and Traffic the bytes of each memory, in whole bursts. Energy follows from the two.
	Activity []Activity
	Traffic  []float64
	// Missed is the part of the global memory's Traffic that its cache, if it has one, does not hold.
	Missed float64
	// LinkBytes cross the links to other chips, and take LinkPJ.
	LinkBytes, LinkPJ float64
	// Compute is the time of the busiest unit's arithmetic, and Transfer that of
	// the busiest unit's or memory's traffic. Neither counts start-up.
	Compute, Transfer Cycles
	// Bound is a time that the call cannot beat.
	Bound Cycles
}

// TypeWork is the work in one type: in products, on elements, and all that is written.
type TypeWork struct{ MACs, Operations, Bytes float64 }

// Activity is a unit's part in one operation, summed over its iterations and the unit's copies.
type Activity struct {
	Unit *machine.Unit
	// Type is that of the wider operand.
	Type                     npu.DType
	MACs, Operations, Cycles float64
}

// Work counts the work of a call.
func (t *Timer) Work(r *program.Routine, call *tile.Call) Work {
	load := t.load(r, call)
	w := Work{MACs: make([]int64, len(t.machine.Units)), ByType: map[npu.DType]TypeWork{}, Bound: load.bound()}
	w.Traffic = make([]float64, len(t.machine.Memories))
	w.Compute, w.Transfer = ceilCycles(slices.Max(load.compute)), ceilCycles(slices.Max(load.transfer))
	missed, listed := 0.0, map[*tile.Op]int{}
	t.eachCost(r, call, func(s *tally, op *tile.Op, c *cost, times int64) {
		dtype := s.operandType(op, c.unit)
		sum, n := w.ByType[dtype], float64(times)
		w.ByType[dtype] = TypeWork{
			sum.MACs + float64(n*float64(c.macs)), sum.Operations + float64(n*float64(c.ops)), sum.Bytes + float64(n*float64(c.accesses[0].bytes)),
		}
		w.LinkBytes, w.LinkPJ = w.LinkBytes+float64(n*c.crossing.Bytes), w.LinkPJ+float64(n*c.crossing.PJ)
		units := op.Units()
		first, ok := listed[op]
		if !ok {
			first, listed[op], w.Activity = len(w.Activity), len(w.Activity), append(w.Activity, make([]Activity, len(units))...)
		}
		for i, name := range units {
			u, parts, copies := t.machine.Unit(name), int64(len(units)), c.shares
			if slices.Contains(op.Sharers, op.Unit) {
				copies *= u.Group.Copies / u.Group.Parent.Copies
			}
			w.MACs[u.ID] += (times*int64(c.macs) + parts - 1 - int64(i)) / parts
			a := &w.Activity[first+i]
			a.Unit, a.Type, a.Cycles = u, dtype, a.Cycles+float64(n*float64(copies)*float64(max(c.compute, c.transfer)))
			a.MACs, a.Operations = a.MACs+n*float64(c.macs)/float64(parts), a.Operations+n*float64(c.ops)/float64(parts)
		}
		for _, a := range c.accesses {
			if a.memory == t.machine.Global {
				w.GlobalBytes += times * int64(a.bytes)
			}
			billed := float64(float64(times) * float64(a.billed))
			w.Traffic[a.memory.ID] += billed
			if a.memory.Cache != nil {
				w.Missed += float64(billed * a.missed)
				missed += float64(n * float64(a.bytes) * a.missed)
			}
		}
	})
	if w.DRAMBytes = w.GlobalBytes; t.machine.Global.Cache != nil {
		w.DRAMBytes = min(w.GlobalBytes, int64(math.Round(missed)))
	}
	return w
}

// operandType is the widest type that an operation computes on, or the result's if it reads nothing.
func (s *site) operandType(op *tile.Op, unit *machine.Unit) npu.DType {
	var types []npu.DType
	for i := range op.In {
		dtype, _ := s.routine.Operand(s.call, &op.In[i])
		types = append(types, dtype)
	}
	switch {
	case len(types) == 0:
		dtype, _ := s.routine.Operand(s.call, &op.Out)
		return dtype
	case op.Kind == tile.MatMul && unit.Matrix != nil: // The unit may quantize an operand by itself.
		pair := unit.Pair(types[0], types[1])
		types = []npu.DType{pair.A, pair.B}
	case op.Kind == tile.MatMul:
		types = types[:2]
	case op.Kind == tile.Copy: // not its indices or its mask
		return types[0]
	}
	return slices.MaxFunc(types, func(a, b npu.DType) int { return a.Bits() - b.Bits() })
}

// tally is a site that stands for so many like iterations of each loop.
type tally struct {
	site
	alike [tile.MaxDepth]int
}

// eachCost visits each operation at each of its sizes, with how often all cores together run it so.
func (t *Timer) eachCost(r *program.Routine, call *tile.Call, visit func(s *tally, op *tile.Op, c *cost, times int64)) {
	s, c := &tally{site: site{machine: t.machine, routine: r, call: call, env: tile.Env{Sizes: call.Sizes}, missed: t.site(r, call).missed}}, &cost{}
	var walk func(body []tile.Stmt, depth int, times int64)
	walk = func(body []tile.Stmt, depth int, times int64) {
		for i := range body {
			switch stmt := &body[i]; stmt.Kind {
			case tile.Do:
				s.cost(c, stmt.Op)
				visit(s, stmt.Op, c, times)
			case tile.For:
				for _, t := range s.likeIterations(stmt, depth) {
					s.env.Enter(stmt.Loop, depth, t.iteration)
					s.alike[depth] = t.times
					walk(stmt.Body, depth+1, times*int64(t.times))
				}
			}
		}
	}
	walk(r.Body, 0, 1)
}

// likeIterations returns the first of each kind of a loop's iterations, on all cores, and how many are like it.
func (s *site) likeIterations(stmt *tile.Stmt, depth int) (like []turn) {
	l := stmt.Loop
	trips, kinds := s.env.TripCount(l), s.env.KindsOf([]*tile.Loop{l}, stmt.Body, depth)
	if kinds == nil {
		full := s.env.Length(l) / l.Step
		return slices.DeleteFunc([]turn{{times: full}, {iteration: full, times: trips - full}}, func(t turn) bool { return t.times == 0 })
	}
	for iteration := range trips {
		kind := kinds.Of(iteration)
		if kind == len(like) {
			like = append(like, turn{iteration: iteration})
		}
		like[kind].times++
	}
	return like
}

// Traffic is the bytes that instructions read from and write to a parameter or a buffer, over all cores.
type Traffic struct{ Read, Written int64 }

// Traffic counts a call's accesses.
func (t *Timer) Traffic(r *program.Routine, call *tile.Call) (params, buffers []Traffic) {
	params, buffers = make([]Traffic, len(r.Params)), make([]Traffic, len(r.Buffers))
	of := func(ref *tile.Ref) *Traffic {
		if ref.Global {
			return &params[ref.ID]
		}
		return &buffers[ref.ID]
	}
	t.eachCost(r, call, func(s *tally, op *tile.Op, c *cost, times int64) {
		written := times * int64(c.accesses[0].bytes)
		of(&op.Out).Written += written
		for i := range op.In {
			of(&op.In[i]).Read += times * int64(c.accesses[1+i].bytes)
		}
		// An accumulation reads its sums on all but the first iterations.
		fresh := written
		for _, depth := range op.Over {
			if s.env.Iteration[depth] > 0 {
				fresh = 0
			} else {
				fresh /= int64(s.alike[depth])
			}
		}
		if op.Adds || op.Pick != nil && op.Pick.Combine != "" {
			fresh = 0
		}
		of(&op.Out).Read += written - fresh
	})
	return params, buffers
}
