package program

import (
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// races walks a routine in text order with a vector clock for each unit. A
// semaphore carries its setter's clock to its waiter; two accesses to the same
// bytes, one of them a write, race unless the later unit's clock has seen the earlier.
// A unit's own accesses are in order, but even it must wait to read a result that has yet to land.
// The walk aborts at its first fault.
type races struct {
	machine *machine.Machine
	routine *Routine
	env     tile.Env
	// Loops are cut to between least and least+period-1 iterations, if period is not 0.
	least, period int

	instant []bool    // by unit: it needs no wait for its own results
	issued  []int     // by unit: its operations so far
	clocks  [][]int   // by unit: how many of each unit's it knows to have landed
	tokens  [][][]int // the clocks of the sets that are not yet taken
	slots   [][]*cell // by buffer
	cursors []int
	params  []*cell
	written []*cell // slots, in the order of their writes
	writes  int
	units   map[*tile.Op]int
	// turn is the iteration in hand of the independent loops, if the routine updates a tensor.
	turn    *turn
	updates bool
}

// cell is a buffer's slot, or a whole global tensor.
type cell struct {
	name     string
	memory   *machine.Memory
	lo, hi   int
	overlaps []*cell // itself too
	write    access
	stamp    int      // numbers that write among all
	reads    []access // since the write, by unit
	// spoiled says why a slot does not hold its buffer's data; nil if it does.
	spoiled func() string
	filled  cover // the part of it that has been written since
	updated bool  // it is a tensor that is updated in place
}

type access struct {
	stmt       *tile.Stmt
	unit, time int
	turn       *turn
}

// turn is an iteration of an independent loop, which is inside the outer one. Its start is the same for all of them.
type turn struct {
	outer     *turn
	start     *int
	iteration int
}

// apart reports whether two turns are different iterations of some loop.
func (t *turn) apart(other *turn) bool {
	for ; t != nil; t = t.outer {
		for o := other; o != nil; o = o.outer {
			if t.start == o.start && t.iteration != o.iteration {
				return true
			}
		}
	}
	return false
}

func unwritten() string { return "nothing has written since the cursor reached it" }

func checkRaces(m *machine.Machine, r *Routine, call *tile.Call, shorten bool) (err error) {
	defer abort.Catch(&err)
	w := &races{machine: m, routine: r, env: tile.Env{Sizes: call.Sizes}, cursors: make([]int, len(r.Buffers)), units: map[*tile.Op]int{}}
	for op := range r.Ops() {
		w.units[op] = m.Unit(op.Unit).ID
	}
	w.issued = make([]int, len(m.Units))
	for _, u := range m.Units {
		w.clocks, w.instant = append(w.clocks, make([]int, len(m.Units))), append(w.instant, m.Instant(u))
	}
	for _, t := range r.Tokens {
		w.tokens = append(w.tokens, make([][]int, t.Initial))
	}
	if shorten {
		w.least, w.period = shortIterations(r)
	}
	w.makeCells()
	w.body(r.Body, 0)
	return nil
}

// shortIterations gives enough iterations to go round every ring of slots and to use up
// every semaphore's initial count, and the period after which all cursors are back.
// That this finds what a full walk finds is tested, not proved.
func shortIterations(r *Routine) (least, period int) {
	period = 1
	for _, b := range r.Buffers {
		least = max(least, b.Slots)
		for step := period; period%b.Slots != 0; {
			period += step
		}
	}
	for _, t := range r.Tokens {
		least = max(least, t.Initial)
	}
	return least + 2, period
}

func (w *races) makeCells() {
	newCell := func(name string) *cell { return &cell{name: name, reads: make([]access, len(w.clocks))} }
	for _, p := range w.routine.Params {
		c := newCell("tensor " + p.Name)
		c.overlaps, c.updated = []*cell{c}, p.Updates != ""
		w.updates = w.updates || c.updated
		w.params = append(w.params, c)
	}
	for i, b := range w.routine.Buffers {
		for _, other := range w.routine.Buffers[:i] {
			if b.Memory == other.Memory && b.Addr < other.End() && other.Addr < b.End() && max(b.Replicas, other.Replicas) > 1 {
				abort.Withf("race: buffers %s and %s overlap in %s, which several cores share", other.Name, b.Name, b.Memory)
			}
		}
		var slots []*cell
		for slot := range b.Slots {
			c := newCell(b.Name)
			c.memory, c.lo, c.hi, c.spoiled = w.machine.Memory(b.Memory), b.At(slot, 0), b.At(slot, b.Replicas-1)+min(b.Bytes(), b.Pitch), unwritten
			slots = append(slots, c)
		}
		w.slots = append(w.slots, slots)
	}
	all := slices.Concat(w.slots...)
	for _, c := range all {
		for _, other := range all {
			if c.memory == other.memory && c.lo < other.hi && other.lo < c.hi {
				c.overlaps = append(c.overlaps, other)
			}
		}
	}
}

func (c *cell) String() string {
	if c.memory == nil {
		return c.name
	}
	return fmt.Sprintf("%s (%s+%#x..%#x)", c.name, c.memory.Name, c.lo, c.hi)
}

func (w *races) body(body []tile.Stmt, depth int) {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.For:
			w.loop(s, depth)
		case tile.Do:
			w.op(s)
		case tile.Set:
			setter := w.machine.Unit(w.routine.Tokens[s.ID].Setter)
			clock := slices.Clone(w.clocks[setter.ID])
			clock[setter.ID] = w.issued[setter.ID]
			w.tokens[s.ID] = append(w.tokens[s.ID], clock)
		case tile.Wait:
			w.wait(s)
		case tile.Next:
			w.cursors[s.ID] = (w.cursors[s.ID] + 1) % len(w.slots[s.ID])
			w.slots[s.ID][w.cursors[s.ID]].spoiled = func() string { return unwritten() + " at " + w.routine.quote(s) }
		}
	}
}

func (w *races) loop(s *tile.Stmt, depth int) {
	// The stages of a grid run on from one row of it to the next, as they do in a core's queues.
	grid, body := tile.Grid(s)
	stages := len(tile.Stages(body))
	if stages == 1 {
		grid, body = grid[:1], s.Body
	}
	walked := w.sample(grid, body, depth)
	otherIteration := func() string { return "was written outside this iteration of the independent loop " + s.Loop.Name }
	first := len(w.written)
	if s.Loop.Across != "" {
		first = 0 // what came before the loop is on one core only
	}
	// parked has, for each iteration, the cells that it wrote in its earlier stages with their stamps.
	parked, current := map[int]map[*cell]int{}, -1
	turnTo := func(iteration int) {
		if !s.Loop.Independent {
			return
		}
		if delete(parked, iteration-stages); stages > 1 {
			parked[current] = map[*cell]int{}
		}
		for _, c := range w.written[first:] {
			if stages > 1 && c.spoiled == nil {
				parked[current][c] = c.stamp
			}
			c.spoiled = otherIteration
		}
		w.written, current = w.written[:first], iteration
		for c, stamp := range parked[iteration] {
			if !slices.ContainsFunc(c.overlaps, func(other *cell) bool { return other.stamp > stamp }) {
				c.spoiled, w.written = nil, append(w.written, c)
			}
		}
	}
	defer turnTo(-2)
	outer := w.turn
	defer func() { w.turn = outer }()
	abort.Check(tile.RunIterations(body, 0, walked.count, w.cursors, func(part []tile.Stmt, iteration int) error {
		if turnTo(iteration); w.updates && s.Loop.Independent {
			w.turn = &turn{outer, &walked.count, iteration}
		}
		w.env.EnterGrid(grid, depth, walked.iteration(iteration))
		w.body(part, depth+len(grid))
		return nil
	}))
}

func (w *races) wait(s *tile.Stmt) {
	sets := w.tokens[s.ID]
	if len(sets) == 0 {
		abort.With(w.routine.deadlock(s))
	}
	clock := w.clocks[w.machine.Unit(w.routine.Tokens[s.ID].Waiter).ID]
	for unit, time := range sets[0] {
		clock[unit] = max(clock[unit], time)
	}
	w.tokens[s.ID] = sets[1:]
}

func (w *races) cell(ref *tile.Ref) *cell {
	if ref.Global {
		return w.params[w.routine.Storage(ref.ID)]
	}
	return w.slots[ref.ID][w.cursors[ref.ID]]
}

func (w *races) op(s *tile.Stmt) {
	unit := w.units[s.Op]
	w.issued[unit]++
	now := access{s, unit, w.issued[unit], w.turn}
	for i := range s.Op.In {
		w.read(&s.Op.In[i], now)
	}
	out := w.cell(&s.Op.Out)
	if !w.env.Fresh(s.Op) {
		w.read(&s.Op.Out, now)
	}
	for i := range s.Op.In {
		inPlace := s.Op.Kind == tile.Map && s.Op.In[i].Equal(&s.Op.Out)
		if in := w.cell(&s.Op.In[i]); !inPlace && slices.Contains(out.overlaps, in) {
			abort.Withf("%s writes %v, which overlaps its operand %v", w.routine.quote(s), out, in)
		}
	}
	w.noteWritten(out, &s.Op.Out)
	w.write(out, now)
}

func (w *races) read(ref *tile.Ref, now access) {
	c := w.cell(ref)
	if c.spoiled != nil {
		abort.Withf("%s reads %v, which %s", w.routine.quote(now.stmt), c, c.spoiled())
	}
	w.ordered(c.write, "writes", c, now, "reads", c)
	w.readsWritten(now.stmt, ref)
	c.reads[now.unit] = now
	if c.memory != nil && c.memory.IsFIFO() {
		c.spoiled = consumed
	}
}

func consumed() string { return "is in a FIFO and has been read already" }

func (w *races) write(c *cell, now access) {
	for _, other := range c.overlaps {
		w.ordered(other.write, "writes", other, now, "writes", c)
		for _, read := range other.reads {
			w.ordered(read, "reads", other, now, "writes", c)
		}
		if other != c {
			other.spoiled = func() string { return fmt.Sprintf("%s has overwritten: it overlaps %v", w.routine.quote(now.stmt), c) }
		}
	}
	if c.memory != nil {
		w.written = append(w.written, c)
	}
	w.writes++
	c.write, c.stamp, c.spoiled = now, w.writes, nil
	clear(c.reads)
}

func (w *races) ordered(earlier access, did string, there *cell, now access, does string, here *cell) {
	if here.updated && earlier.turn.apart(now.turn) {
		return // They keep to their own parts, or else a run shows it.
	}
	inQueueOrder := earlier.unit == now.unit &&
		(does == "writes" || w.instant[now.unit] || earlier.stmt != nil && now.stmt.Op.Continues(earlier.stmt.Op))
	if !inQueueOrder && earlier.time > w.clocks[now.unit][earlier.unit] {
		abort.Withf("race: %s %s %v, with no wait after %s, which %s %v",
			w.routine.quote(now.stmt), does, here, w.routine.quote(earlier.stmt), did, there)
	}
}
