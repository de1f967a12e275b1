package timing

import "slices"

// path is a chain of causes that ends at some time. Paths share their past, and nil is a call's start.
type path struct {
	before  *path
	account int
	cycles  Cycles
	// jumped, by account, stands for the periods of a jump.
	jumped []Cycles
	// A link of no length marks a path as number slot of a snapshot.
	mark *accountSnapshot
	slot int
}

func (p *path) then(account int, cycles Cycles) *path {
	return &path{before: p, account: account, cycles: cycles}
}

// addUp adds a path's cycles to sums, back to a snapshot or else to the start. It returns the slot that it comes from.
func (p *path) addUp(sums []Cycles, since *accountSnapshot) int {
	for ; p != nil; p = p.before {
		if since != nil && p.mark == since {
			return p.slot
		}
		if p.cycles > 0 {
			sums[p.account] += p.cycles
		}
		for id, cycles := range p.jumped {
			sums[id] += cycles
		}
	}
	return -1
}

// slots lists the paths that the future can build on: one for each time that [engine.eachTime] visits.
func (a *accountant) slots() (slots []**path) {
	for _, q := range a.e.queues {
		lane := &a.lanes[q.lane]
		slots = append(slots, &lane.free, &lane.landed)
		for i := range lane.signals {
			slots = append(slots, &lane.signals[i])
		}
	}
	for i := range a.links {
		slots = append(slots, &a.links[i])
	}
	return slots
}

type accountSnapshot struct {
	spent []Cycles
	paths []*path // by slot
}

func (a *accountant) snapshot() *accountSnapshot {
	s := &accountSnapshot{spent: slices.Clone(a.spent)}
	for i, slot := range a.slots() {
		*slot = &path{before: *slot, mark: s, slot: i}
		s.paths = append(s.paths, *slot)
	}
	return s
}

// jump extends the paths over skipped periods. In every period, each path continues one particular path of the period
// before, and adds the same cycles to it. So its growth over many periods follows that map backwards, which soon cycles.
func (a *accountant) jump(since *accountSnapshot, times int) {
	for id, spent := range a.spent {
		if id < len(since.spent) {
			spent -= since.spent[id]
		}
		a.spent[id] += Cycles(times) * spent
	}
	slots := a.slots()
	paths, from, growth := make([]*path, len(slots)), make([]int, len(slots)), make([][]Cycles, len(slots))
	for i, slot := range slots {
		paths[i], growth[i] = *slot, make([]Cycles, len(a.keys))
		from[i] = paths[i].addUp(growth[i], since)
	}
	for i, slot := range slots {
		visits, last := walk(from, i, times)
		jumped := make([]Cycles, len(a.keys))
		for visited, count := range visits {
			for id := 0; count > 0 && id < len(jumped); id++ {
				jumped[id] += Cycles(count) * growth[visited][id]
			}
		}
		*slot = &path{before: paths[last], jumped: jumped}
	}
}

// replay extends the paths of the present snapshot as they grew between two earlier ones. The engine has already moved on.
func (a *accountant) replay(present, from, to *accountSnapshot) {
	for id, spent := range to.spent {
		if id < len(from.spent) {
			spent -= from.spent[id]
		}
		a.spent[id] += spent
	}
	for _, q := range a.e.queues {
		a.lanes[q.lane].signals = make([]*path, len(q.signals))
	}
	for i, slot := range a.slots() {
		growth := make([]Cycles, len(a.keys))
		*slot = &path{before: present.paths[to.paths[i].addUp(growth, from)], jumped: growth}
	}
}

// walk follows next for so many steps. It returns how often each place is left, and where it ends.
func walk(next []int, at, steps int) (visits []int, end int) {
	visits = make([]int, len(next))
	var trail []int
	for ; steps > 0; steps-- {
		if first := slices.Index(trail, at); first >= 0 {
			cycle := trail[first:]
			for i, place := range cycle {
				visits[place] += (steps + len(cycle) - 1 - i) / len(cycle)
			}
			return visits, cycle[steps%len(cycle)]
		}
		visits[at]++
		trail, at = append(trail, at), next[at]
	}
	return visits, at
}
