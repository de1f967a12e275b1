package timing

import (
	"encoding/binary"
	"math"
	"slices"

	"npulab/npu/tile"
)

// longestPeriod is how many states of a loop are remembered. Past that the loop
// is not settling, and keys cost more than steps, so looking pauses for a while.
const longestPeriod = 128

// longestPattern is the same for an uneven loop. Its iterations hold loops, so keys cost little beside them.
const longestPattern = 1 << 14

// loop is a loop of the routine being timed. Nested loops that are distributed over cores together, a grid, count as one.
type loop struct {
	grid []*tile.Loop
	body []tile.Stmt
	// position numbers it among the loops of the body that it is in, and loops counts those of its own.
	position, loops int
	sizes           []sizes
	// depth counts the routine's loops around it, and level counts a grid of those as one.
	depth, level int
	lag          int // how many iterations its last pipeline stage runs behind its first
	// leader is the first queue that has work in the loop. The state is looked at when it starts an iteration.
	leader *queue
	history
	marks map[string]trailMark // of all its runs
}

// history holds the states seen in one run of a loop.
type history struct {
	seen           map[string]*snapshot
	pause, backoff int
	trail          *trail
	settled        bool
}

type snapshot struct {
	now        Cycles
	iterations []int // by queue
	counters   []Cycles
	logged     int
	accounts   *accountSnapshot
}

// trySkip jumps ahead if the engine has been in this state before, but for
// the time and for each queue's iteration in l. All that follows then repeats, until
// some queue would reach the last iteration, whose tiles may be smaller, or one that breaks an uneven loop's pattern.
func (e *engine) trySkip(l *loop) {
	if !l.leader.inside(l) || l.leader.courses[l.level].trips-l.leader.iteration[l.level] < 3 {
		return
	}
	if l.pause > 0 {
		l.pause--
		return
	}
	now := e.snapshot(l)
	key := e.state(l, true)
	uneven := l.leader.courses[l.level].order != nil
	if before := l.seen[string(key)]; before != nil && (e.jump(l, before, now) || !uneven) {
		if clear(l.seen); l.trail != nil {
			l.trail.settled = true
		}
		l.trail, l.settled = nil, true
		return
	}
	if len(l.seen) == longestPeriod && !uneven || len(l.seen) == longestPattern {
		l.backoff = 2*l.backoff + longestPeriod
		l.seen, l.pause = nil, l.backoff
	}
	if l.seen == nil {
		l.seen = map[string]*snapshot{}
	}
	l.seen[string(key)] = now
}

func (e *engine) snapshot(l *loop) *snapshot {
	s := &snapshot{now: e.now, counters: slices.Clone(e.counters), iterations: make([]int, len(e.queues))}
	for i, q := range e.queues {
		e.logStall(q) // so that a period's entries hold all of its stalls and no more
		s.iterations[i] = q.iteration[l.level]
	}
	if e.log != nil {
		s.logged = len(*e.log)
	}
	if e.why != nil {
		s.accounts = e.why.snapshot()
	}
	return s
}

// eachTime visits every time that the engine holds. The key and the jump both
// use it, so that neither can miss one.
func (e *engine) eachTime(visit func(*Cycles)) {
	for _, q := range e.queues {
		visit(&q.free)
		visit(&q.landed)
		for i := range q.signals {
			visit(&q.signals[i].at)
		}
	}
	for i := range e.links {
		visit(&e.links[i])
	}
}

// state encodes all that the future depends on, but for the iterations of l, with times relative to now.
// Without the outer loops it is what the future depends on while the queues stay where they are, inside l or outside it.
func (e *engine) state(l *loop, outer bool) []byte {
	key := e.key[:0]
	put := func(v int) { key = binary.AppendUvarint(key, uint64(v)) }
	for _, q := range e.queues {
		put(q.pc)
		for level, open := range q.open {
			switch {
			case open == l:
				put(min(q.iteration[level], l.lag)) // the first iterations lack the later stages
				put(q.courses[level].laps[0].sizes)
			case outer:
				put(q.iteration[level])
			}
		}
		put(len(q.signals))
		for _, s := range q.signals {
			put(s.token)
		}
	}
	if order := l.leader.courses[l.level].order; order != nil {
		put(int(order[l.leader.iteration[l.level]]))
	}
	for _, count := range e.tokens {
		put(count)
	}
	e.eachTime(func(t *Cycles) { put(int(max(*t-e.now, 0))) })
	e.key = key
	return key
}

func (e *engine) jump(l *loop, before, now *snapshot) (jumped bool) {
	period, times := now.now-before.now, math.MaxInt
	for i, q := range e.queues {
		if gain := now.iterations[i] - before.iterations[i]; q.inside(l) && gain > 0 {
			end := q.courses[l.level].repeatsUntil(before.iterations[i]-l.lag, gain)
			times = min(times, (end-1-q.iteration[l.level])/gain)
		}
	}
	if times < 1 || period == 0 {
		return false
	}
	times = min(times, int(maxCycles/period)+1)
	shift := Cycles(times) * period
	e.now += shift
	e.eachTime(func(t *Cycles) { *t += shift })
	for i, q := range e.queues {
		if q.inside(l) {
			q.iteration[l.level] += times * (now.iterations[i] - before.iterations[i])
		}
		if q.stalledSince >= 0 {
			q.stalledSince = e.now
		}
	}
	for i := range e.counters {
		e.counters[i] += Cycles(times) * (now.counters[i] - before.counters[i])
	}
	if e.why != nil {
		e.why.jump(before.accounts, times)
	}
	if e.log != nil {
		*e.log = append(*e.log, Entry{Repeat: &Repeat{before.logged, now.logged, int64(times), period}})
	}
	return true
}
