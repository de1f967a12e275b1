package timing

import (
	"slices"
	"sort"
)

// The iterations of an uneven loop are stepped, and on each the loop inside must settle again, which may take long.
// But it mostly goes the same way. So the timer keeps the states that an innermost loop has passed through, and on
// meeting one again it moves on to a later one, as far as the trip count allows. Like a jump, that is exact.

// shortestReplay is the fewest iterations that are worth a record.
const shortestReplay = 6

// trail is the states of one run of a loop, between which no queue entered it, left it, or moved outside it.
type trail struct {
	points []point
	// settled says that it ends in a steady state.
	settled bool
}

type point struct {
	*snapshot
	queues []position
	tokens []int
	links  []Cycles
}

// position is what can change of a queue along a trail.
type position struct {
	pc, stage, moves int
	free, landed     Cycles
	signals          []signal
	stalled          bool
}

type trailMark struct {
	*trail
	at int
}

// mayReplay reports whether l is an innermost loop in an uneven one, with no queue near its end.
func (e *engine) mayReplay(l *loop) bool {
	leader := l.leader
	return l.loops == 0 && !l.settled && leader.inside(l) &&
		leader.courses[l.level].trips-leader.iteration[l.level] >= shortestReplay &&
		slices.ContainsFunc(leader.courses[:l.level], func(c *course) bool { return c.order != nil }) &&
		!slices.ContainsFunc(e.queues, func(q *queue) bool { return q.inside(l) && q.iteration[l.level] >= q.courses[l.level].trips-1 })
}

func (e *engine) tryReplay(l *loop) {
	if !e.mayReplay(l) {
		l.trail = nil
		return
	}
	here := e.point(l)
	key := string(e.state(l, false))
	mark, known := l.marks[key]
	if known && mark.trail != l.trail {
		from, later := &mark.points[mark.at], mark.points[mark.at+1:]
		reach := sort.Search(len(later), func(i int) bool { return !e.fits(l, from, &later[i]) })
		// A short trail gives way to a longer one, or there would be one for each trip count.
		left := l.leader.courses[l.level].trips - l.leader.iteration[l.level]
		if reach > 0 && (mark.settled || reach < len(later) || reach >= min(left/2, shortestReplay)) {
			to := &later[reach-1]
			if e.replay(l, from, to); e.why != nil {
				e.why.replay(here.accounts, from.accounts, to.accounts)
			}
			l.trail, l.settled = nil, mark.settled
			return
		}
	}
	if l.trail == nil || !slices.EqualFunc(here.queues, l.trail.points[len(l.trail.points)-1].queues, func(a, b position) bool { return a.moves == b.moves }) {
		l.trail = &trail{}
	}
	if l.marks == nil || len(l.marks) == longestPattern {
		l.marks = map[string]trailMark{}
	}
	if mark.trail != l.trail {
		l.marks[key] = trailMark{l.trail, len(l.trail.points)}
	}
	if l.trail.points = append(l.trail.points, here); len(l.trail.points) == longestPattern {
		l.trail, l.settled = nil, true
	}
}

func (e *engine) point(l *loop) point {
	p := point{e.snapshot(l), make([]position, len(e.queues)), slices.Clone(e.tokens), slices.Clone(e.links)}
	for i, q := range e.queues {
		p.queues[i] = position{q.pc, q.stage[l.level], q.steps, q.free, q.landed, slices.Clone(q.signals), q.stalledSince >= 0}
		if q.inside(l) {
			p.queues[i].moves = -1 - q.entered
		}
	}
	return p
}

// fits reports whether a stretch of a trail keeps all queues short of the loop's last iteration.
func (e *engine) fits(l *loop, from, to *point) bool {
	for i, q := range e.queues {
		if q.inside(l) && q.iteration[l.level]+to.iterations[i]-from.iterations[i] >= q.courses[l.level].trips-1 {
			return false
		}
	}
	return true
}

func (e *engine) replay(l *loop, from, to *point) {
	shift := e.now - from.now
	e.now = to.now + shift
	copy(e.tokens, to.tokens)
	copy(e.links, to.links)
	for i, q := range e.queues {
		was := &to.queues[i]
		q.pc, q.free, q.landed, q.signals, q.stalledSince = was.pc, was.free, was.landed, append(q.signals[:0], was.signals...), -1
		if q.inside(l) {
			q.stage[l.level] = was.stage
			q.iteration[l.level] += to.iterations[i] - from.iterations[i]
		}
		if was.stalled {
			q.stalledSince = e.now
		}
	}
	e.eachTime(func(t *Cycles) { *t += shift })
	for i := range e.counters {
		e.counters[i] += to.counters[i] - from.counters[i]
	}
	if e.log != nil {
		*e.log = append(*e.log, Entry{Repeat: &Repeat{from.logged, to.logged, 1, shift}})
	}
}
