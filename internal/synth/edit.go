package synth

import (
	"math/rand/v2"
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// Without returns a copy of a body without the statements that drop selects.
func Without(body []tile.Stmt, drop func(*tile.Stmt) bool) []tile.Stmt {
	var kept []tile.Stmt
	for i := range body {
		if s := body[i]; !drop(&body[i]) {
			s.Body = Without(s.Body, drop)
			kept = append(kept, s)
		}
	}
	return kept
}

// Statements lists the statements of a kind, in text order.
func Statements(body []tile.Stmt, kind tile.StmtKind) []*tile.Stmt {
	var found []*tile.Stmt
	for i := range body {
		if body[i].Kind == kind {
			found = append(found, &body[i])
		}
		found = append(found, Statements(body[i].Body, kind)...)
	}
	return found
}

// Reslot gives each double buffer from one to three slots, as the compiler
// would not, and keeps the routine correct. It may then not fit.
func Reslot(r *rand.Rand, routine *program.Routine) {
	next := map[string]int{}
	for i := range routine.Buffers {
		b := &routine.Buffers[i]
		if b.Slots > 1 {
			b.Slots = 1 + r.IntN(3)
			if free := slices.IndexFunc(routine.Tokens, func(t tile.Token) bool { return t.Name == b.Name+"_free" }); free >= 0 {
				routine.Tokens[free].Initial = b.Slots
			}
		}
		b.Addr = next[b.Memory]
		next[b.Memory] = b.End()
	}
}
