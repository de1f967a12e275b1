package program

import (
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// Limits that bound the checker's work and keep addresses from overflowing.
const (
	maxSlots   = 8
	maxAddress = 1 << 56
)

// checkForm makes sure that every name and number in a routine refers to
// something, so that all that follows can index without looking.
func checkForm(m *machine.Machine, r *Routine) error {
	if g := m.Group(r.Split); g == nil {
		return fmt.Errorf("it is split over %q, which is no group of the device", r.Split)
	}
	for _, p := range r.Params {
		if memory := m.Home(p.Memory); memory == nil || memory.Group.Copies > 1 || memory.FIFO || p.Memory == m.GlobalMemory {
			return fmt.Errorf("parameter %s lies in %q, which is not an on-chip memory that all cores share", p.Name, p.Memory)
		}
	}
	for i := range r.Buffers {
		if err := checkBuffer(m, &r.Buffers[i], r.Split); err != nil {
			return fmt.Errorf("buffer %s: %w", r.Buffers[i].Name, err)
		}
	}
	for _, t := range r.Tokens {
		if m.Unit(t.Setter) == nil || m.Unit(t.Waiter) == nil || t.Initial < 0 || t.Initial > machine.MaxInitial {
			return fmt.Errorf("token %s must join two units of the device, and start between 0 and %d", t.Name, machine.MaxInitial)
		}
	}
	if err := m.CheckTokens(r.Tokens); err != nil {
		return err
	}
	return form{machine: m, routine: r, mayDeal: true}.body(r.Body)
}

func checkBuffer(m *machine.Machine, b *Buffer, split string) error {
	memory := m.Memory(b.Memory)
	if memory == nil {
		return fmt.Errorf("%q is not a memory of the device", b.Memory)
	}
	if err := b.Layout.Validate(); err != nil {
		return err
	}
	lo, _ := b.Layout.Span()
	size := machine.ShareBytes(b.DType, &b.Layout, m.Shares(memory, split))
	switch {
	case b.DType.Bits() == 0 || lo < 0 || !b.Layout.IsOneToOne():
		return errors.New("it needs a type, and a layout that gives each element a place of its own")
	case memory.Fractal != nil && !b.Layout.Equal(new(memory.Arrange(b.DType, b.Layout))):
		return fmt.Errorf("%s keeps matrices in fractal blocks, so its layout must be %v", memory.Name, memory.Arrange(b.DType, b.Layout))
	case b.Slots < 1 || b.Slots > maxSlots || b.Replicas < 1 || b.Replicas > 1<<16:
		return fmt.Errorf("it needs from 1 to %d slots, for at least one core", maxSlots)
	case b.Pitch < size || b.Pitch > maxAddress/b.Slots/b.Replicas:
		return fmt.Errorf("its slots are %d bytes apart, but each takes %d", b.Pitch, size)
	case b.Addr < 0 || b.Addr > maxAddress || b.Addr%memory.Alignment() != 0 || b.Pitch%memory.Alignment() != 0:
		return fmt.Errorf("its slots must start at multiples of %d in %s", memory.Alignment(), memory.Name)
	}
	return nil
}

type form struct {
	machine *machine.Machine
	routine *Routine
	depth   int
	// around is the innermost loop. mayDeal says that a loop here may go across a group.
	around  *tile.Loop
	mayDeal bool
}

func within(i, n int) bool { return i >= 0 && i < n }

func (f form) body(body []tile.Stmt) error {
	stages := 1
	for _, s := range body {
		var err error
		switch {
		case s.Kind == tile.Behind && len(s.Body) == 0:
			if stages++; stages > tile.MaxStages || f.around == nil || f.around.Independent {
				err = fmt.Errorf("`behind` may cut the body of a loop into at most %d stages, and not that of one whose iterations are independent", tile.MaxStages)
			}
		case s.Kind == tile.For && s.Loop != nil:
			err = f.loop(s.Loop, s.Body)
		case len(s.Body) > 0:
			err = errors.New("only a loop has a body")
		case s.Kind == tile.Do && s.Op != nil:
			if err = f.op(s.Op); err != nil {
				err = fmt.Errorf("a %s on %q: %w", s.Op.Kind, s.Op.Unit, err)
			}
		case (s.Kind == tile.Set || s.Kind == tile.Wait) && within(s.ID, len(f.routine.Tokens)):
		case s.Kind == tile.Next && within(s.ID, len(f.routine.Buffers)):
		default:
			err = fmt.Errorf("a %q statement is unknown, or refers to nothing", s.Kind)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f form) loop(l *tile.Loop, body []tile.Stmt) error {
	switch {
	case f.depth == tile.MaxDepth:
		return fmt.Errorf("loops nest more than %d deep", tile.MaxDepth)
	case l.Step < 1 || l.Step > maxAddress || !f.expr(l.Bound, false):
		return fmt.Errorf("loop %s needs a positive step, and a bound made of sizes and outer extents", l.Name)
	case l.Across != "" && (f.machine.Group(l.Across) == nil || !l.Independent || !f.mayDeal || f.depth > 0 && (f.around.Across != l.Across || l.Bound.UsesLoops())):
		return fmt.Errorf("to go across %q, loop %s must be independent, and outermost or all of the body of a loop that does the same; and the device must have that group", l.Across, l.Name)
	}
	f.depth, f.around, f.mayDeal = f.depth+1, l, l.Across != "" && len(body) == 1
	return f.body(body)
}

func (f form) expr(e tile.Expr, mayIndex bool) bool {
	return !slices.ContainsFunc(e.Terms, func(t tile.Term) bool {
		if t.Kind == tile.SizeVar {
			return !within(t.ID, len(f.routine.Sizes))
		}
		return !within(t.ID, f.depth) || t.Kind != tile.ExtentVar && (t.Kind != tile.IndexVar || !mayIndex)
	})
}

func (f form) ref(ref tile.Ref) bool {
	count := len(f.routine.Buffers)
	if ref.Global {
		count = len(f.routine.Params)
	}
	ok := within(ref.ID, count) && len(ref.Origin) == len(ref.Extent) && len(ref.Origin) <= tile.MaxRank
	for a := 0; ok && a < len(ref.Origin); a++ {
		ok = f.expr(ref.Origin[a], true) && f.expr(ref.Extent[a], false)
	}
	return ok
}

func (f form) op(op *tile.Op) error {
	switch {
	case f.machine.Unit(op.Unit) == nil:
		return errors.New("the device has no such unit")
	case !f.ref(op.Out) || slices.ContainsFunc(op.In, func(r tile.Ref) bool { return !f.ref(r) }):
		return errors.New("an operand refers to nothing, or its extent uses a loop's index")
	case slices.ContainsFunc(op.Over, func(depth int) bool { return !within(depth, f.depth) }):
		return errors.New("it accumulates over a loop that is not around it")
	}
	wellFormed := false
	switch op.Kind {
	case tile.Copy:
		wellFormed = len(op.In) == 1 && len(op.Over) == 0 && !op.Adds
	case tile.MatMul:
		wellFormed = len(op.In) == 2 && op.Group == 0 || len(op.In) == 3 && op.Group > 0
	case tile.Reduce:
		reducer := npu.LookupOp(op.Operator)
		wellFormed = len(op.In) == 1 && reducer != nil && reducer.Kind == npu.KindReduce
	case tile.Apply:
		operator := npu.LookupOp(op.Operator)
		wellFormed = operator != nil && operator.Kind == npu.KindTensor && len(op.In) > 0 && len(op.Shapes) == 1+len(op.In) && len(op.Over) == 0
	case tile.Rows:
		operator := npu.LookupOp(op.Operator)
		wellFormed = operator != nil && operator.Kind == npu.KindRows && len(op.In) > 0 && len(op.Shapes) == 1+len(op.In)
	case tile.Map:
		wellFormed = len(op.Steps) > 0 && len(op.Over) == 0 && !op.Adds
		for i, s := range op.Steps {
			wellFormed = wellFormed && wellFormedStep(s, len(op.In)+i)
			if p := s.Position; p != nil {
				wellFormed = wellFormed && s.Op == "" && within(p.Axis, len(op.Out.Extent)) && f.expr(p.Origin, true)
			}
		}
	}
	if !wellFormed {
		return errors.New("its operands, steps or operator do not suit its kind")
	}
	return nil
}

func wellFormedStep(s tile.Step, operands int) bool {
	arity := 0
	if s.Op != "" {
		op := npu.LookupOp(s.Op)
		if op == nil || op.Kind != npu.KindElementwise {
			return false
		}
		arity = op.Arity()
	}
	return s.DType.Bits() > 0 && len(s.Args) == arity && !slices.ContainsFunc(s.Args, func(i int) bool { return !within(i, operands) })
}
