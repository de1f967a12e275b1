package timing

import (
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// Work is what a call has to do, counted from its text with no simulation.
type Work struct {
	// MACs is by unit, over all cores, in the order of [Timeline.Lanes].
	MACs []int64
	// GlobalBytes is the traffic to and from global memory.
	GlobalBytes int64
	// Picojoules is the energy of the arithmetic and of the memory accesses.
	Picojoules float64
	// Compute is the time of the busiest unit's arithmetic, and Transfer that of
	// the busiest unit's or memory's traffic. Neither counts start-up.
	Compute, Transfer Cycles
	// Bound is a time that the call cannot beat.
	Bound Cycles
	// Estimate is Bound with the filling and draining of the pipeline, if all else overlaps.
	Estimate Cycles
}

// Work counts the work of a call.
func (t *Timer) Work(r *program.Routine, call *tile.Call) Work {
	units, memories := len(t.machine.Units), len(t.machine.Memories)
	times := make([]float64, 3*units+memories)
	w := tally{
		Work: Work{MACs: make([]int64, units)},
		held: times[:units], compute: times[units : 2*units], transfer: times[2*units:],
		firstTile: make([]float64, units), seen: map[*tile.Op]bool{},
	}
	s := t.site(r, call)
	w.body(&s, r.Body, 0, 1, 1)
	w.Compute, w.Transfer = ceilCycles(slices.Max(w.compute)), ceilCycles(slices.Max(w.transfer))
	w.Bound = ceilCycles(slices.Max(times))
	pipeline := 0.0
	for _, cycles := range w.firstTile {
		pipeline += cycles
	}
	w.Estimate = w.Bound + ceilCycles(pipeline-slices.Max(w.firstTile))
	for unit, held := range w.held {
		w.Estimate = max(w.Estimate, ceilCycles(held+pipeline-w.firstTile[unit]))
	}
	return w.Work
}

type tally struct {
	Work
	held, compute []float64 // by unit
	transfer      []float64 // by unit, then by memory
	firstTile     []float64 // by unit: one run of each of its operations
	seen          map[*tile.Op]bool
	scratch       cost
}

// body adds the work of statements that run the given number of times in all,
// and on the core that stands for its wave.
func (w *tally) body(s *site, body []tile.Stmt, depth int, inAll, onCore int64) {
	for i := range body {
		switch stmt := &body[i]; stmt.Kind {
		case tile.Do:
			w.op(s, stmt.Op, inAll, onCore)
		case tile.For:
			w.loop(*s, stmt, depth, inAll, onCore)
		}
	}
}

func (w *tally) loop(s site, stmt *tile.Stmt, depth int, inAll, onCore int64) {
	l := stmt.Loop
	trips, waves := int64(s.env.Trips(l)), int64(s.waves(l))
	if l.Across == "" && s.env.Eval(l.Bound)%l.Step == 0 {
		s.enterWave(l, depth, false)
		w.body(&s, stmt.Body, depth+1, inAll*trips, onCore*trips)
		return
	}
	s.enterWave(l, depth, false)
	w.body(&s, stmt.Body, depth+1, inAll*(trips-1), onCore*(waves-1))
	s.enterWave(l, depth, true)
	if l.Across != "" {
		// The last wave's first core need not have the last trip.
		w.body(&s, stmt.Body, depth+1, 0, onCore)
		s.env.Enter(l, depth, int(trips-1))
		onCore = 0
	}
	w.body(&s, stmt.Body, depth+1, inAll, onCore)
}

func (w *tally) op(s *site, op *tile.Op, inAll, onCore int64) {
	if inAll == 0 && onCore == 0 {
		return
	}
	c := &w.scratch
	s.cost(c, op)
	id, turns := c.unit.ID, float64(onCore)*float64(s.sharers(c.unit.Group))
	if !w.seen[op] {
		w.seen[op] = true
		w.firstTile[id] += float64(s.unitCycles(c))
	}
	w.MACs[id] += inAll * int64(c.macs)
	w.held[id] += float64(float64(onCore) * float64(s.unitCycles(c)))
	w.compute[id] += float64(turns * float64(c.compute))
	w.transfer[id] += float64(turns * float64(c.transfer))
	energy := float64(c.macs+c.ops) * c.unit.PJPerOp
	for _, a := range c.accesses {
		if a.memory == s.machine.Global {
			w.GlobalBytes += inAll * int64(a.bytes)
		}
		w.transfer[len(w.held)+a.memory.ID] += float64(float64(onCore) * float64(s.linkCycles(a)))
		energy += float64(a.billed) * a.memory.PJPerByte
	}
	w.Picojoules += float64(inAll) * energy
}
