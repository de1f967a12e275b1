package lower

import (
	"fmt"
	"slices"

	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// replica returns a tile's buffer in a memory, which it adds if there is none yet.
func (p *placer) replica(id int, memory *machine.Memory) *replica {
	at := slices.IndexFunc(p.replicas, func(r replica) bool { return r.tile == id && r.memory == memory })
	if at < 0 {
		t := p.kernel.Tiles[id]
		if memory != p.residences[id].home {
			t.Name, t.Slots = t.Name+"_"+memory.Name, 0
		}
		at, p.replicas = len(p.replicas), append(p.replicas, replica{tile: id, memory: memory, buffer: p.addBuffer(t, memory)})
	}
	return &p.replicas[at]
}

func (p *placer) addBuffer(t tile.Tile, memory *machine.Memory) int {
	r := p.routine
	for slices.ContainsFunc(r.Buffers, func(b program.Buffer) bool { return b.Name == t.Name }) {
		t.Name = fmt.Sprint(t.Name, "_", len(r.Buffers))
	}
	t.Memory, t.Slots, t.Layout = memory.Name, max(t.Slots, 1), memory.Arrange(t.DType, t.Layout)
	r.Buffers = append(r.Buffers, program.Buffer{Tile: t, Replicas: p.cores.Sharers(memory.Group)})
	return len(r.Buffers) - 1
}

// end describes one end of a copy. A tile is taken in the given memory, or in its home if that is nil.
func (p *placer) end(ref tile.Ref, memory *machine.Memory) (*machine.Memory, tile.Tile) {
	switch {
	case ref.Global:
		param := p.kernel.Params[ref.ID]
		return p.machine.Home(param.Memory), tile.Tile{Name: param.Name, DType: param.DType}
	case memory == nil:
		memory = p.residences[ref.ID].home
	}
	return memory, p.kernel.Tiles[ref.ID]
}

// moves reports whether a box starts at another place on each iteration of some loop.
func moves(ref tile.Ref) bool {
	return slices.ContainsFunc(ref.Origin, func(e tile.Expr) bool { return slices.ContainsFunc(e.Terms, tile.Term.Moves) })
}

// route appends the hops of a copy, on behalf of the statement s.
func (p *placer) route(out []tile.Stmt, s *tile.Stmt, source tile.Ref, from *machine.Memory, target tile.Ref, to *machine.Memory) []tile.Stmt {
	from, sent := p.end(source, from)
	to, staged := p.end(target, to)
	if from == nil || to == nil {
		p.fail(s, fmt.Errorf("%s or %s lies in no memory of device %q", sent.Name, staged.Name, p.machine.Name))
		return out
	}
	path, ok := p.machine.Detour(from, to, p.core, sent.DType != staged.DType)
	if !ok || source.Global && target.Global && len(path) > 1 {
		p.fail(s, fmt.Errorf("device %q has no route that takes %s, %v in %s, to %v in %s; add a `copy` entry, with `converts: true` if the types differ",
			p.machine.Name, sent.Name, sent.DType, from.Name, staged.DType, to.Name))
		return out
	}
	// Between two hops the data has the target's type, and the shape of whichever end is a tile, or of two tiles the one whose box stays put.
	between := target
	if target.Global || !source.Global && moves(target) && !moves(source) {
		staged.Name, staged.Layout, between = sent.Name, layout.Dense(sent.Layout.Shape()...), source
	}
	if !source.Global {
		source.ID = p.replica(source.ID, from).buffer
	}
	for i, hop := range path {
		next := target
		if i < len(path)-1 {
			next = between
			next.ID = p.addBuffer(tile.Tile{Name: staged.Name + "_" + hop.To.Name, DType: staged.DType, Layout: staged.Layout}, hop.To)
		} else if !target.Global {
			r := p.replica(target.ID, to)
			next.ID, r.current = r.buffer, true
		}
		out = append(out, tile.Stmt{Kind: tile.Do, Line: s.Line, Op: &tile.Op{Kind: tile.Copy, Unit: hop.Unit.Name, Out: next, In: []tile.Ref{source}}})
		source = next
	}
	return out
}
