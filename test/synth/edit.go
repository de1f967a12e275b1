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

// Reslot gives some buffers that have several slots one more, as the compiler
// would not. It may then not fit, and may race if one token frees two buffers.
func Reslot(r *rand.Rand, routine *program.Routine) {
	for i := range routine.Buffers {
		b := &routine.Buffers[i]
		if b.Slots == 1 || b.Memory != "left" && b.Memory != "right" || r.IntN(2) == 0 {
			continue
		}
		end := b.End()
		b.Slots++
		for j := range routine.Buffers {
			if other := &routine.Buffers[j]; other.Memory == b.Memory && other.Addr >= end {
				other.Addr += b.End() - end
			}
		}
		if free := slices.IndexFunc(routine.Tokens, func(t tile.Token) bool { return t.Name == b.Name+"_free" }); free >= 0 && routine.Tokens[free].Initial == b.Slots-1 {
			routine.Tokens[free].Initial++
		}
	}
}
