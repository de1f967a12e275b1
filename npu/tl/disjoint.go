package tl

import (
	"npulab/npu/tile"
)

// checkDisjoint refuses a store that may reach what another program stores, here or on an earlier line.
func (k *Kernel) checkDisjoint(a *access) {
	if k.manual || len(k.programs) == 0 || a.pick != nil { // only a run shows where a pick goes
		return
	}
	check := func(b *access, where string) {
		flat := a.view != b.view
		if flat && (a.view.Strides != nil || b.view.Strides != nil) { // the program's checker compares those
			return
		}
		for depth, l := range k.programs {
			if env := (tile.Env{}); depth >= len(b.loops) || b.loops[depth] != &l.Loop || env.MayMeet(a.write(flat), b.write(flat), depth) {
				fail("race: each program along the axis of the grid at %s needs a place of its own, but two may meet in %v%s; index it by that axis", l.line, a, where)
			}
		}
	}
	check(a, "")
	for _, n := range k.nodes {
		if n.kind == store && n.access.pick == nil && n.access.view.Output && n.access.view.Operand == a.view.Operand {
			check(n.access, " and the store at "+n.line)
		}
	}
}

// write describes the access by its view's axes, or flat, by its places in the operand.
func (a *access) write(flat bool) tile.Write {
	w := tile.Write{Loops: a.loops, Ref: a.ref()}
	if stored := a.view.Shape(a.operand.Shape); flat {
		if w.Strides = []int{stored[1] * stored[2], stored[2], 1}; a.view.Transposed {
			w.Strides[1], w.Strides[2] = w.Strides[2], w.Strides[1]
		}
	}
	return w
}

// ref returns the access's box in its view, which starts with any padding.
func (a *access) ref() *tile.Ref {
	ref := &tile.Ref{Global: a.buffer < 0, ID: a.buffer}
	for axis, r := range a.ranges {
		extent := r.dim().extent()
		if r.moves() && r.div <= 1 {
			extent = tile.Var(tile.ExtentVar, r.loop.depth) // even if it is always 1: the checker sees disjoint blocks by it
		}
		ref.Origin, ref.Extent = append(ref.Origin, r.Shift(a.view.Before[axis]).origin()), append(ref.Extent, extent)
	}
	return ref
}
