package timing

import (
	"context"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Cause is a way in which a statement spends time.
type Cause string

// The causes.
const (
	// Working is an operation's time on its unit, with nothing in its way.
	Working Cause = "work"
	// Bandwidth is what a memory needs beyond that for the operation's own bytes, on all the cores that share it.
	Bandwidth Cause = "bandwidth"
	// Contention is time behind other units' traffic to a memory.
	Contention Cause = "contention"
	// Blocked is time at a wait whose semaphore has not been set yet.
	Blocked Cause = "token"
	// Latency is time while a result, or the set that follows it, is on its way.
	Latency Cause = "latency"
)

// Account is the time that one statement spends for one cause in a call.
type Account struct {
	Stmt  *tile.Stmt
	Cause Cause
	// Memory is that of Bandwidth and Contention.
	Memory string
	// Spent is time of the statement's unit, and Critical is time on the critical path:
	// the chain of operations, each started by the end of the one before, that ends last.
	Spent, Critical Cycles
}

// Accounts times a program, and says for each call where the cycles go. Like calls share one list.
// A call's Critical cycles add up to its time, less the device's cost of a call.
func (t *Timer) Accounts(ctx context.Context, p *program.Program) (*Result, [][]Account, error) {
	keeping := *t
	keeping.accounts = map[*CallResult][]Account{}
	result, err := keeping.Program(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	return result, lists.Map(result.Calls, func(call *CallResult) []Account { return keeping.accounts[call] }), nil
}

// accountant does critical-path analysis. Beside each time that the engine holds, it keeps the chain of causes that leads to it.
type accountant struct {
	e     *engine
	ids   map[Account]int // by an account with no time in it
	keys  []Account
	spent []Cycles

	lanes   []lanePaths
	links   []*path
	arrived []*path // by token: the latest set to reach its waiter
}

type lanePaths struct {
	free, landed *path
	signals      []*path
	arrived      *path // at this instant
}

func newAccountant(e *engine) *accountant {
	return &accountant{
		e: e, ids: map[Account]int{}, lanes: make([]lanePaths, len(e.busy)),
		links: make([]*path, len(e.links)), arrived: make([]*path, len(e.tokens)),
	}
}

const noLink = -1

// account numbers an account of the statement that a queue is at.
func (a *accountant) account(q *queue, cause Cause, link int) int {
	key := Account{Stmt: q.code[q.pc].stmt, Cause: cause}
	if link != noLink {
		key.Memory = linkName(a.e.site.machine, link)
	}
	id, ok := a.ids[key]
	if !ok {
		id = len(a.keys)
		a.ids[key], a.keys, a.spent = id, append(a.keys, key), append(a.spent, 0)
	}
	return id
}

func (a *accountant) spend(q *queue, cause Cause, link int, cycles Cycles) {
	if cycles > 0 {
		id := a.account(q, cause, link)
		a.spent[id] += cycles
	}
}

// execute accounts for an operation. It runs just before [engine.execute], and must claim links in the same way.
func (a *accountant) execute(q *queue, p *price) {
	now, lane := a.e.now, &a.lanes[q.lane]
	free, own := slices.Clone(a.e.links), make([]Cycles, len(a.e.links))
	end, alone, binding, slowest := now+p.cycles, p.cycles, noLink, noLink
	ending := lane.free.then(a.account(q, Working, noLink), p.cycles)
	for _, claim := range p.links {
		link := claim.link
		if free[link] <= now {
			free[link], a.links[link] = now, lane.free
		}
		free[link] += claim.cycles
		a.links[link] = a.links[link].then(a.account(q, Bandwidth, link), claim.cycles)
		if free[link] > end {
			end, ending, binding = free[link], a.links[link], link
		}
		if own[link] += claim.cycles; own[link] > alone {
			alone, slowest = own[link], link
		}
	}
	a.spend(q, Working, noLink, p.cycles)
	a.spend(q, Bandwidth, slowest, alone-p.cycles)
	a.spend(q, Contention, binding, end-now-alone)
	if lane.free = ending; end+p.latency > q.landed {
		lane.landed = ending.then(a.account(q, Latency, noLink), p.latency)
	}
}

func (a *accountant) set(q *queue, latency Cycles) {
	lane := &a.lanes[q.lane]
	from := lane.free
	if q.landed > a.e.now {
		from = lane.landed
	}
	lane.signals = append(lane.signals, from.then(a.account(q, Latency, noLink), latency))
}

func (a *accountant) arrive(q *queue) {
	lane := &a.lanes[q.lane]
	// A unit's sets arrive in order, so one that is overdue has come with the one before.
	if q.signals[0].at == a.e.now {
		lane.arrived = lane.signals[0]
	}
	a.arrived[q.signals[0].token], lane.signals = lane.arrived, lane.signals[1:]
}

// pass is told of a wait that takes its token. If it has stalled, the path goes on from the setter.
func (a *accountant) pass(q *queue, token int) {
	if q.stalledSince >= 0 && q.stalledSince < a.e.now {
		a.lanes[q.lane].free = a.arrived[token]
	}
}

func (a *accountant) stall(q *queue, cycles Cycles) {
	cause := Blocked
	for _, setter := range a.e.queues {
		if slices.ContainsFunc(setter.signals, func(s signal) bool { return s.token == q.code[q.pc].token }) {
			cause = Latency
		}
	}
	a.spend(q, cause, noLink, cycles)
}

// close returns the accounts of a call that has ended.
func (a *accountant) close(end Cycles) (accounts []Account) {
	critical := make([]Cycles, len(a.keys))
	if last := slices.IndexFunc(a.e.queues, func(q *queue) bool { return q.landed == end }); last >= 0 {
		a.lanes[a.e.queues[last].lane].landed.addUp(critical, nil)
	}
	for id, account := range a.keys {
		if account.Spent, account.Critical = a.spent[id], critical[id]; account.Spent+account.Critical > 0 {
			accounts = append(accounts, account)
		}
	}
	return accounts
}
