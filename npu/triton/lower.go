package triton

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// lowering has what is known of a launch's nodes.
type lowering struct {
	*graph
	forms  forms
	needed map[*node]extents
	// bodies has each loop's needed nodes, in order. That of nil is the kernel's.
	bodies map[*loop][]*node
}

func lower(g *graph) *lowering {
	l := &lowering{graph: g, forms: forms{}, needed: map[*node]extents{}, bodies: map[*loop][]*node{}}
	g.regrid(l.forms)
	nodes := slices.SortedStableFunc(slices.Values(g.nodes), func(a, b *node) int { return a.order - b.order })
	for _, n := range nodes {
		if n.kind == repeat {
			l.forms.bound(n.loop)
		}
	}
	// Stores come first in setting the loops' sizes.
	stores := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.kind != store || n.args[1].is(0) || n.within.neverRuns() })
	for _, n := range stores {
		n.array.stored = true
	}
	for i, e := range lists.Map(stores, func(n *node) extents { return l.unmasked(n.args[1], n.shape) }) {
		l.need(stores[i], e)
	}
	for _, n := range stores {
		a := l.plan(n, l.needed[n])
		n.array.picked = n.array.picked || a.index != nil || a.masks != nil || n.operator != ""
	}
	l.schedule(nodes)
	return l
}

// schedule puts the needed nodes into their loops' bodies, each after its operands.
func (l *lowering) schedule(nodes []*node) {
	placed := map[*node]bool{}
	var place func(n *node)
	place = func(n *node) {
		e, isNeeded := l.needed[n]
		if placed[n] || !isNeeded && n.kind != repeat {
			return
		}
		placed[n] = true
		if isNeeded && n.kind != carried {
			for _, o := range l.operands(n, e) {
				place(o.node)
				if o.line == n.line && o.name == n.name && o.kind != carried {
					o.name = "" // only what a line computes last is its variable
				}
			}
		}
		l.bodies[n.within] = append(l.bodies[n.within], n)
	}
	for _, n := range nodes {
		place(n)
	}
}

func (l *lowering) computesIn64Bits() bool {
	for n := range l.needed {
		if n.kind == each && slices.ContainsFunc(n.args, func(arg *node) bool { return arg.dtype == npu.I64 }) {
			return true
		}
	}
	return false
}
