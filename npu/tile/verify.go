package tile

import (
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
)

// Verify reports the first fault in the kernel that shows without a call or a device: a name that refers to nothing,
// a wrong rank or type, a statement out of place, or a read of a tile that nothing has written.
func (k *Kernel) Verify() error {
	if k == nil {
		return errors.New("a kernel is nil")
	}
	v := verifier{Kernel: k, written: make([]bool, len(k.Tiles))}
	err := v.declarations()
	if err == nil {
		err = v.body(k.Body, 0)
	}
	if err != nil {
		return fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return nil
}

type verifier struct {
	*Kernel
	written []bool // by tile
}

func (k *Kernel) blame(s *Stmt, err error) error {
	return fmt.Errorf("%s: %w", k.Names().Quote(k.Body, s), err)
}

func (v verifier) declarations() error {
	for _, p := range v.Params {
		if p.DType.Bits() == 0 {
			return fmt.Errorf("parameter %s has no type", p.Name)
		}
	}
	for _, t := range v.Tiles {
		if err := t.Layout.Validate(); err != nil {
			return fmt.Errorf("tile %s: %w", t.Name, err)
		}
		if lo, _ := t.Layout.Span(); t.DType.Bits() == 0 || lo < 0 || !t.Layout.IsOneToOne() {
			return fmt.Errorf("tile %s: %v%v must give each element a place of its own; look at the strides", t.Name, t.DType, t.Layout)
		}
		if len(t.Layout.Axes) > MaxRank || t.Slots < 0 {
			return fmt.Errorf("tile %s has more than %d axes, or fewer than no slots", t.Name, MaxRank)
		}
	}
	if len(v.Tokens) > 0 && !v.Manual {
		return errors.New("only a manual kernel has tokens")
	}
	return nil
}

func (v verifier) body(body []Stmt, depth int) error {
	for i := range body {
		s := &body[i]
		if err := v.stmt(s, depth); err != nil {
			return v.blame(s, err)
		}
		if err := v.body(s.Body, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (v verifier) stmt(s *Stmt, depth int) error {
	switch {
	case s.Kind == For && s.Loop != nil:
		return v.loop(s.Loop, depth)
	case len(s.Body) > 0:
		return errors.New("only a loop has a body")
	case s.Kind == Do && s.Op != nil:
		return v.op(s.Op, depth)
	case s.Kind == Behind && depth == 0:
		return errors.New("it must be in a loop")
	case s.Kind == Behind:
		return nil
	case s.Kind == Next && within(s.ID, len(v.Tiles)), (s.Kind == Set || s.Kind == Wait) && within(s.ID, len(v.Tokens)):
		if !v.Manual {
			return errors.New("the compiler places waits and slots, unless the kernel is manual")
		}
		return nil
	}
	return errors.New("the statement is unknown, or refers to nothing")
}

func (v verifier) loop(l *Loop, depth int) error {
	switch {
	case depth >= MaxDepth:
		return fmt.Errorf("loops nest more than %d deep", MaxDepth)
	case l.Step < 1 || l.Step > 1<<56:
		return errors.New("the step must be from 1 to 2^56")
	case l.Across != "" && !l.Independent:
		return errors.New("a loop that goes across cores must be independent")
	}
	return v.expr(l.Bound, depth, "a loop's bound")
}

// expr refuses a loop's index if the expression is a length, which it then names.
func (v verifier) expr(e Expr, depth int, length string) error {
	for _, t := range e.Terms {
		count, known := map[VarKind]int{SizeVar: len(v.Sizes), IndexVar: depth, ExtentVar: depth}[t.Kind]
		if !known || !within(t.ID, count) {
			return fmt.Errorf("there is no %s %d here", t.Kind, t.ID)
		}
		if t.Kind == IndexVar && length != "" {
			return fmt.Errorf("%s may use sizes, and extents such as |i|, but not a loop's index", length)
		}
	}
	return nil
}

// ref returns the type of what is referred to.
func (v verifier) ref(r Ref, depth int) (npu.DType, error) {
	if len(r.Origin) != len(r.Extent) || len(r.Origin) > MaxRank {
		return 0, fmt.Errorf("a box needs an origin and an extent on each of at most %d axes", MaxRank)
	}
	for a := range r.Origin {
		if err := errors.Join(v.expr(r.Origin[a], depth, ""), v.expr(r.Extent[a], depth, "an extent")); err != nil {
			return 0, err
		}
	}
	switch {
	case r.Global && within(r.ID, len(v.Params)):
		return v.Params[r.ID].DType, nil
	case r.Global || !within(r.ID, len(v.Tiles)):
		return 0, errors.New("an operand refers to nothing")
	}
	t := &v.Tiles[r.ID]
	if len(t.Layout.Axes) != len(r.Origin) {
		return 0, fmt.Errorf("tile %s has rank %d, not %d", t.Name, len(t.Layout.Axes), len(r.Origin))
	}
	return t.DType, nil
}

func (v verifier) op(op *Op, depth int) error {
	types := make([]npu.DType, 1+len(op.In))
	for i, r := range append([]Ref{op.Out}, op.In...) {
		var err error
		if types[i], err = v.ref(r, depth); err != nil {
			return err
		}
	}
	switch accumulates := op.Kind == MatMul || op.Kind == Reduce; {
	case !accumulates && (op.Adds || len(op.Over) > 0):
		return errors.New("only a matmul or a reduction accumulates")
	case slices.ContainsFunc(op.Over, func(d int) bool { return !within(d, depth) }):
		return errors.New("it accumulates over a loop that is not around it")
	}
	if err := v.operands(op, depth, types[0], types[1:]); err != nil {
		return err
	}
	for _, r := range op.reads() {
		if !r.Global && !v.written[r.ID] {
			return fmt.Errorf("it reads tile %s, which nothing has written", v.Tiles[r.ID].Name)
		}
	}
	if !op.Out.Global {
		v.written[op.Out.ID] = true
	}
	return nil
}

// reads returns the boxes that must hold values before the operation.
func (op *Op) reads() []Ref {
	if op.Adds {
		return append(slices.Clip(op.In), op.Out)
	}
	return op.In
}
