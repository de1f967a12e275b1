package tl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/callsite"
	"npulab/npu/internal/traced"
	"npulab/npu/tile"
)

// claim says how strongly a tile is tied to its name. Where names repeat, the weaker claims get numbers.
type claim int

const (
	byDefault claim = iota
	byVariable
	byCarriedVariable
	byNamed
)

// caller returns the user's line that is calling, and the variable that takes the result there, if that is known.
func (k *Kernel) caller() (call callsite.Call, variable string) {
	if k.line != "" {
		return callsite.Call{Line: k.line}, k.variable
	}
	call = callsite.Into("npulab/npu/tl")
	if variable = k.variables.Variable(call); !traced.IsName(variable) {
		variable = ""
	}
	return call, variable
}

// locate gives a new node its line and its variable. Of the nodes that one call makes, only the last is its result.
func (k *Kernel) locate(n *node) {
	call, variable := k.caller()
	if call == k.lastCall && k.line == "" && len(k.nodes) > 0 {
		k.nodes[len(k.nodes)-1].variable = ""
	}
	n.line, n.variable, k.lastCall = call.Line, variable, call
}

// nameOf returns the name of a node's tile, unless that is pinned.
func (l *lowering) nameOf(n *node) (string, claim) {
	switch variable := l.variableOf(n); {
	case variable != "" && n.kind == carried:
		return variable, byCarriedVariable
	case variable != "":
		return variable, byVariable
	case n.kind == load:
		return n.access.operand.Name + "_tile", byDefault
	}
	return cmp.Or(strings.ToLower(strings.TrimPrefix(n.operator, "Reduce")), string(n.kind)), byDefault
}

// variableOf gives a carried value the name under which it enters its loop, unless that tile has other uses.
func (l *lowering) variableOf(n *node) string {
	if n.kind != carried {
		return n.variable
	}
	start, next := n.args[0], n.args[1]
	if start.kind == carried && !start.loop.encloses(n.loop) {
		return l.variableOf(start)
	}
	others := 0
	for _, user := range l.users[start] {
		if user.kind == carried && user.args[1] == start && user != n && slices.Index(l.nodes, user) < slices.Index(l.nodes, n) && !user.loop.encloses(n.loop) {
			return l.variableOf(user) // it comes from the loop before
		}
		if user != n {
			others++
		}
	}
	if others == 0 {
		return cmp.Or(l.variableOf(start), next.variable)
	}
	return cmp.Or(next.variable, l.variableOf(start))
}

type takenNames map[string]bool

func (taken takenNames) claim(name *string) {
	base := *name
	for i := 2; taken[*name]; i++ {
		*name = fmt.Sprint(base, i)
	}
	taken[*name] = true
}

// nameApart numbers the names that are taken.
func (l *lowering) nameApart() {
	taken := takenNames{}
	for i := range l.ir.Params {
		taken.claim(&l.ir.Params[i].Name)
	}
	for strength := byNamed; strength >= byDefault; strength-- {
		for i := range l.ir.Tiles {
			if l.named[i] == strength {
				taken.claim(&l.ir.Tiles[i].Name)
			}
		}
	}
	// Only nested loops need differ, and a loop that has just its letter gives way.
	lettered := map[*tile.Loop]bool{}
	for _, p := range l.programs {
		lettered[&p.Loop] = !p.named
	}
	for _, n := range l.nodes {
		if n.kind == enter {
			lettered[&n.loop.Loop] = !n.loop.named
		}
	}
	tile.Walk(l.ir.Body, func(_ *tile.Stmt, around []*tile.Loop) {
		taken := takenNames{}
		for _, late := range []bool{false, true} {
			for _, loop := range around {
				if lettered[loop] == late {
					taken.claim(&loop.Name)
				}
			}
		}
	})
}
