package compiler

import (
	"slices"

	"npulab/internal/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// lifetime is where a buffer is filled and used: the innermost body that holds all of its accesses.
type lifetime struct {
	// scope gives the position of each loop on the way to that body.
	scope []int
	// The first and the last statement there that write the buffer, and that read it.
	firstWrite, lastWrite, firstRead, lastRead int
	writer                                     string
	readers                                    []string
}

// lifetimes returns one for each buffer. A buffer has one writer, whose writes all come before the reads.
func lifetimes(r *program.Routine) []lifetime {
	writes, reads := make([][][]int, len(r.Buffers)), make([][][]int, len(r.Buffers))
	lives := make([]lifetime, len(r.Buffers))
	eachOp(r.Body, nil, func(op *tile.Op, path []int) {
		if id := op.Out.ID; !op.Out.Global {
			writes[id], lives[id].writer = append(writes[id], path), op.Unit
		}
		for _, in := range op.In {
			if !in.Global {
				reads[in.ID], lives[in.ID].readers = append(reads[in.ID], path), distinct(append(lives[in.ID].readers, op.Unit))
			}
		}
	})
	for id := range lives {
		first, last, depth := writes[id][0], reads[id][len(reads[id])-1], 0
		for first[depth] == last[depth] {
			depth++
		}
		l := &lives[id]
		l.scope, l.firstWrite, l.lastRead = first[:depth], first[depth], last[depth]
		l.lastWrite, l.firstRead = writes[id][len(writes[id])-1][depth], reads[id][0][depth]
	}
	return lives
}

func eachOp(body []tile.Stmt, path []int, visit func(op *tile.Op, path []int)) {
	for i, s := range body {
		here := append(slices.Clip(path), i)
		if s.Op != nil {
			visit(s.Op, here)
		}
		eachOp(s.Body, here, visit)
	}
}

// planBuffers gives the buffers their slots and addresses. One that is filled
// in a loop gets two slots, so that filling overlaps use, unless its memory is then too small.
func planBuffers(m *machine.Machine, r *program.Routine) (fits, doubled bool) {
	lives := lifetimes(r)
	assign := func(memory *machine.Memory, slots int) bool {
		addr := 0
		for id := range r.Buffers {
			if b := &r.Buffers[id]; b.Memory == memory.Name {
				b.Addr, b.Pitch, b.Slots = addr, roundUp(b.Bytes(), memory.Alignment()), 1
				if len(lives[id].scope) > 0 {
					b.Slots = slots
				}
				addr = b.End()
			}
		}
		return int64(addr) <= int64(memory.Size)
	}
	fits, doubled = true, true
	for _, memory := range m.Memories {
		if !assign(memory, 2) {
			fits, doubled = assign(memory, 1) && fits, false
		}
	}
	return fits, doubled
}

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
