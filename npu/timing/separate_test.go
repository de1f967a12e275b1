package timing

import (
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// SeparateCores times a call with every core's own queues, tiles and tokens, and no
// skipping. It shares only the cost of one instruction with the timer, and is the oracle for waves.
func (t *Timer) SeparateCores(r *program.Routine, call *tile.Call) Cycles {
	o := &oracle{site: t.site(r, call), queues: map[[2]int]*ownQueue{}, sets: map[[2]int][]Cycles{}, shared: map[resource]Cycles{}}
	o.group = o.machine.Groups[0]
	o.unroll(r.Body, 0, 0)
	var end Cycles
	for {
		var next *ownQueue
		for moved := true; moved; {
			moved = false
			for _, q := range o.order {
				moved = o.passSignals(q) || moved
			}
		}
		for _, q := range o.order {
			if len(q.steps) > 0 && q.steps[0].stmt.Kind == tile.Do && (next == nil || q.free < next.free) {
				next = q
			}
		}
		if next == nil {
			return end + Cycles(o.machine.CallCycles)
		}
		o.execute(next)
		end = max(end, next.landed)
	}
}

type oracle struct {
	site
	group     *machine.Group
	queues    map[[2]int]*ownQueue // by core and unit
	order     []*ownQueue
	sets      map[[2]int][]Cycles // by core and token: when each arrives
	shared    map[resource]Cycles // when each is next free
	iteration int
}

// resource is one copy of a link, or of a unit if link is negative.
type resource struct{ link, unit, copy int }

type ownQueue struct {
	core         int
	unit         *machine.Unit
	steps        []ownStep
	free, landed Cycles
}

type ownStep struct {
	stmt *tile.Stmt
	price
}

func (o *oracle) push(core int, unit string, step ownStep) {
	u := o.machine.Unit(unit)
	if o.queues[[2]int{core, u.ID}] == nil {
		o.order = append(o.order, &ownQueue{core: core, unit: u})
		o.queues[[2]int{core, u.ID}] = o.order[len(o.order)-1]
	}
	q := o.queues[[2]int{core, u.ID}]
	q.steps = append(q.steps, step)
}

func (o *oracle) unroll(body []tile.Stmt, depth, core int) {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Do:
			var c cost
			o.cost(&c, s.Op)
			o.push(core, s.Op.Unit, ownStep{s, price{cycles: o.unitCycles(&c), latency: c.latency, links: o.claims(nil, &c)}})
		case tile.Set:
			o.push(core, o.routine.Tokens[s.ID].Setter, ownStep{stmt: s})
		case tile.Wait:
			if key := [2]int{core, s.ID}; o.sets[key] == nil {
				o.sets[key] = make([]Cycles, o.routine.Tokens[s.ID].Initial)
			}
			o.push(core, o.routine.Tokens[s.ID].Waiter, ownStep{stmt: s})
		case tile.For:
			grid, _ := tile.Grid(s)
			_ = tile.RunIterations(s.Body, 0, o.env.TripCount(s.Loop), nil, func(part []tile.Stmt, iteration int) error {
				if o.env.Enter(s.Loop, depth, iteration); s.Loop.Across != "" && len(grid) == 1 {
					o.group = o.machine.Group(s.Loop.Across)
					core, o.iteration = o.iteration%o.group.Copies, o.iteration+1
				}
				o.unroll(part, depth+1, core)
				return nil
			})
		}
	}
}

// passSignals runs a queue's sets, and those waits whose sets have been issued.
func (o *oracle) passSignals(q *ownQueue) (moved bool) {
	for ; len(q.steps) > 0; q.steps, moved = q.steps[1:], true {
		s := q.steps[0].stmt
		switch key := [2]int{q.core, s.ID}; {
		case s.Kind == tile.Set:
			latency := o.machine.SignalLatency(q.unit, o.machine.Unit(o.routine.Tokens[s.ID].Waiter))
			o.sets[key] = append(o.sets[key], max(q.free, q.landed)+Cycles(latency))
		case s.Kind == tile.Wait && len(o.sets[key]) > 0:
			q.free, o.sets[key] = max(q.free, o.sets[key][0]), o.sets[key][1:]
		default:
			return moved
		}
	}
	return moved
}

func (o *oracle) execute(q *ownQueue) {
	p, start := q.steps[0].price, q.free
	take := func(r resource, owner *machine.Group, cycles Cycles) Cycles {
		r.copy = q.core / o.group.Sharers(owner)
		o.shared[r] = max(o.shared[r], start) + cycles
		return o.shared[r]
	}
	q.free = take(resource{link: -1, unit: q.unit.ID}, q.unit.Group, p.cycles)
	for _, claim := range p.links {
		owner := o.machine.Groups[0]
		if claim.link < len(o.machine.Memories) {
			owner = o.machine.Memories[claim.link].Group
		}
		q.free = max(q.free, take(resource{link: claim.link}, owner, claim.cycles))
	}
	q.landed, q.steps = max(q.landed, q.free+p.latency), q.steps[1:]
}
