package compiler

import (
	"fmt"
	"slices"

	"npulab/internal/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// placeKernels turns each kernel into a routine, by the same steps that the search priced.
func placeKernels(c *compilation) error {
	c.Inputs, c.Outputs, c.Calls = slices.Clone(c.Tiles.Inputs), slices.Clone(c.Tiles.Outputs), slices.Clone(c.Tiles.Calls)
	for _, k := range c.Tiles.Kernels {
		r, err := route(c.machine, k)
		if err != nil {
			return fmt.Errorf("kernel %s: %w", k.Name, err)
		}
		planBuffers(c.machine, r)
		c.Routines = append(c.Routines, synchronized(r))
	}
	return nil
}

// router puts each tile in the memory that its unit works on, and turns each
// copy into hops along the device's routes, with a buffer between two hops.
type router struct {
	machine *machine.Machine
	kernel  *tile.Kernel
	routine *program.Routine
	core    *machine.Group
	homes   []*machine.Memory // by tile
	buffers map[int]int       // by tile, once it is written
}

func route(m *machine.Machine, k *tile.Kernel) (*program.Routine, error) {
	r := &router{machine: m, kernel: k, routine: &program.Routine{Signature: k.Signature}, homes: make([]*machine.Memory, len(k.Tiles)), buffers: map[int]int{}}
	r.findHomes(k.Body)
	for i, home := range r.homes {
		if home == nil {
			r.homes[i] = stagingMemory(m)
			r.core = r.homes[i].Group
		}
	}
	var err error
	r.routine.Body, err = r.body(k.Body, m.Groups[0])
	return r.routine, err
}

func (r *router) findHomes(body []tile.Stmt) {
	for _, s := range body {
		r.findHomes(s.Body)
		if s.Op == nil || s.Op.Kind == tile.Copy || s.Op.Out.Global {
			continue
		}
		unit := r.machine.Unit(s.Op.Unit)
		if r.core == nil {
			r.core = unit.Group
		}
		for i, ref := range append([]tile.Ref{s.Op.Out}, s.Op.In...) {
			if s.Op.Kind == tile.MatMul {
				r.homes[ref.ID] = r.machine.Memory(unit.MatMulMemories()[i])
			} else {
				r.homes[ref.ID] = r.machine.Memory(unit.Vector.Memory)
			}
		}
	}
}

// body routes statements that each core of the given group runs.
func (r *router) body(body []tile.Stmt, cores *machine.Group) (placed []tile.Stmt, err error) {
	for _, s := range body {
		switch {
		case s.Loop != nil:
			inner := cores
			if s.Loop.Across != "" {
				inner = r.machine.Group(s.Loop.Across)
			}
			loop := tile.Stmt{Kind: tile.For, Loop: s.Loop}
			loop.Body, err = r.body(s.Body, inner)
			placed = append(placed, loop)
		case s.Op.Unit == "":
			placed, err = r.copy(placed, s.Op, cores)
		default:
			op := *s.Op
			op.In = slices.Clone(op.In)
			for i, in := range op.In {
				op.In[i] = r.resolve(in)
			}
			if !op.Out.Global {
				r.buffers[op.Out.ID] = r.addBuffer(r.kernel.Tiles[op.Out.ID], r.homes[op.Out.ID], cores)
			}
			op.Out = r.resolve(op.Out)
			placed = append(placed, tile.Stmt{Kind: tile.Do, Op: &op})
		}
		if err != nil {
			return nil, err
		}
	}
	return placed, nil
}

func (r *router) resolve(ref tile.Ref) tile.Ref {
	if !ref.Global {
		ref.ID = r.buffers[ref.ID]
	}
	return ref
}

func (r *router) addBuffer(t tile.Tile, memory *machine.Memory, cores *machine.Group) int {
	t.Memory = memory.Name
	r.routine.Buffers = append(r.routine.Buffers, program.Buffer{Tile: t, Replicas: cores.Sharers(memory.Group)})
	return len(r.routine.Buffers) - 1
}

// end describes one end of a copy.
func (r *router) end(ref tile.Ref) (*machine.Memory, tile.Tile) {
	if ref.Global {
		return r.machine.Global, tile.Tile{DType: r.kernel.Params[ref.ID].DType}
	}
	return r.homes[ref.ID], r.kernel.Tiles[ref.ID]
}

func (r *router) copy(placed []tile.Stmt, op *tile.Op, cores *machine.Group) ([]tile.Stmt, error) {
	from, source := r.end(op.In[0])
	to, staged := r.end(op.Out)
	stagedRef := op.Out
	if op.Out.Global {
		staged.Name, staged.Layout, stagedRef = source.Name, source.Layout, op.In[0]
	}
	path, ok := r.machine.Path(from, to, r.core, source.DType != staged.DType)
	if !ok {
		return nil, fmt.Errorf("device %q has no route that takes %v in %s to %v in %s; add a `copy` entry, with `converts: true` if the types differ",
			r.machine.Name, source.DType, from.Name, staged.DType, to.Name)
	}
	current := r.resolve(op.In[0])
	for i, hop := range path {
		next := op.Out
		if last := i == len(path)-1; !last || !op.Out.Global {
			buffer := staged
			if !last {
				buffer.Name += "_" + hop.To.Name
			}
			next = stagedRef
			next.ID = r.addBuffer(buffer, hop.To, cores)
		}
		placed = append(placed, tile.Stmt{Kind: tile.Do, Op: &tile.Op{Kind: tile.Copy, Unit: hop.Unit.Name, Out: next, In: []tile.Ref{current}}})
		current = next
	}
	if !op.Out.Global {
		r.buffers[op.Out.ID] = current.ID
	}
	return placed, nil
}
