package lower

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Loops that follow each other can use the same addresses and semaphores. The later loop must then wait for the earlier
// to end, so they do only where a memory or the device's flags would run out.

// takesTurns reports whether the kernel has such loops. One with sizes is left out: the search has tiled it to fit as it is.
func (k *Kernel) takesTurns() bool {
	return len(k.Sizes) == 0 && !k.Source.Manual && hasSequence(k.Body)
}

func hasSequence(body []tile.Stmt) bool {
	loops := 0
	for _, s := range body {
		if s.Kind == tile.For {
			if loops++; loops > 1 || hasSequence(s.Body) {
				return true
			}
		}
	}
	return false
}

// parting returns the depth of the body in which one use is over before another starts, or -1.
func (u *use) parting(other *use) int {
	if other.before(u) {
		u, other = other, u
	} else if !u.before(other) {
		return -1
	}
	depth := 0
	for depth < min(u.depth, other.depth) && u.first[depth] == other.first[depth] {
		depth++
	}
	return depth
}

// mayOverlay reports whether two buffers of a memory can have the same addresses.
func (k *Kernel) mayOverlay(a, b int) bool {
	u, v := &k.uses[a], &k.uses[b]
	if !u.local || !v.local || k.Buffers[a].Replicas > 1 || k.Buffers[b].Replicas > 1 {
		return false
	}
	depth := u.parting(v)
	return depth >= 0 && (u.inTurn[depth] || u.unit != "" && u.unit == v.unit && k.Buffers[a].Slots == 1 && k.Buffers[b].Slots == 1)
}

// overlay lays out the buffers of a memory that they overflow, and reports whether they then fit. It first goes round
// the memory in text order, so that an address rests as long as it can. Failing that, it packs the largest first.
func (k *Kernel) overlay(memory *machine.Memory) bool {
	ids := slices.DeleteFunc(lists.Indices(k.Buffers), func(id int) bool { return k.Buffers[id].Memory != memory.Name })
	slices.SortStableFunc(ids, func(a, b int) int { return slices.Compare(k.uses[a].first[:], k.uses[b].first[:]) })
	if k.fill(ids, int(memory.Size), true) {
		return true
	}
	bytes := func(id int) int { return k.Buffers[id].End() - k.Buffers[id].Addr }
	slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(bytes(b), bytes(a)) })
	return k.fill(ids, int(memory.Size), false)
}

// fill gives each buffer the first gap after the one before it, if it goes round and there is one, or else the lowest.
func (k *Kernel) fill(ids []int, size int, round bool) (fits bool) {
	fits, next := true, 0
	for i, id := range ids {
		b := &k.Buffers[id]
		var live []*program.Buffer
		for _, other := range ids[:i] {
			if !k.mayOverlay(id, other) {
				live = append(live, &k.Buffers[other])
			}
		}
		slices.SortFunc(live, func(a, b *program.Buffer) int { return a.Addr - b.Addr })
		for _, from := range []int{next, 0} {
			b.Addr = from
			for _, other := range live {
				if overlap(b, other) {
					b.Addr = other.End()
				}
			}
			if b.End() <= size {
				break
			}
		}
		if fits = fits && b.End() <= size; round {
			next = b.End()
		}
	}
	return fits
}

func overlap(a, b *program.Buffer) bool {
	return a.Memory == b.Memory && a.Addr < b.End() && b.Addr < a.End()
}

// grow gives buffers more slots if all still fits. Like buffers are tried together, and then one by one if they are few.
func (k *Kernel) grow(ids []int, slots int) {
	const few = 8
	before := slices.Clone(k.Buffers)
	for _, id := range ids {
		k.Buffers[id].Slots = slots
	}
	if k.assignAddresses() {
		return
	}
	copy(k.Buffers, before)
	for i := 0; len(ids) > 1 && len(ids) <= few && i < len(ids); i++ {
		k.grow(ids[i:i+1], slots)
	}
}

// overlaysIn reports whether buffers take turns at an address in the body at the end of a path.
func (k *Kernel) overlaysIn(scope []int32) bool {
	if !k.takesTurns() {
		return false
	}
	uses := k.usesOf()
	inside := slices.DeleteFunc(lists.Indices(uses), func(id int) bool { return !slices.Equal(uses[id].first[:len(scope)], scope) })
	for i, a := range inside {
		for _, b := range inside[:i] {
			if overlap(&k.Buffers[a], &k.Buffers[b]) && uses[a].parting(&uses[b]) == len(scope) {
				return true
			}
		}
	}
	return false
}

// overwrites lists the waits by which a write keeps behind the last accesses of other buffers at its address.
func (s *synchronizer) overwrites(touched [][]access, scope []int32) (edges []edge) {
	if !s.overlaysIn(scope) {
		return nil
	}
	for to := range touched {
		var ordered []unitPair // a set covers all that its queue has done before
		for back := 1; back < len(touched) && (back <= to || len(scope) > 0); back++ {
			e := edge{from: to - back, to: to}
			if e.from < 0 {
				e.from, e.distance = e.from+len(touched), 1
			}
			for _, a := range touched[e.from] {
				for _, b := range touched[to] {
					pair := unitPair{a.op.Unit, b.op.Unit}
					if b.writes && a.storage != b.storage && max(a.storage, b.storage) < len(s.Buffers) &&
						overlap(&s.Buffers[a.storage], &s.Buffers[b.storage]) && pair.setter != pair.waiter && !slices.Contains(ordered, pair) {
						e.setter, e.waiter, e.storage = s.Machine.Unit(pair.setter).ID, s.Machine.Unit(pair.waiter).ID, a.storage
						edges, ordered = append(edges, e), append(ordered, pair)
					}
				}
			}
		}
	}
	return edges
}

// spareToken returns a semaphore of an earlier loop that can serve a body too, or -1. Loops give back all that they
// take, so its count is as it was at first.
func (s *synchronizer) spareToken(pair unitPair, initial int, scope []int32) int {
	for id, t := range s.Tokens {
		owner := s.owners[id]
		common := min(len(owner), len(scope))
		if t.Setter == pair.setter && t.Waiter == pair.waiter && t.Initial == initial && !slices.Equal(owner[:common], scope[:common]) {
			return id
		}
	}
	return -1
}

// reuseTokens replaces the semaphores that a body has just been given, from first on, by spare ones.
func (s *synchronizer) reuseTokens(first int, scope []int32, signals ...[][]tile.Stmt) {
	fresh := slices.Clone(s.Tokens[first:])
	s.Tokens = s.Tokens[:first]
	ids := make([]int, len(fresh))
	for i, t := range fresh {
		pair := unitPair{t.Setter, t.Waiter}
		shared, lockstep := s.shared[pair]
		lockstep = lockstep && shared == first+i
		if ids[i] = s.spareToken(pair, t.Initial, scope); ids[i] < 0 || lockstep {
			ids[i], s.Tokens = len(s.Tokens), append(s.Tokens, t)
		}
		if s.owners[ids[i]] = scope; lockstep {
			s.shared[pair], s.owners[ids[i]] = ids[i], nil
		}
	}
	for _, list := range slices.Concat(signals...) {
		for i := range list {
			if list[i].ID >= first {
				list[i].ID = ids[list[i].ID-first]
			}
		}
	}
}
