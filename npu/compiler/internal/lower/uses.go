package lower

import (
	"slices"

	"npulab/npu/tile"
)

// path gives a statement's position in each body on the way to it.
type path [tile.MaxDepth + 1]int32

// use is how a routine uses a buffer. Its scope is the innermost body that holds all of its accesses.
type use struct {
	// first and last are its accesses in text order, and depth is that of its scope.
	first, last path
	depth       int
	// local says that no value is carried from one iteration of the scope to the next, so the buffer can be double-buffered.
	local bool
	// lag is how many stages of its scope lie between its first access and its last.
	lag int
	// unit is the only one that touches it, or empty if several do.
	unit string
	// computes is false for a buffer that only copies touch.
	computes bool

	// inTurn marks the bodies around its first access that have loops and no stages, so that their statements take turns.
	inTurn [tile.MaxDepth + 1]bool

	seen bool
	// outermost is the depth of the outermost loop that accumulates into the buffer, or indexes it.
	outermost int
}

// usesOf returns a use for each buffer, and remembers them.
func (k *Kernel) usesOf() []use {
	if k.uses != nil {
		return k.uses
	}
	k.uses = make([]use, len(k.Buffers))
	var at path
	var walk func(body []tile.Stmt, depth int)
	walk = func(body []tile.Stmt, depth int) {
		for i := range body {
			switch at[depth] = int32(i); body[i].Kind {
			case tile.For:
				walk(body[i].Body, depth+1)
			case tile.Do:
				op := body[i].Op
				for j := range op.In {
					k.touch(op, &op.In[j], false, at, depth)
				}
				k.touch(op, &op.Out, !op.Adds, at, depth)
			}
		}
	}
	walk(k.Body, 0)
	sequence := k.takesTurns()
	for id := range k.uses {
		u := &k.uses[id]
		u.local = u.local && u.outermost >= u.depth
		scope := k.Body
		for depth := 0; ; depth++ {
			u.inTurn[depth] = sequence && len(tile.Stages(scope)) == 1 && slices.ContainsFunc(scope, func(s tile.Stmt) bool { return s.Kind == tile.For })
			if depth == u.depth {
				break
			}
			scope = scope[u.first[depth]].Body
		}
		for _, s := range scope[u.first[u.depth]:u.last[u.depth]] {
			if s.Kind == tile.Behind {
				u.lag++
			}
		}
	}
	return k.uses
}

func (k *Kernel) touch(op *tile.Op, ref *tile.Ref, overwrites bool, at path, depth int) {
	if ref.Global {
		return
	}
	u := &k.uses[ref.ID]
	if !u.seen {
		*u = use{first: at, depth: depth, local: overwrites, unit: op.Unit, seen: true, outermost: tile.MaxDepth}
	}
	u.last, u.depth, u.computes = at, min(u.depth, depth), u.computes || op.Kind != tile.Copy
	for d := range u.depth {
		if at[d] != u.first[d] {
			u.depth = d
			break
		}
	}
	if op.Unit != u.unit {
		u.unit = ""
	}
	if ref == &op.Out && len(op.Over) > 0 {
		u.outermost = min(u.outermost, slices.Min(op.Over))
	}
	for _, origin := range ref.Origin {
		for _, term := range origin.Terms {
			if term.Moves() {
				u.outermost = min(u.outermost, term.ID)
			}
		}
	}
}

// in reports whether the buffer's scope is the body at the end of a path.
func (u *use) in(scope []int32) bool {
	return u.seen && u.depth == len(scope) && slices.Equal(u.first[:u.depth], scope)
}

// before reports whether one local buffer's last statement comes before another's first.
func (u *use) before(other *use) bool {
	common := min(u.depth, other.depth) + 1
	return slices.Compare(u.last[:common], other.first[:common]) < 0
}

// pinned reports whether the kernel's author chose a buffer's number of slots.
func (k *Kernel) pinned(id int) bool {
	return slices.ContainsFunc(k.Source.Tiles, func(t tile.Tile) bool { return t.Slots > 0 && t.Name == k.Buffers[id].Name })
}
