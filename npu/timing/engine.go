package timing

import (
	"context"
	"fmt"
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// engine steps the queues of one call through time.
type engine struct {
	site   site
	whole  lap // the routine's body
	loops  int // in that
	now    Cycles
	queues []*queue
	tokens []int
	links  []Cycles // when each is next free

	// counters holds busy and stalled, so that a jump can scale them together.
	counters      []Cycles
	busy, stalled []Cycles
	log           *[]Entry    // nil if nothing is recorded
	why           *accountant // likewise

	turned []*loop // loops whose leader has started a new iteration at this instant
	key    []byte
}

// starting is how long a call takes to start. The ids of picked parameters must arrive from global memory before any address is known.
func (t *Timer) starting(r *program.Routine) Cycles {
	cycles := t.machine.CallCycles
	if r.Picks() {
		cycles += memoryAccess{memory: t.machine.Global}.readLatency()
	}
	return Cycles(cycles)
}

func (t *Timer) run(ctx context.Context, r *program.Routine, call *tile.Call, start Cycles, log *[]Entry) (*CallResult, error) {
	units := len(t.machine.Units)
	e := &engine{site: t.site(r, call), now: start + t.starting(r), log: log, links: make([]Cycles, countLinks(t.machine)), counters: make([]Cycles, 2*units)}
	e.whole.site = e.site
	e.busy, e.stalled = e.counters[:units], e.counters[units:]
	for lane := range units {
		e.queues = append(e.queues, &queue{lane: lane, stalledSince: -1})
	}
	for _, token := range r.Tokens {
		e.tokens = append(e.tokens, token.Initial)
	}
	e.project(r.Body, nil)
	e.queues = slices.DeleteFunc(e.queues, func(q *queue) bool { return len(q.code) == 0 })
	if t.accounts != nil {
		e.why = newAccountant(e)
	}

	for instants := 0; ; instants++ {
		if instants%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		e.settle()
		for _, l := range e.turned {
			if !t.Stepped {
				e.tryReplay(l)
				e.trySkip(l)
			}
		}
		e.turned = e.turned[:0]
		if e.now > maxCycles {
			return nil, errTooLong
		}
		if !e.advance() {
			break
		}
	}
	end := start + t.starting(r)
	for _, q := range e.queues {
		if q.pc < len(q.code) {
			return nil, fmt.Errorf("routine %s deadlocks on token %s", r.Name, r.Tokens[q.code[q.pc].token].Name)
		}
		end = max(end, q.landed)
	}
	result := &CallResult{Cycles: end - start, Starting: t.starting(r), Busy: e.busy, Stalled: e.stalled}
	if e.why != nil {
		t.accounts[result] = e.why.close(end)
	}
	return result, nil
}

// settle does all that can happen at this instant.
func (e *engine) settle() {
	for moved := true; moved; {
		moved = false
		for _, q := range e.queues {
			for q.free <= e.now && q.pc < len(q.code) && e.step(q) {
				moved, q.steps = true, q.steps+1
			}
			for len(q.signals) > 0 && q.signals[0].at <= e.now {
				if e.why != nil {
					e.why.arrive(q)
				}
				e.tokens[q.signals[0].token]++
				q.signals, moved = slices.Delete(q.signals, 0, 1), true
			}
		}
	}
}

// advance moves to the next instant at which anything can happen, if there is one.
func (e *engine) advance() bool {
	next := e.now
	consider := func(t Cycles) {
		if t > e.now && (next == e.now || t < next) {
			next = t
		}
	}
	for _, q := range e.queues {
		consider(q.free)
		if len(q.signals) > 0 {
			consider(q.signals[0].at)
		}
	}
	for _, q := range e.queues {
		if q.stalledSince >= 0 {
			e.stalled[q.lane] += next - e.now
			if e.why != nil {
				e.why.stall(q, next-e.now)
			}
		}
	}
	moved := next > e.now
	e.now = next
	return moved
}

// step runs a queue's next instruction, unless it must wait.
func (e *engine) step(q *queue) bool {
	switch in := &q.code[q.pc]; in.opcode {
	case execute:
		e.execute(q, e.lap(q).price(in))
	case set:
		if e.why != nil {
			e.why.set(q, in.latency)
		}
		q.signals = append(q.signals, signal{in.token, max(e.now, q.landed) + in.latency})
	case wait:
		if e.tokens[in.token] == 0 {
			if q.stalledSince < 0 {
				q.stalledSince = e.now
			}
			return false
		}
		if e.why != nil {
			e.why.pass(q, in.token)
		}
		e.tokens[in.token]--
		e.logStall(q)
		q.stalledSince = -1
	case enterLoop:
		l := in.loop
		c := e.lap(q).course(l)
		if c.trips == 0 {
			q.pc = in.target
			return true
		}
		q.open, q.courses[l.level], q.iteration[l.level], q.stage[l.level] = append(q.open, l), c, 0, 0
		if q.entered++; l.leader == q {
			l.history = history{}
		}
	case startStage:
		level := in.loop.level
		q.stage[level] = in.stage
		if iteration := q.iteration[level] - in.stage; iteration < 0 || iteration >= q.courses[level].trips {
			q.pc = in.target
			return true
		}
	case endLoop:
		l := in.loop
		if q.onLastIteration(l.level) {
			q.open = q.open[:l.level]
			break
		}
		q.iteration[l.level]++
		q.pc = in.target
		if l.leader == q && !slices.Contains(e.turned, l) {
			e.turned = append(e.turned, l)
		}
		return true
	}
	q.pc++
	return true
}

func (e *engine) execute(q *queue, p *price) {
	if e.why != nil {
		e.why.execute(q, p)
	}
	end := e.now + p.cycles
	for _, claim := range p.links {
		e.links[claim.link] = max(e.links[claim.link], e.now) + claim.cycles
		end = max(end, e.links[claim.link])
	}
	q.free, q.landed = end, max(q.landed, end+p.latency)
	for _, lane := range q.code[q.pc].lanes {
		e.busy[lane] += end - e.now
		if e.log != nil {
			*e.log = append(*e.log, Entry{Span: Span{Lane: lane, Start: e.now, End: end}})
		}
	}
}

// logStall records a blocked queue's stall up to now.
func (e *engine) logStall(q *queue) {
	if q.stalledSince < 0 || q.stalledSince == e.now {
		return
	}
	if e.log != nil {
		setter := e.site.machine.Unit(e.site.routine.Tokens[q.code[q.pc].token].Setter)
		*e.log = append(*e.log, Entry{Span: Span{Lane: q.lane, Start: q.stalledSince, End: e.now, Stalled: true, Awaited: setter.ID}})
	}
	q.stalledSince = e.now
}
