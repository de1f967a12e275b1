package tl

import "slices"

// After a loop with no iterations, each variable has what it had before. Tracing sees tiles and not variables, so it takes a
// tile of the body to be in the variable that the body carries it in. Further traces, which leave loops out, check that.

const noOneValue = "what is read here has no one value, as the loop at %s may have no iterations; " +
	"start a tile's variable before the loop, and assign it there as x = x.Becomes(value)"

// afterLoops returns what a node's value is here. If it was made in a loop that has ended, and that may have had no
// iterations, that is the value that the loop carried.
func (k *Kernel) afterLoops(n *node) *node {
	for l := n.home(); l != nil && !slices.Contains(k.open, l); l = l.outer {
		if !l.mayBeEmpty {
			continue
		}
		from := slices.DeleteFunc(slices.Clone(l.carried), func(v *node) bool { return v.args[1] != n })
		if len(from) != 1 {
			fail(noOneValue, l.line)
		}
		n = from[0]
	}
	return n
}

// history is what a kernel's function did, over all passes of its loops.
type history struct {
	events []event
	loops  []*loop // that may have no iterations, in the order of their starts
}

// event is the reading of a node, or else the making of one that has a key.
type event struct {
	read *node
	key  string
}

// retrace follows a history, but for some of its loops.
type retrace struct {
	history
	skipped []*loop
	at      int   // the next event
	last    *loop // that was skipped
}

// read returns what a tile's node stands for here.
func (k *Kernel) read(n *node) *node {
	if r := k.retrace; r != nil {
		want := r.next().read
		for want != nil && want.kind == carried {
			if slices.Contains(r.skipped, want.loop) {
				want = want.entering
			} else {
				want = want.args[1]
			}
		}
		r.require(want != nil && want.event == n.event)
		return n
	}
	if k.onePass {
		return n
	}
	n = k.afterLoops(n)
	k.history.events = append(k.history.events, event{read: n})
	return n
}

// noteMade numbers a new node. Keys show a number or an index that a loop's body assigned.
func (k *Kernel) noteMade(n *node) {
	if r := k.retrace; r != nil {
		n.event = r.at
		key := r.next().key
		r.require(r.last == nil || key == n.key())
		return
	}
	var made event
	if n.event = len(k.history.events); len(k.history.loops) > 0 {
		made.key = n.key()
	}
	k.history.events = append(k.history.events, made)
}

// skips reports whether the loop that starts here is left out, and then passes over its events.
func (k *Kernel) skips() bool {
	if r := k.retrace; r != nil {
		if at := slices.IndexFunc(r.skipped, func(l *loop) bool { return l.first == r.at }); at >= 0 {
			r.last, r.at = r.skipped[at], r.skipped[at].end
			return true
		}
	}
	return false
}

func (r *retrace) next() event {
	r.require(r.at < len(r.events))
	r.at++
	return r.events[r.at-1]
}

func (r *retrace) require(same bool) {
	switch {
	case same:
	case r.last == nil:
		fail("the kernel's function must do the same each time that it runs")
	default:
		fail(noOneValue, r.last.line)
	}
}

// checkEmptyLoops leaves out each loop alone, with all before it, and with all after it.
// One loop can hide what another would show, by assigning the same variables.
func (h history) checkEmptyLoops(run func(*Kernel) error) error {
	for i := range h.loops {
		sets := [][]*loop{h.loops[i : i+1]}
		if i > 0 {
			sets = append(sets, h.loops[:i+1])
		}
		if i > 0 && i+1 < len(h.loops) {
			sets = append(sets, h.loops[i:])
		}
		for _, skipped := range sets {
			if err := run(&Kernel{retrace: &retrace{history: h, skipped: skipped}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Becomes returns next, for x = x.Becomes(next) in a loop's body. That tells tracing which variable is assigned, where it cannot see that:
// if the body never reads x, or if next is also in another variable, or was not computed in this iteration. The last two cost a copy.
func (t *Tile) Becomes(next *Tile) *Tile {
	k := t.kernel()
	old, n := t.node, next.use(k)
	if old.dtype != n.dtype || old.shape != n.shape {
		fail("a carried tile must keep its type and shape, so %v cannot become %v", t, next)
	}
	return k.add(&node{kind: each, operator: "Cast", args: []*node{n, old}, dtype: n.dtype, shape: n.shape, replaces: true})
}

// dropReplacements leaves only those copies of [Tile.Becomes] that are needed.
func (k *Kernel) dropReplacements() {
	stands, taken := map[*node]*node{}, map[*node]bool{}
	for _, n := range k.nodes {
		if n.kind == carried && n.loop == n.args[1].home() {
			taken[n.args[1]] = true
		}
	}
	for _, n := range k.nodes {
		if !n.replaces {
			continue
		}
		n.args = n.args[:1]
		if next := n.args[0]; n.within.encloses(next.home()) && !next.replaces && !taken[next] && n.pins == (pins{}) {
			stands[n], taken[next] = next, true
		}
	}
	for _, n := range k.nodes {
		for i, arg := range n.args {
			if next := stands[arg]; next != nil {
				n.args[i] = next
			}
		}
	}
}

// home returns the loop in whose body a node stands.
func (n *node) home() *loop {
	if n.kind == carried {
		return n.loop.outer
	}
	return n.within
}
