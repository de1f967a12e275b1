package compiler

import (
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// synchronized returns the routine with its tokens and waits. Each buffer has,
// for each reader, a token that counts its full slots and one that counts its free ones.
func synchronized(r *program.Routine) *program.Routine {
	s := &synchronizer{*r, lifetimes(r)}
	s.Body = s.body(r.Body, nil)
	return &s.Routine
}

type synchronizer struct {
	program.Routine
	lives []lifetime
}

func (s *synchronizer) body(body []tile.Stmt, scope []int) []tile.Stmt {
	before, after := make([][]tile.Stmt, len(body)), make([][]tile.Stmt, len(body))
	// order holds back the waiter's statement until the setter's is done.
	order := func(t tile.Token, setAfter, waitBefore int) {
		after[setAfter] = append(after[setAfter], tile.Stmt{Kind: tile.Set, ID: len(s.Tokens)})
		before[waitBefore] = append(before[waitBefore], tile.Stmt{Kind: tile.Wait, ID: len(s.Tokens)})
		s.Tokens = append(s.Tokens, t)
	}
	for id, l := range s.lives {
		if !slices.Equal(l.scope, scope) {
			continue
		}
		b := &s.Buffers[id]
		for _, reader := range l.readers {
			name := b.Name
			if len(l.readers) > 1 {
				name += "_" + reader
			}
			// Even a unit that reads its own result waits, for it to land.
			order(tile.Token{Name: name + "_full", Setter: l.writer, Waiter: reader}, l.lastWrite, l.firstRead)
			if len(scope) > 0 && reader != l.writer {
				order(tile.Token{Name: name + "_free", Setter: reader, Waiter: l.writer, Initial: b.Slots}, l.lastRead, l.firstWrite)
			}
		}
		if b.Slots > 1 {
			before[l.firstWrite] = append(before[l.firstWrite], tile.Stmt{Kind: tile.Next, ID: id})
		}
	}
	var out []tile.Stmt
	for i, stmt := range body {
		if stmt.Kind == tile.For {
			stmt.Body = s.body(stmt.Body, append(slices.Clip(scope), i))
		}
		out = append(append(append(out, before[i]...), stmt), after[i]...)
	}
	return out
}
