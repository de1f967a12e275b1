package lower

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// placer gives each tile a buffer in its home, and in each other memory that a unit
// needs it in. It turns every copy into hops along the device's routes, with a buffer between two hops.
type placer struct {
	machine    *machine.Machine
	kernel     *tile.Kernel
	routine    *program.Routine
	residences []residence
	// core is the group whose routes the kernel can use, and cores the one that the enclosing loops are distributed over.
	core, cores *machine.Group
	replicas    []replica
	// shared is as sharedSums gives it.
	shared map[*tile.Op]bool
	err    error
}

// replica is a tile's buffer in one memory.
type replica struct {
	tile, buffer int
	memory       *machine.Memory
	// current says that it holds the tile's value at this point of the text.
	current bool
}

// Place turns a kernel into a routine, with no addresses or waits yet. It gives each tile
// its memory and that memory's layout, and inserts the moves between memories.
func Place(k *Kernel) (err error) {
	m := k.Machine
	if err := checkExact(m, k.Source); err != nil {
		return err
	}
	if k.Source.Manual {
		k.Routine, err = placeManual(m, k.Source)
		return err
	}
	split := useInPlace(m, splitMaps(k.Target, k.Source))
	residences, err := residences(m, split)
	if err != nil {
		return err
	}
	k.Routine = &program.Routine{Signature: split.Signature, Buffers: make([]program.Buffer, 0, 2*len(split.Tiles))}
	p := &placer{machine: m, kernel: split, routine: k.Routine, residences: residences, core: CoreOf(m, k.Source.Body), cores: m.Groups[0]}
	p.shared = sharedSums(m, split, residences)
	k.Body = p.body(split.Body, 0)
	return p.err
}

// placeManual takes a kernel as its author placed it.
func placeManual(m *machine.Machine, k *tile.Kernel) (*program.Routine, error) {
	r, cores := &program.Routine{Signature: k.Signature, Tokens: k.Tokens, Body: k.Body}, m.Groups[0]
	for _, s := range k.Body {
		if s.Kind == tile.For && s.Loop.Across != "" && m.Group(s.Loop.Across) != nil {
			cores = m.Group(s.Loop.Across)
		}
	}
	for _, t := range k.Tiles {
		var where residence
		if err := where.settle(m, &t); err != nil {
			return nil, err
		}
		if where.home == nil {
			return nil, fmt.Errorf("tile %s needs a memory, since the kernel is placed by hand", t.Name)
		}
		t.Layout, t.Slots = where.home.Arrange(t.DType, t.Layout), max(t.Slots, 1)
		r.Buffers = append(r.Buffers, program.Buffer{Tile: t, Replicas: cores.Sharers(where.home.Group)})
	}
	return r, nil
}

func (p *placer) body(body []tile.Stmt, depth int) []tile.Stmt {
	out := make([]tile.Stmt, 0, 2*len(body))
	var pending []tile.Stmt // operations whose results have yet to be moved home
	for i := range body {
		switch s := &body[i]; {
		case s.Kind == tile.For:
			out = p.loop(out, s, depth)
		case s.Op.Kind == tile.Copy && s.Op.Unit != p.machine.Host.Name:
			out = p.copy(out, s, depth)
		default:
			out = p.compute(out, s, depth)
		}
		pending = p.finished(pending[:0], body[i:i+1], depth)
		if l := body[i].Loop; len(pending) > 0 && l != nil && l.MayBeEmpty() {
			out = append(out, p.bringHomeAfter(&body[i], pending, depth))
			continue
		}
		for j := range pending {
			out = p.bringHome(out, &pending[j], depth)
		}
	}
	return out
}

// finished appends the operations in a statement whose results must be moved to their tile's home right after it.
// For a sum, that is after the loop that it accumulates over.
func (p *placer) finished(list, statement []tile.Stmt, depth int) []tile.Stmt {
	tile.Walk(statement, func(s *tile.Stmt, inner []*tile.Loop) {
		op := s.Op
		complete := depth + len(inner)
		if _, shared := p.shared[op]; !shared && len(op.Over) > 0 {
			complete = slices.Min(op.Over)
		}
		if complete != depth || op.Kind == tile.Copy || op.Out.Global {
			return
		}
		if demand(p.machine, op, 0) != p.residences[op.Out.ID].home {
			list = append(list, *s)
		}
	})
	return list
}

// bringHome moves what an operation wrote to its tile's home.
func (p *placer) bringHome(out []tile.Stmt, s *tile.Stmt, depth int) []tile.Stmt {
	id := s.Op.Out.ID
	r, t := &p.residences[id], &p.kernel.Tiles[id]
	written, used := (&residence{box: &s.Op.Out}).cover(t, depth), r.cover(t, depth)
	partial := !written.Equal(&used)
	written.ID = id
	out = p.route(out, s, written, demand(p.machine, s.Op, 0), written, r.home)
	if partial { // the rest of the tile is stale where the unit wrote
		p.wrote(id, r.home)
	}
	return out
}

// bringHomeAfter moves sums home only if their loop had iterations: in a loop with the same bounds, and one long step.
func (p *placer) bringHomeAfter(s *tile.Stmt, sums []tile.Stmt, depth int) tile.Stmt {
	once := tile.Stmt{Kind: tile.For, Loop: new(*s.Loop), Line: s.Line}
	once.Loop.Name, once.Loop.Step = "once", 1e9
	for i := range sums {
		once.Body = p.bringHome(once.Body, &sums[i], depth)
	}
	p.keepHomes(s.Body)
	return once
}

// keepHomes marks as stale the copies of the tiles that a body writes, and returns those tiles.
func (p *placer) keepHomes(body []tile.Stmt) (written []bool) {
	written = make([]bool, len(p.kernel.Tiles))
	for op := range tile.Ops(body) {
		if !op.Out.Global {
			written[op.Out.ID] = true
			p.wrote(op.Out.ID, p.residences[op.Out.ID].home)
		}
	}
	return written
}

// loop hoists the copies of loop-invariant tiles, and marks as stale the copies of tiles that the loop writes.
func (p *placer) loop(out []tile.Stmt, s *tile.Stmt, depth int) []tile.Stmt {
	written := p.keepHomes(s.Body)
	tile.Walk(s.Body, func(inner *tile.Stmt, _ []*tile.Loop) {
		for i, in := range inner.Op.In {
			if memory := demand(p.machine, inner.Op, 1+i); !in.Global && !written[in.ID] && memory != nil && !memory.IsFIFO() {
				out = p.mirror(out, inner, in.ID, memory, depth)
			}
		}
	})
	out = p.hoistIndices(out, s, written, depth)
	outside := p.cores
	if s.Loop.Across != "" {
		if p.cores = p.machine.Group(s.Loop.Across); p.cores == nil {
			p.fail(s, fmt.Errorf("loop %s goes across %q, and device %q has no such group", s.Loop.Name, s.Loop.Across, p.machine.Name))
			p.cores = outside
		}
	}
	loop := tile.Stmt{Kind: tile.For, Loop: s.Loop, Line: s.Line, Body: p.body(s.Body, depth+1)}
	if p.cores = outside; s.Loop.MayBeEmpty() {
		p.keepHomes(s.Body)
	}
	return append(out, loop)
}

func (p *placer) compute(out []tile.Stmt, s *tile.Stmt, depth int) []tile.Stmt {
	op := *s.Op
	op.In = slices.Clone(op.In)
	for i := range op.In {
		if in := &op.In[i]; !in.Global {
			memory := cmp.Or(demand(p.machine, s.Op, 1+i), p.machine.Global)
			out = p.mirror(out, s, in.ID, memory, depth)
			r := p.replica(in.ID, memory)
			in.ID, r.current = r.buffer, !memory.IsFIFO()
		}
	}
	if id := op.Out.ID; !op.Out.Global {
		memory := cmp.Or(demand(p.machine, s.Op, 0), p.machine.Global)
		if op.Adds || p.shared[s.Op] {
			sound := p.err == nil
			if out = p.mirror(out, s, id, memory, depth); sound && p.err != nil {
				p.err = atLine(s, fmt.Errorf("this adds to %s, which something else has written, and device %q has no route back into %s; "+
					"write the result to a tile of its own, and add the two", p.kernel.Tiles[id].Name, p.machine.Name, memory.Name))
			}
		}
		op.Out.ID = p.replica(id, memory).buffer
		p.wrote(id, memory)
	}
	return append(out, tile.Stmt{Kind: tile.Do, Op: &op, Line: s.Line})
}

// copy places one of the kernel's own copies. A load goes to each memory that needs the tile.
func (p *placer) copy(out []tile.Stmt, s *tile.Stmt, depth int) []tile.Stmt {
	if s.Op.Out.Global && s.Op.Pick != nil {
		return p.scatter(out, s, depth)
	}
	if s.Op.Out.Global {
		return p.route(out, s, s.Op.In[0], nil, s.Op.Out, nil)
	}
	r := &p.residences[s.Op.Out.ID]
	p.wrote(s.Op.Out.ID, nil)
	if r.load == nil || !r.home.IsFIFO() {
		out = p.load(out, s, r.home, depth)
	}
	for _, memory := range r.demands {
		if r.load != nil && memory != r.home && !memory.IsFIFO() {
			out = p.load(out, s, memory, depth)
		}
	}
	return out
}

// mirror makes sure that a memory holds a tile's value, for the statement s.
func (p *placer) mirror(out []tile.Stmt, s *tile.Stmt, id int, memory *machine.Memory, depth int) []tile.Stmt {
	switch r := &p.residences[id]; {
	case p.replica(id, memory).current:
		return out
	case r.load != nil && memory.IsFIFO(): // a stream is loaded for each use
		return p.route(out, r.load, r.load.Op.In[0], nil, r.load.Op.Out, memory)
	case r.home == memory:
		return out // the checker will say if nothing has written it
	default:
		return p.move(out, s, id, r.home, memory, depth)
	}
}

func (p *placer) move(out []tile.Stmt, s *tile.Stmt, id int, from, to *machine.Memory, depth int) []tile.Stmt {
	box := p.residences[id].cover(&p.kernel.Tiles[id], depth)
	box.ID = id
	return p.route(out, s, box, from, box, to)
}

// wrote records that a tile's value is now in the given memory alone.
func (p *placer) wrote(id int, memory *machine.Memory) {
	for i := range p.replicas {
		if r := &p.replicas[i]; r.tile == id {
			r.current = r.memory == memory
		}
	}
}

func (p *placer) fail(s *tile.Stmt, err error) {
	if p.err == nil {
		p.err = atLine(s, err)
	}
}
