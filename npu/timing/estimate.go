package timing

import (
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// Estimate is a quick guess at a call's time, from its text.
type Estimate struct {
	// Bound is a time that the call cannot beat: that of its busiest unit or link.
	Bound Cycles
	// Likely adds the filling of the pipeline, and the waits that too few slots force.
	Likely Cycles
	// Busy is the sum over units and links, which breaks ties.
	Busy Cycles
	// Compute is the Bound if data took no time to move.
	Compute Cycles
	// Fill is the time of its first tile through all units.
	Fill Cycles
	// OffChip is how long its traffic to memories off the chip would take alone.
	OffChip Cycles
}

// Estimate works on a routine that has no semaphores yet.
func (t *Timer) Estimate(r *program.Routine, call *tile.Call) Estimate {
	w := t.load(r, call)
	// The first iteration goes through all units in turn. The rest follow at the rate of the bottleneck.
	pipeline, busy, rest := w.fill(), 0.0, float64(w.bound())-slices.Max(w.firstTile)
	for unit, cycles := range w.firstTile {
		rest = max(rest, w.held[unit]-cycles)
	}
	for id, ring := range w.rings {
		rest = max(rest, ring/float64(max(r.Buffers[id].Slots, 1)))
	}
	// A queue that both loads and stores starts no load until the store before has its data, so the pipeline fills again.
	// A store that can be delayed lets two iterations overlap, until its loop ends.
	refills := 0.0
	for unit, loads := range w.loads {
		refills = max(refills, min(loads, w.drains[unit])-1)
		rest = max(rest, (min(loads, w.stores[unit])-1)*pipeline/2)
	}
	likely := pipeline + max(rest, float64(w.bound())-slices.Max(w.firstTile)+float64(refills*(pipeline-slices.Max(w.firstTile))))
	for _, cycles := range slices.Concat(w.held, w.transfer[len(w.held):]) {
		busy += cycles
	}
	computing := 0.0
	for unit, cycles := range w.held {
		if w.compute[unit] > 0 {
			computing = max(computing, cycles)
		}
	}
	start := t.starting(r)
	return Estimate{
		Bound: start + w.bound(), Likely: start + ceilCycles(likely), Compute: start + ceilCycles(computing),
		Busy: ceilCycles(busy), Fill: ceilCycles(pipeline), OffChip: ceilCycles(w.offChip),
	}
}

// load is the cycles that a call needs of each part, for the core that stands for its wave.
type load struct {
	held, compute []float64 // by unit
	transfer      []float64 // by unit, then by link
	firstTile     []float64 // by unit: its operations on the first iteration
	latencies     []float64 // by unit: the longest of those
	rings         []float64 // by buffer: how long its slots are in use, after the first iteration
	// By unit: how often it runs its most frequent load of a parameter, and its most frequent store to one;
	// and how often no load can pass that store.
	loads, stores, drains []float64
	// repeats is how often the body in hand runs, its short last iterations included, and outside how often its loop does.
	repeats, outside float64
	offChip          float64

	cost   cost
	claims []linkClaim
}

func (t *Timer) load(r *program.Routine, call *tile.Call) *load {
	s := t.site(r, call)
	w := newLoad(&s)
	w.body(&s, r.Body, 0, 1, true)
	return w
}

func newLoad(s *site) *load {
	r, units, links := s.routine, len(s.machine.Units), countLinks(s.machine)
	all := make([]float64, 8*units+links+len(r.Buffers))
	take := func(n int) (part []float64) {
		part, all = all[:n], all[n:]
		return part
	}
	return &load{
		held: take(units), compute: take(units), transfer: take(units + links), firstTile: take(units), latencies: take(units),
		loads: take(units), stores: take(units), drains: take(units), rings: take(len(r.Buffers)), repeats: 1, outside: 1,
		cost: cost{accesses: make([]memoryAccess, 0, 4)},
	}
}

// fill is the time of the first tile through all units.
func (w *load) fill() (cycles float64) {
	for unit, first := range w.firstTile {
		cycles = cycles + first + w.latencies[unit]
	}
	return cycles
}

func (w *load) bound() Cycles { return ceilCycles(max(slices.Max(w.held), slices.Max(w.transfer))) }

func (w *load) body(s *site, body []tile.Stmt, depth int, times float64, first bool) {
	for i := range body {
		switch stmt := &body[i]; stmt.Kind {
		case tile.Do:
			w.op(s, stmt.Op, times, first)
		case tile.For:
			w.loop(*s, stmt, depth, times, first)
		}
	}
}

func (w *load) loop(s site, stmt *tile.Stmt, depth int, times float64, first bool) {
	grid, body := tile.Grid(stmt)
	waves, last := float64(s.waves(grid)), s
	if waves == 0 {
		return
	}
	repeats, outside := w.repeats, w.outside
	defer func() { w.repeats, w.outside = repeats, outside }()
	if turns, order := s.turns(grid, body, depth); order != nil {
		w.repeats, w.outside = repeats*float64(len(order)), repeats
		for i, t := range turns {
			s.enterTurn(grid, depth, t)
			w.body(&s, body, depth+len(grid), times*float64(t.times), first && i == 0)
		}
		return
	}
	w.repeats, w.outside = repeats*waves, repeats
	s.enterWave(grid, depth, false)
	last.enterWave(grid, depth, true)
	if waves > 1 && (s.env.Extent != last.env.Extent || s.active != last.active) {
		w.body(&last, body, depth+len(grid), times, false)
		waves--
	}
	w.body(&s, body, depth+len(grid), times*waves, first)
}

func (w *load) op(s *site, op *tile.Op, times float64, first bool) {
	c := &w.cost
	s.cost(c, op)
	id, turns, held := c.unit.ID, times*float64(s.sharers(c, c.unit.Group)), float64(s.unitCycles(c))
	w.held[id] += float64(times * held)
	w.compute[id] += float64(turns * float64(c.compute))
	w.transfer[id] += float64(turns * float64(c.transfer))
	w.claims = s.claims(w.claims[:0], c)
	for _, claim := range w.claims {
		w.transfer[len(w.held)+claim.link] += float64(times * float64(claim.cycles))
		held = max(held, float64(claim.cycles))
	}
	if slices.ContainsFunc(c.accesses, func(a memoryAccess) bool { return !s.machine.IsOnChip(a.memory) }) {
		w.offChip += float64(times * held)
	}
	switch {
	case op.Loads():
		w.loads[id] = max(w.loads[id], w.repeats)
	case op.Stores() && s.routine.Buffers[op.In[0].ID].Slots > 1:
		w.stores[id], w.drains[id] = max(w.stores[id], w.repeats), max(w.drains[id], w.outside)
	case op.Stores():
		w.drains[id] = max(w.drains[id], w.repeats)
	}
	latency := float64(c.latency) + float64(max(s.machine.TokenLatency, c.unit.Group.TokenLatency))
	if first {
		w.firstTile[id] += held
		w.latencies[id], times = max(w.latencies[id], latency), times-1
	}
	inUse := float64(times * held)
	if len(op.Over) == 0 {
		inUse += float64(times * latency)
	}
	if !op.Out.Global {
		w.rings[op.Out.ID] += inUse
	}
	for i := range op.In {
		if in := &op.In[i]; !in.Global && (op.Out.Global || in.ID != op.Out.ID) {
			w.rings[in.ID] += inUse
		}
	}
}
