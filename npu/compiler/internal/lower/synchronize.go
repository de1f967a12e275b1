package lower

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Synchronize makes each statement wait for the one before it, by semaphores between their units.
func Synchronize(k *Kernel) error {
	insertWaits(k, true)
	return nil
}

type synchronizer struct {
	*Kernel
	serial bool
	// owners has the body that last used each semaphore. It is nil until loops that follow each other must share them.
	owners map[int][]int32
	// frugal lets one semaphore serve all waits between two units in a body.
	frugal bool
	// lockstep has, for each pair of units, the loop depth down to which all waits share one semaphore, as a last resort.
	// That one is set just before each wait, so the waiter waits for all that the setter has been given so far.
	lockstep map[unitPair]int
	shared   map[unitPair]int
	// independent says which of the loops around the body in hand are.
	independent [tile.MaxDepth + 1]bool
}

type unitPair struct{ setter, waiter string }

func insertWaits(k *Kernel, serial bool) {
	if len(k.Tokens) > 0 || slices.ContainsFunc(k.Buffers, func(b program.Buffer) bool { return b.Slots > 1 }) {
		k.Body = withoutWaits(k.Body)
	}
	k.usesOf()
	bare, s := k.Body, &synchronizer{Kernel: k, serial: serial}
	for again := true; again; again = s.economize() {
		k.Tokens = nil
		clear(s.shared)
		k.Body = s.body(bare, nil)
	}
	if serial && k.Machine.CheckTokens(k.Tokens) != nil { // waits that no data needs join more pairs of units than there are flags
		insertWaits(k, false)
	}
}

// economize makes the next attempt use fewer semaphores. It reports false if they are few enough, or cannot be fewer.
func (s *synchronizer) economize() bool {
	if s.Machine.CheckTokens(s.Tokens) == nil {
		return false
	}
	if s.owners == nil && s.takesTurns() {
		s.owners = map[int][]int32{}
		return true
	}
	if !s.frugal {
		s.frugal, s.lockstep, s.shared = true, map[unitPair]int{}, map[unitPair]int{}
		return true
	}
	// Among the pairs of units that compete for the device's flags, the one with the most semaphores shares its outermost.
	var worst unitPair
	counts, short := map[unitPair]int{}, s.Machine.Competing(s.Tokens)
	for _, t := range short {
		pair := unitPair{t.Setter, t.Waiter}
		if counts[pair]++; counts[pair] > counts[worst] {
			worst = pair
		}
	}
	s.lockstep[worst]++
	return counts[worst] > 1
}

func withoutWaits(body []tile.Stmt) (kept []tile.Stmt) {
	for _, s := range body {
		if s.Kind != tile.Set && s.Kind != tile.Wait && s.Kind != tile.Next {
			s.Body = withoutWaits(s.Body)
			kept = append(kept, s)
		}
	}
	return kept
}

func (s *synchronizer) body(body []tile.Stmt, scope []int32) []tile.Stmt {
	before, after := make([][]tile.Stmt, len(body)), make([][]tile.Stmt, len(body))
	o := newOrder(body, len(s.Machine.Units))
	edges := o.reduce(s.dependences(body, scope, o))
	tokens, firstToken := make([]int, len(edges)), len(s.Tokens)
	for i, e := range edges {
		if pair := s.pairOf(e); len(scope) < s.lockstep[pair] {
			id := s.sharedToken(pair)
			before[e.to] = append(before[e.to], tile.Stmt{Kind: tile.Set, ID: id}, tile.Stmt{Kind: tile.Wait, ID: id})
			continue
		}
		tokens[i] = s.token(e, edges[:i], tokens, o)
		after[e.from] = append(after[e.from], tile.Stmt{Kind: tile.Set, ID: tokens[i]})
		before[e.to] = append(before[e.to], tile.Stmt{Kind: tile.Wait, ID: tokens[i]})
	}
	if s.owners != nil {
		s.reuseTokens(firstToken, scope, before, after)
	}
	for id, u := range s.uses {
		if first := u.first[u.depth]; u.local && u.in(scope) && s.Buffers[id].Slots > 1 {
			before[first] = append(before[first], tile.Stmt{Kind: tile.Next, ID: id})
		}
	}
	out := make([]tile.Stmt, 0, len(body)+2*len(edges)+len(s.Buffers))
	for i, stmt := range body {
		if stmt.Kind == tile.For {
			s.independent[len(scope)+1] = stmt.Loop.Independent
			stmt.Body = s.body(stmt.Body, append(slices.Clip(scope), int32(i)))
		}
		out = append(append(append(out, before[i]...), stmt), after[i]...)
	}
	return out
}

func (s *synchronizer) pairOf(e edge) unitPair {
	return unitPair{s.Machine.Units[e.setter].Name, s.Machine.Units[e.waiter].Name}
}

func (s *synchronizer) sharedToken(pair unitPair) int {
	if _, ok := s.shared[pair]; !ok {
		s.shared[pair] = s.addToken(pair.setter+"_to_"+pair.waiter, pair, 0)
	}
	return s.shared[pair]
}

// token returns the semaphore that serves an edge. Edges between two units never cross, so they can share a counter.
func (s *synchronizer) token(e edge, earlier []edge, tokens []int, o *order) int {
	for i, other := range earlier {
		alike := s.frugal && o.lane(e.setter, e.from) == o.lane(other.setter, other.from) && o.lane(e.waiter, e.to) == o.lane(other.waiter, other.to)
		if alike && s.Tokens[tokens[i]].Initial+e.distance <= machine.MaxInitial {
			s.Tokens[tokens[i]].Initial += e.distance
			return tokens[i]
		}
	}
	name := "step"
	switch suffix := map[bool]string{true: "_full", false: "_free"}[e.fills]; {
	case e.storage >= len(s.Buffers):
		name = s.Params[e.storage-len(s.Buffers)].Name + suffix
	case e.storage >= 0:
		name = s.Buffers[e.storage].Name + suffix
	}
	return s.addToken(name, s.pairOf(e), e.distance)
}

func (s *synchronizer) addToken(name string, pair unitPair, initial int) int {
	for slices.ContainsFunc(s.Tokens, func(t tile.Token) bool { return t.Name == name }) {
		name = fmt.Sprint(name, len(s.Tokens))
	}
	s.Tokens = append(s.Tokens, tile.Token{Name: name, Setter: pair.setter, Waiter: pair.waiter, Initial: initial})
	return len(s.Tokens) - 1
}

// dependences lists each pair of accesses in a body that a wait must order.
func (s *synchronizer) dependences(body []tile.Stmt, scope []int32, o *order) (edges []edge) {
	touched := accessesOf(s.Kernel, body)
	edges = s.overwrites(touched, scope)
	for from := range body {
		for to := range body {
			if from >= to && (len(scope) == 0 || from == to && body[from].Kind == tile.For) {
				continue
			}
			for _, a := range touched[from] {
				for _, b := range touched[to] {
					e := edge{from: from, to: to, storage: a.storage, fills: a.writes}
					// Programs keep to their own parts of a tensor that they update, or meet in it atomically.
					apart := from >= to && s.independent[len(scope)] && a.storage >= len(s.Buffers) && s.Params[a.storage-len(s.Buffers)].Updates != ""
					switch {
					case s.needsWait(a, b) && !apart:
						if from >= to {
							e.distance = s.reuseDistance(a.storage, scope)
						}
					case s.serial && a.writes && b.writes && a.op.Unit != b.op.Unit && o.stages[from] == o.stages[to]:
						if e.storage = -1; from >= to {
							e.distance = 1
						}
					default:
						continue
					}
					e.setter, e.waiter = s.Machine.Unit(a.op.Unit).ID, s.Machine.Unit(b.op.Unit).ID
					edges = append(edges, e)
				}
			}
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(o.span(a), o.span(b)) })
	return edges
}

// needsWait mirrors the checker: a queue orders its own work, but even it must wait for a result to be written.
func (s *synchronizer) needsWait(earlier, later access) bool {
	if !earlier.conflicts(later) || earlier.op.Unit != later.op.Unit {
		return earlier.conflicts(later)
	}
	return earlier.writes && !later.writes && !later.op.Continues(earlier.op) && !s.Machine.Instant(s.Machine.Unit(later.op.Unit))
}

// reuseDistance is the number of iterations after which a loop's body comes back to the same bytes.
func (s *synchronizer) reuseDistance(storage int, scope []int32) int {
	if storage < len(s.uses) && s.uses[storage].local && s.uses[storage].in(scope) {
		return s.Buffers[storage].Slots
	}
	return 1
}
