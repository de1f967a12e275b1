package lower

import (
	"fmt"
	"math"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// A pick takes the route of a plain copy. The hop at its parameter does the picking,
// and finds the indices and the mask in the memory at its other end.

// gatherMemory returns that memory for a load that ends in another, or nil.
func gatherMemory(m *machine.Machine, k *tile.Kernel, op *tile.Op, to *machine.Memory, core *machine.Group) *machine.Memory {
	if path, ok := m.Detour(m.Home(k.Params[op.In[0].ID].Memory), to, core, false); ok {
		return path[0].To
	}
	return nil
}

// scatterMemory is the same for a store: the nearest memory from which one hop can do it. If there is none, it gives that of a plain store, which is then refused.
func scatterMemory(m *machine.Machine, k *tile.Kernel, op *tile.Op, from *machine.Memory, core *machine.Group) *machine.Memory {
	to, best, least := m.Home(k.Params[op.Out.ID].Memory), from, math.MaxInt
	if path, _ := m.Detour(from, to, core, false); len(path) > 1 {
		best = path[len(path)-2].To
	}
	for _, near := range m.Memories {
		there, reached := m.Detour(from, near, core, false)
		if near == from {
			there, reached = nil, true
		}
		last, _ := m.Path(near, to, core, false)
		if reached && len(there) < least && m.IsOnChip(near) && len(last) == 1 && last[0].Unit.CheckPick(op, k.Params[op.Out.ID].DType, near, to) == nil {
			best, least = near, len(there)
		}
	}
	return best
}

// demandIndices adds the memories in which picks read their indices and masks. It goes backwards, since a gather may load another's indices.
func demandIndices(m *machine.Machine, k *tile.Kernel, all []residence) {
	var picks []*tile.Op
	for op := range tile.Ops(k.Body) {
		if op.Pick != nil {
			picks = append(picks, op)
		}
	}
	for _, op := range slices.Backward(picks) {
		_, end := op.Ends()
		r := all[end.ID]
		if r.settle(m, &k.Tiles[end.ID]) != nil {
			continue // it is reported later
		}
		for _, memory := range indexMemories(m, k, op, &r, CoreOf(m, k.Body)) {
			for _, in := range op.In[1:] {
				if r := &all[in.ID]; !slices.Contains(r.demands, memory) {
					r.demands = append(r.demands, memory)
				}
			}
		}
	}
}

// indexMemories returns those in which a pick reads its indices and its mask, given where its tile is kept.
func indexMemories(m *machine.Machine, k *tile.Kernel, op *tile.Op, r *residence, core *machine.Group) (memories []*machine.Memory) {
	if op.Out.Global {
		return append(memories, scatterMemory(m, k, op, r.home, core))
	}
	ends := []*machine.Memory{r.home}
	if r.load != nil {
		ends = append(ends, r.demands...)
	}
	for _, end := range ends {
		if memory := gatherMemory(m, k, op, end, core); memory != nil {
			memories = append(memories, memory)
		}
	}
	return memories
}

// hoistIndices moves, before a loop, the indices and masks that it uses and does not write.
func (p *placer) hoistIndices(out []tile.Stmt, loop *tile.Stmt, written []bool, depth int) []tile.Stmt {
	tile.Walk(loop.Body, func(s *tile.Stmt, _ []*tile.Loop) {
		if s.Op.Pick == nil {
			return
		}
		_, end := s.Op.Ends()
		for _, memory := range indexMemories(p.machine, p.kernel, s.Op, &p.residences[end.ID], p.core) {
			for _, in := range s.Op.In[1:] {
				if !written[in.ID] && !memory.IsFIFO() {
					out = p.mirror(out, s, in.ID, memory, depth)
				}
			}
		}
	})
	return out
}

// load routes one of the kernel's own copies into a memory.
func (p *placer) load(out []tile.Stmt, s *tile.Stmt, to *machine.Memory, depth int) []tile.Stmt {
	near := to
	if s.Op.Pick != nil {
		near = gatherMemory(p.machine, p.kernel, s.Op, to, p.core)
		out = p.mirrorIndices(out, s, near, depth)
	}
	first := len(out)
	out = p.route(out, s, s.Op.In[0], nil, s.Op.Out, to)
	if s.Op.Pick != nil && p.err == nil {
		p.pickIn(out[first].Op, s, near)
	}
	return out
}

// scatter routes a store that picks.
func (p *placer) scatter(out []tile.Stmt, s *tile.Stmt, depth int) []tile.Stmt {
	value := s.Op.In[0]
	near := scatterMemory(p.machine, p.kernel, s.Op, p.residences[value.ID].home, p.core)
	out = p.mirrorIndices(p.mirror(out, s, value.ID, near, depth), s, near, depth)
	if out = p.route(out, s, value, near, s.Op.Out, nil); p.err == nil {
		p.pickIn(out[len(out)-1].Op, s, near)
	}
	return out
}

func (p *placer) mirrorIndices(out []tile.Stmt, s *tile.Stmt, memory *machine.Memory, depth int) []tile.Stmt {
	if memory == nil { // route says that there is none
		return out
	}
	if memory.IsFIFO() {
		p.fail(s, fmt.Errorf("on device %q this tile goes through the FIFO %s, which cannot take indices or a mask; pin it to another memory with In", p.machine.Name, memory.Name))
	}
	for _, in := range s.Op.In[1:] {
		out = p.mirror(out, s, in.ID, memory, depth)
	}
	return out
}

// pickIn gives a hop the pick of the kernel's statement.
func (p *placer) pickIn(hop *tile.Op, s *tile.Stmt, near *machine.Memory) {
	hop.Pick = s.Op.Pick
	for _, in := range s.Op.In[1:] {
		in.ID = p.replica(in.ID, near).buffer
		hop.In = append(hop.In, in)
	}
	param, _ := hop.Ends()
	from, to := p.machine.Home(p.kernel.Params[param.ID].Memory), near
	if hop.Out.Global {
		from, to = to, from
	}
	if err := p.machine.Unit(hop.Unit).CheckPick(hop, p.kernel.Params[param.ID].DType, from, to); err != nil {
		p.fail(s, fmt.Errorf("on device %q, %w", p.machine.Name, err))
	}
}
