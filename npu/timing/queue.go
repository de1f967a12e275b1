package timing

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/tile"
)

// queue is one unit's share of a routine, as flat code, and how far it has got.
type queue struct {
	lane int
	code []instruction
	pc   int
	// steps counts the instructions that it has run, and entered the loops.
	steps, entered int

	open []*loop // the loops that it is inside
	// For each open loop: its course, the current iteration, and the stage of a software pipeline that is running.
	// The iteration is the first stage's, so it passes the trip count while the later stages finish.
	courses          [tile.MaxDepth]*course
	iteration, stage [tile.MaxDepth]int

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
	startStage // of a loop that has several
	endLoop
)

type instruction struct {
	opcode opcode
	token  int
	loop   *loop
	// target is where enterLoop and startStage go to skip their loop or stage, and where endLoop goes back to.
	stage   int
	target  int
	latency Cycles // of a set
	stmt    *tile.Stmt
	// lanes are those that an operation keeps busy: its unit's, and its sharers'.
	lanes []int
	// prices has an entry for each of the enclosing loop's sizes.
	prices []*price
}

// price is an operation's cost for a whole wave.
type price struct {
	cycles, latency Cycles
	links           []linkClaim
}

// project appends to each queue the statements that are its own, and the loops around them.
// They lie inside the given loop, or none.
func (e *engine) project(body []tile.Stmt, around *loop) {
	m, level, depth := e.site.machine, 0, 0
	loops := &e.loops
	if around != nil {
		level, depth, loops = around.level+1, around.depth+len(around.grid), &around.loops
	}
	emit := func(unit string, in instruction) {
		q := e.queues[m.Unit(unit).ID]
		q.code = append(q.code, in)
	}
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Do:
			lanes := lists.Map(s.Op.Units(), func(unit string) int { return m.Unit(unit).ID })
			emit(s.Op.Unit, instruction{opcode: execute, stmt: s, lanes: lanes})
		case tile.Set:
			t := &e.site.routine.Tokens[s.ID]
			emit(t.Setter, instruction{opcode: set, stmt: s, token: s.ID, latency: Cycles(m.SignalLatency(m.Unit(t.Setter), m.Unit(t.Waiter)))})
		case tile.Wait:
			emit(e.site.routine.Tokens[s.ID].Waiter, instruction{opcode: wait, stmt: s, token: s.ID})
		case tile.For:
			grid, inner := tile.Grid(s)
			e.projectLoop(&loop{grid: grid, body: inner, level: level, depth: depth, position: *loops})
			*loops++
		}
	}
}

func (e *engine) projectLoop(l *loop) {
	starts, marks := make([]int, 2*len(e.queues)), 1
	starts, stageStarts := starts[:len(e.queues)], starts[len(e.queues):]
	for i, q := range e.queues {
		starts[i], q.code = len(q.code), append(q.code, instruction{opcode: enterLoop, loop: l})
	}
	stages := tile.Stages(l.body)
	if l.lag = len(stages) - 1; l.lag == 0 {
		e.project(l.body, l)
	} else {
		for stage, part := range stages {
			for i, q := range e.queues {
				stageStarts[i], q.code = len(q.code), append(q.code, instruction{opcode: startStage, loop: l, stage: stage})
			}
			e.project(part, l)
			for i, q := range e.queues {
				q.code[stageStarts[i]].target = len(q.code)
			}
			marks++
		}
	}
	for i, q := range slices.Backward(e.queues) {
		if len(q.code) == starts[i]+marks {
			q.code = q.code[:starts[i]]
			continue
		}
		q.code, l.leader = append(q.code, instruction{opcode: endLoop, loop: l, target: starts[i] + 1}), q
		q.code[starts[i]].target = len(q.code)
	}
}

func (q *queue) inside(l *loop) bool { return l.level < len(q.open) && q.open[l.level] == l }

func (q *queue) onLastIteration(level int) bool {
	return q.iteration[level]-q.stage[level] == q.courses[level].trips-1
}

// lap returns where a queue is, as far as cost can depend on it.
func (e *engine) lap(q *queue) *lap {
	level := len(q.open) - 1
	if level < 0 {
		return &e.whole
	}
	return q.courses[level].lap(q.iteration[level] - q.stage[level])
}

func (p *lap) price(in *instruction) *price {
	if p.sizes >= len(in.prices) {
		in.prices = append(in.prices, make([]*price, p.sizes+1-len(in.prices))...)
	}
	if in.prices[p.sizes] == nil {
		s, c := &p.site, cost{}
		s.cost(&c, in.stmt.Op)
		in.prices[p.sizes] = &price{cycles: s.unitCycles(&c), latency: c.latency, links: s.claims(nil, &c)}
	}
	return in.prices[p.sizes]
}
