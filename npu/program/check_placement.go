package program

import (
	"errors"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// checkPlacement makes sure that each unit can do its work where the operands
// lie, and that the iterations of independent loops keep out of each other's way.
func checkPlacement(m *machine.Machine, r *Routine) error {
	if err := checkDeclarations(m, r); err != nil {
		return err
	}
	read := map[int]bool{}
	for op := range r.Ops() {
		for _, in := range op.In {
			read[in.ID] = read[in.ID] || in.Global
		}
	}
	if err := checkSplit(m, r); err != nil {
		return err
	}
	return placement{machine: m, routine: r, paramsRead: read, core: m.Group("")}.body(r.Body)
}

// checkSplit requires all accesses of a split buffer to cover the same rows, so that each core's share is the same in all.
func checkSplit(m *machine.Machine, r *Routine) error {
	if r.Split == "" {
		return nil
	}
	if !r.RowsApart(r.Body) {
		return fmt.Errorf("race: the routine is split over %q, whose cores would need each other's indices, or meet in a tensor that it updates", r.Split)
	}
	for id, whole := range tile.WholeRows(r.Body, len(r.Buffers)) {
		if b := &r.Buffers[id]; !whole && m.Shares(m.Memory(b.Memory), r.Split) > 1 {
			return fmt.Errorf("the routine is split over %q, so every access of buffer %s must cover the same rows, from the first", r.Split, b.Name)
		}
	}
	return nil
}

type placement struct {
	machine    *machine.Machine
	routine    *Routine
	paramsRead map[int]bool
	loops      []*tile.Loop
	core       *machine.Group
}

func (p placement) body(body []tile.Stmt) error {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.For:
			inner := p
			inner.loops = append(slices.Clip(p.loops), s.Loop)
			if s.Loop.Across != "" {
				if inner.core = p.machine.Group(s.Loop.Across); inner.core == nil || !p.mayDistribute(s.Loop, body) {
					return fmt.Errorf("to go across %q, loop %s must be outermost, or all of the body of a loop that does the same; and the device must have that group", s.Loop.Across, s.Loop.Name)
				}
				if split := p.routine.Split; split != "" && p.machine.Group(split).Contains(inner.core) {
					return fmt.Errorf("loop %s goes across %q, so the routine can be split only over a group inside that, and not over %q", s.Loop.Name, s.Loop.Across, split)
				}
			}
			if err := inner.body(s.Body); err != nil {
				return err
			}
		case tile.Do:
			if p.machine.Unit(s.Op.Unit) == nil {
				return fmt.Errorf("%s: the device has no unit %q", p.routine.quote(s), s.Op.Unit)
			}
			if err := errors.Join(p.capable(s.Op), p.private(s.Op), p.disjoint(s.Op)); err != nil {
				return fmt.Errorf("%s: %w", p.routine.quote(s), err)
			}
		}
	}
	return nil
}

// mayDistribute reports whether a loop of a body may go across a group: alone, or as a further axis of the grid around it.
func (p placement) mayDistribute(l *tile.Loop, body []tile.Stmt) bool {
	return len(p.loops) == 0 || len(body) == 1 && p.loops[len(p.loops)-1].Across == l.Across && !l.Varies()
}

func (p placement) locate(ref *tile.Ref) (*machine.Memory, npu.DType) {
	if ref.Global {
		return p.machine.Home(p.routine.Params[ref.ID].Memory), p.routine.Params[ref.ID].DType
	}
	b := &p.routine.Buffers[ref.ID]
	return p.machine.Memory(b.Memory), b.DType
}

func (p placement) capable(op *tile.Op) error {
	unit := p.machine.Unit(op.Unit)
	var memories []string // the result's first
	var types []npu.DType
	for ref := range op.Refs() {
		memory, dtype := p.locate(ref)
		memories, types = append(memories, memory.Name), append(types, dtype)
		if ref.Global && p.routine.Params[ref.ID].StoredBits != 0 &&
			(op.Kind != tile.Copy || unit.Host != nil || !slices.ContainsFunc(p.machine.Units, (*machine.Unit).Decompresses)) {
			return fmt.Errorf("%s is compressed, so only a copy can read it, on a device whose matrix unit has `sparsity` or `decompresses`", p.routine.Params[ref.ID].Name)
		}
	}
	offChip := memories[0] == p.machine.GlobalMemory && !slices.ContainsFunc(memories, func(name string) bool { return p.machine.IsOnChip(p.machine.Memory(name)) })
	ok := false
	switch {
	case op.Pick != nil:
		if near := slices.DeleteFunc(slices.Clone(memories[:2]), func(name string) bool { return !p.machine.IsOnChip(p.machine.Memory(name)) }); len(near) != 1 ||
			slices.ContainsFunc(memories[2:], func(name string) bool { return name != near[0] }) {
			return fmt.Errorf("its tensor must lie off the chip, and its tile, its indices and its mask in one memory on it; they lie in %v", memories)
		}
		return unit.CheckPick(op, types[0], p.machine.Memory(memories[1]), p.machine.Memory(memories[0]))
	case op.Kind == tile.Apply && npu.LookupOp(op.Operator).Collective:
		if unit.IsLink() && offChip {
			return p.machine.Fabric.Check(op.Operator, op.OperatorAttrs())
		}
	case unit.Host != nil:
		ok = offChip && (op.Kind != tile.Map && op.Kind != tile.Rows || unit.Lacks(op, types[1:]) == "")
		ok = ok && (op.Group == 0 || types[0] == npu.F32) && op.Kind != tile.Transpose
	case op.Kind == tile.Copy:
		route := unit.Route(p.machine.Memory(memories[1]), p.machine.Memory(memories[0]))
		ok = route != nil && (route.Converts || types[0] == types[1])
	case op.Kind == tile.MatMul:
		product := op.Product(types[1:]...)
		_, onArray := unit.ArrayAs(types[1], types[2], op.Dataflow)
		_, onLanes := unit.MultiplyAdd(product)
		ok = (onLanes || onArray && unit.Sums(product, types[0])) && slices.Equal(memories, unit.MatMulMemories(op)[:len(memories)])
	case unit.Vector == nil:
	case op.Kind == tile.Apply:
		ok = unit.Vector.SIMT != nil && npu.LookupOp(op.Operator).Sparse && offChip
	case op.Kind == tile.Map && unit.Vector.Unfused && op.Operators() > 1:
		return fmt.Errorf("an instruction of unit %q is one operator, and this has %d", unit.Name, op.Operators())
	default:
		ok = slices.Equal(memories, lists.Map(lists.Indices(memories), unit.VectorMemory)) && unit.Lacks(op, types[1:]) == ""
	}
	if !ok {
		return fmt.Errorf("unit %q cannot do this on %v in %v", unit.Name, types, memories)
	}
	return nil
}

// checkStreams holds a call's products to the most steps that their arrays stream at once.
func checkStreams(m *machine.Machine, r *Routine, call *tile.Call) error {
	limited := func(u *machine.Unit) bool { return u.Matrix != nil && u.Matrix.MaxStream > 0 }
	if !slices.ContainsFunc(m.Units, limited) {
		return nil
	}
	env := tile.Env{Sizes: call.Sizes}
	return env.Corners(r.Body, func(s *tile.Stmt) error {
		op, unit := s.Op, m.Unit(s.Op.Unit)
		if op.Kind != tile.MatMul || !limited(unit) {
			return nil
		}
		left, _ := r.Operand(call, &op.In[0])
		right, _ := r.Operand(call, &op.In[1])
		array, _ := unit.ArrayAs(left, right, op.Dataflow)
		out, in := env.Box(op.Out.Extent, 1), env.Box(op.In[0].Extent, 1)
		if steps := [3]int{machine.M: out[1], machine.N: out[2], machine.K: in[2]}[array.Streamed]; steps > unit.Matrix.MaxStream {
			return fmt.Errorf("%s: it streams %d steps, and unit %q takes %d", r.quote(s), steps, unit.Name, unit.Matrix.MaxStream)
		}
		return nil
	})
}

// private requires cores that share a memory to have a replica each.
func (p placement) private(op *tile.Op) error {
	if unit := p.machine.Unit(op.Unit); !p.core.Sees(unit.Group) {
		return fmt.Errorf("unit %q is outside group %q", unit.Name, p.core.Name)
	}
	for ref := range op.Refs() {
		if ref.Global {
			if memory, _ := p.locate(ref); memory.Multicast.Bytes > 0 && ref == &op.Out && op.Accumulates() {
				return fmt.Errorf("partial sums cannot be multicast to %s; sum into a buffer, and copy that", memory.Name)
			}
			continue
		}
		b := &p.routine.Buffers[ref.ID]
		owner := p.machine.Memory(b.Memory).Group
		if !p.core.Sees(owner) || b.Replicas < p.core.Sharers(owner) {
			return fmt.Errorf("race: each core of %q needs its own replica of buffer %s in %s", p.core.Name, b.Name, b.Memory)
		}
	}
	return nil
}

// disjoint keeps the iterations of an independent loop from reading what they write. Their writes are for checkDisjoint.
func (p placement) disjoint(op *tile.Op) error {
	for depth, l := range p.loops {
		if !l.Independent {
			continue
		}
		if op.Out.Global && p.paramsRead[op.Out.ID] && !p.routine.Updates(&op.Out) || slices.Contains(op.Over, depth) {
			return fmt.Errorf("race: the iterations of the independent loop %s may touch the same elements", l.Name)
		}
	}
	return nil
}

// stepsAlong returns the loops that share out an axis of a box among their iterations, the outermost first: the box starts at
// the sum of their indices, each runs over the extent of the one before, and the last gives the box its extent.
func stepsAlong(loops []*tile.Loop, ref *tile.Ref, axis int) (depths []int) {
	origin := ref.Origin[axis]
	if origin.Const != 0 || origin.Div > 1 {
		return nil
	}
	for i, t := range origin.Terms {
		if t.Kind != tile.IndexVar || t.Times != 1 || loops[t.ID].Starts != nil || i > 0 && !loops[t.ID].Bound.Is(tile.ExtentVar, depths[i-1]) {
			return nil
		}
		depths = append(depths, t.ID)
	}
	if len(depths) == 0 || !ref.Extent[axis].Is(tile.ExtentVar, depths[len(depths)-1]) {
		return nil
	}
	return depths
}
