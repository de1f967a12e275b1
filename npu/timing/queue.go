package timing

import (
	"slices"

	"npulab/npu/tile"
)

// queue is one unit's share of a routine, as flat code, and how far it has got.
type queue struct {
	lane int
	code []instruction
	pc   int

	open  []*loop // the loops that it is inside
	trip  [tile.MaxDepth]int
	trips [tile.MaxDepth]int

	free    Cycles // when the unit can take its next instruction
	landed  Cycles // when its results so far are all in place
	signals []signal
	// stalledSince is -1 unless the queue is blocked on a wait.
	stalledSince Cycles
}

// signal is a set on its way to the waiter.
type signal struct {
	token int
	at    Cycles
}

type opcode int

const (
	execute opcode = iota
	set
	wait
	enterLoop
	endLoop
)

type instruction struct {
	opcode opcode
	token  int
	loop   *loop
	body   int // of endLoop: where the loop's body starts
	op     *tile.Op
	// prices has an entry for each combination of enclosing loops on their last trip.
	prices []*price
}

// price is an operation's cost for a whole wave.
type price struct {
	cycles, latency Cycles
	links           []linkClaim
}

type linkClaim struct {
	memory int
	cycles Cycles
}

// project appends to each queue the statements that are its own, and the loops around them.
func (e *engine) project(body []tile.Stmt, depth int) {
	emit := func(unit string, in instruction) {
		q := e.queues[e.site.machine.Unit(unit).ID]
		q.code = append(q.code, in)
	}
	for _, s := range body {
		switch s.Kind {
		case tile.Do:
			emit(s.Op.Unit, instruction{opcode: execute, op: s.Op, prices: make([]*price, 1<<depth)})
		case tile.Set:
			emit(e.site.routine.Tokens[s.ID].Setter, instruction{opcode: set, token: s.ID})
		case tile.Wait:
			emit(e.site.routine.Tokens[s.ID].Waiter, instruction{opcode: wait, token: s.ID})
		case tile.For:
			e.projectLoop(&loop{Loop: s.Loop, depth: depth}, s.Body)
		}
	}
}

func (e *engine) projectLoop(l *loop, body []tile.Stmt) {
	starts := make([]int, len(e.queues))
	for i, q := range e.queues {
		q.code = append(q.code, instruction{opcode: enterLoop, loop: l})
		starts[i] = len(q.code)
	}
	e.project(body, l.depth+1)
	for i, q := range slices.Backward(e.queues) {
		if len(q.code) == starts[i] {
			q.code = q.code[:starts[i]-1]
			continue
		}
		q.code = append(q.code, instruction{opcode: endLoop, loop: l, body: starts[i]})
		l.leader = q
	}
}

func (q *queue) inside(l *loop) bool { return l.depth < len(q.open) && q.open[l.depth] == l }

func (q *queue) onLastTrip(depth int) bool { return q.trip[depth] == q.trips[depth]-1 }

// site returns the queue's position, as far as cost can depend on it.
func (q *queue) site(s site) site {
	for depth, l := range q.open {
		s.enterWave(l.Loop, depth, q.onLastTrip(depth))
	}
	return s
}

func (q *queue) price(in *instruction, call site) *price {
	edges := 0
	for depth := range q.open {
		if q.onLastTrip(depth) {
			edges |= 1 << depth
		}
	}
	if in.prices[edges] == nil {
		s, c := q.site(call), cost{}
		s.cost(&c, in.op)
		p := &price{cycles: s.unitCycles(&c), latency: c.latency}
		for _, a := range c.accesses {
			if cycles := s.linkCycles(a); cycles > 0 {
				p.links = append(p.links, linkClaim{a.memory.ID, cycles})
			}
		}
		in.prices[edges] = p
	}
	return in.prices[edges]
}
