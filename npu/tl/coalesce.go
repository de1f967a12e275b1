package tl

import (
	"cmp"
	"slices"

	"npulab/npu/tile"
)

// coalesce updates carried values in place: where the two ends of a move are
// never live with different values, they become one tile and the move goes.
func (l *lowering) coalesce() {
	for _, op := range slices.Collect(tile.Ops(l.ir.Body)) {
		if !l.moves[op] {
			continue
		}
		pair := [2]int{op.Out.ID, op.In[0].ID}
		a, b := &l.ir.Tiles[pair[0]], l.ir.Tiles[pair[1]]
		if pair[0] == pair[1] || !agree(a.Memory, b.Memory) || !agree(a.Slots, b.Slots) {
			continue
		}
		if _, clash := l.liveBefore(l.ir.Body, pair, 0); clash {
			continue
		}
		if a.Memory, a.Slots = cmp.Or(a.Memory, b.Memory), cmp.Or(a.Slots, b.Slots); l.named[pair[1]] == byNamed || l.named[pair[1]] > l.named[pair[0]] {
			a.Name, l.named[pair[0]] = b.Name, l.named[pair[1]]
		}
		l.eachTile(func(id *int) {
			if *id == pair[1] {
				*id = pair[0]
			}
		})
	}
	l.ir.Body = l.withoutIdleMoves(l.ir.Body)
	l.dropUnusedTiles()
}

func agree[T comparable](a, b T) bool { return cmp.Or(a, b) == cmp.Or(b, a) }

// liveBefore walks a body backwards with a bit for each of two tiles, set while its value is still to be read.
// They clash if one is written while the other is live, or by anything but a Map, which alone works in place, and on one box.
func (l *lowering) liveBefore(body []tile.Stmt, pair [2]int, live int) (_ int, clash bool) {
	bit := func(ref tile.Ref) int {
		if at := slices.Index(pair[:], ref.ID); at >= 0 && !ref.Global {
			return 1 << at
		}
		return 0
	}
	for _, s := range slices.Backward(body) {
		if s.Kind == tile.For {
			after := live
			atStart, _ := l.liveBefore(s.Body, pair, live)
			if live, clash = l.liveBefore(s.Body, pair, live|atStart); clash {
				return 0, true
			}
			if slices.ContainsFunc(l.nodes, func(n *node) bool { return n.kind == enter && &n.loop.Loop == s.Loop && n.loop.mayBeEmpty }) {
				live |= after
			}
			continue
		}
		if written := bit(s.Op.Out); written != 0 {
			copied := l.moves[s.Op] && bit(s.Op.In[0]) != 0
			if live &^= written; s.Op.Kind != tile.Map || live != 0 && !copied {
				return 0, true
			}
		}
		for _, in := range s.Op.In {
			if bit(in) != 0 && bit(s.Op.Out) != 0 && !slices.EqualFunc(slices.Concat(in.Origin, in.Extent), slices.Concat(s.Op.Out.Origin, s.Op.Out.Extent), tile.Expr.Equal) {
				return 0, true
			}
			live |= bit(in)
		}
	}
	return live, false
}

func (l *lowering) eachTile(visit func(id *int)) {
	for op := range tile.Ops(l.ir.Body) {
		for i := range op.In {
			if !op.In[i].Global {
				visit(&op.In[i].ID)
			}
		}
		if !op.Out.Global {
			visit(&op.Out.ID)
		}
	}
}

func (l *lowering) withoutIdleMoves(body []tile.Stmt) (kept []tile.Stmt) {
	for _, s := range body {
		if s.Body = l.withoutIdleMoves(s.Body); !l.moves[s.Op] || s.Op.Out.ID != s.Op.In[0].ID {
			kept = append(kept, s)
		}
	}
	return kept
}

func (l *lowering) dropUnusedTiles() {
	var tiles []tile.Tile
	ids, named := map[int]int{}, map[int]claim{}
	l.eachTile(func(id *int) {
		if _, seen := ids[*id]; !seen {
			ids[*id], named[len(tiles)] = len(tiles), l.named[*id]
			tiles = append(tiles, l.ir.Tiles[*id])
		}
		*id = ids[*id]
	})
	l.ir.Tiles, l.named = tiles, named
}
