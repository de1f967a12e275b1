package tile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
)

// ErrUnwritten matches the faults that are reads of what nothing has written. The verifier reports one only if it finds
// no fault of another kind, so a caller that knows addresses may go on to describe it better.
var ErrUnwritten = errors.New("a read of what nothing has written")

type unwrittenError struct{ error }

func (unwrittenError) Is(target error) bool { return target == ErrUnwritten }

func unwritten(format string, args ...any) error { return unwrittenError{fmt.Errorf(format, args...)} }

func isFatal(fault error) bool { return fault != nil && !errors.Is(fault, ErrUnwritten) }

// worse returns the earlier of two faults, unless only the later is fatal. Either may be nil.
func worse(earlier, later error) error {
	if earlier == nil || isFatal(later) && !isFatal(earlier) {
		return later
	}
	return earlier
}

// Verify reports the first fault in the kernel that shows without a call or a device: a name that refers to nothing,
// a wrong rank or type, a statement out of place, or a read of a tile that nothing has written.
func (k *Kernel) Verify() error {
	if k == nil {
		return errors.New("a kernel is nil")
	}
	err := k.verifyDeclarations()
	if err == nil {
		err = k.verifyBody(k.Body, nil, 0)
	}
	if err == nil {
		err = cmp.Or(k.verifyPickers(), k.verifyReads())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", k.title("kernel", k.Name), err)
	}
	return nil
}

func (k *Kernel) blame(s *Stmt, err error) error {
	return fmt.Errorf("%s: %w", k.Names().Quote(k.Body, s), err)
}

func (k *Kernel) verifyDeclarations() error {
	for _, p := range k.Params {
		if p.DType.Bits() == 0 {
			return fmt.Errorf("parameter %s has no type", p.Name)
		}
	}
	for _, t := range k.Tiles {
		if err := t.Layout.Validate(); err != nil {
			return fmt.Errorf("%s: %w", k.title("tile", t.Name), err)
		}
		if lo, _ := t.Layout.Span(); t.DType.Bits() == 0 || lo < 0 || !t.Layout.IsOneToOne() {
			return fmt.Errorf("%s: %v%v must give each element a place of its own; look at the strides", k.title("tile", t.Name), t.DType, t.Layout)
		}
		if len(t.Layout.Axes) > MaxRank || t.Slots < 0 {
			return fmt.Errorf("%s has more than %d axes, or fewer than no slots", k.title("tile", t.Name), MaxRank)
		}
	}
	if len(k.Tokens) > 0 && !k.Manual {
		return errors.New("only a manual kernel has tokens")
	}
	return nil
}

func (k *Kernel) verifyBody(body []Stmt, around *Loop, depth int) error {
	stages := 1
	for i := range body {
		s := &body[i]
		err := abort.Try(func() { k.verifyStmt(s, depth) })
		if s.Kind == Behind {
			if stages++; around == nil || stages > maxStages {
				err = fmt.Errorf("it must be in a loop, and may cut its body into at most %d stages", maxStages)
			}
		}
		if err != nil {
			return k.blame(s, err)
		}
		if err := k.verifyBody(s.Body, s.Loop, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// verifyStmt, and all that it calls, aborts at the first fault.
func (k *Kernel) verifyStmt(s *Stmt, depth int) {
	switch {
	case s.Kind == For && s.Loop != nil:
		k.verifyLoop(s.Loop, depth)
	case len(s.Body) > 0:
		abort.Withf("only a loop has a body")
	case s.Kind == Do && s.Op != nil:
		k.verifyOp(s.Op, depth)
	case s.Kind == Behind:
	case s.Kind == Next && within(s.ID, len(k.Tiles)), (s.Kind == Set || s.Kind == Wait) && within(s.ID, len(k.Tokens)):
		if !k.Manual {
			abort.Withf("the compiler places waits and slots, unless the kernel is manual")
		}
	default:
		abort.Withf("the statement is unknown, or refers to nothing")
	}
}

func (k *Kernel) verifyLoop(l *Loop, depth int) {
	switch {
	case depth >= MaxDepth:
		abort.Withf("loops nest more than %d deep", MaxDepth)
	case l.Step < 1 || l.Step > 1<<56:
		abort.Withf("the step must be from 1 to 2^56")
	case l.Across != "" && !l.Independent:
		abort.Withf("a loop that goes across cores must be independent")
	}
	for e := range l.Bounds() {
		k.verifyExpr(e, depth, "")
	}
}

// verifyExpr takes what to call the expression if it is a length, which may not use a loop's index.
func (k *Kernel) verifyExpr(e Expr, depth int, length string) {
	for _, t := range e.Terms {
		count := depth
		if t.Kind == SizeVar {
			count = len(k.Sizes)
		}
		if !within(t.ID, count) || t.Kind != SizeVar && !t.Moves() && t.Kind != ExtentVar {
			abort.Withf("there is no %s %d here", t.Kind, t.ID)
		}
		if t.Moves() && length != "" {
			abort.Withf("%s may use sizes, and extents such as |i|, but not a loop's index", length)
		}
	}
}

// verifyRef returns the type of what is referred to.
func (k *Kernel) verifyRef(r *Ref, depth int) npu.DType {
	if len(r.Origin) != len(r.Extent) || len(r.Origin) > MaxRank {
		abort.Withf("a box needs an origin and an extent on each of at most %d axes", MaxRank)
	}
	for a := range r.Origin {
		k.verifyExpr(r.Origin[a], depth, "")
		k.verifyExpr(r.Extent[a], depth, "an extent")
	}
	switch {
	case r.Global && within(r.ID, len(k.Params)):
		return k.Params[r.ID].DType
	case r.Global || !within(r.ID, len(k.Tiles)):
		abort.Withf("an operand refers to nothing")
	}
	t := &k.Tiles[r.ID]
	if len(t.Layout.Axes) != len(r.Origin) {
		abort.Withf("%s has rank %d, not %d", k.title("tile", t.Name), len(t.Layout.Axes), len(r.Origin))
	}
	return t.DType
}

func (k *Kernel) verifyOp(op *Op, depth int) {
	types := make([]npu.DType, 0, 1+len(op.In))
	for r := range op.Refs() {
		types = append(types, k.verifyRef(r, depth))
	}
	switch accumulates := op.Kind == MatMul || op.Kind == Reduce; {
	case !accumulates && (op.Adds || len(op.Over) > 0):
		abort.Withf("only a matmul or a reduction accumulates")
	case slices.ContainsFunc(op.Over, func(d int) bool { return !within(d, depth) }):
		abort.Withf("it accumulates over a loop that is not around it")
	}
	if op.Pick != nil {
		k.verifyPick(op, types[0], types[1:])
	} else {
		k.verifyOperands(op, depth, types[0], types[1:])
	}
}

// verifyReads requires a write of each tile to come before its reads in the text.
func (k *Kernel) verifyReads() (err error) {
	written := make([]bool, len(k.Tiles))
	Walk(k.Body, func(s *Stmt, _ []*Loop) {
		for _, r := range s.Op.reads() {
			if !r.Global && !written[r.ID] && err == nil {
				err = k.blame(s, unwritten("it reads %s, which nothing has written", k.title("tile", k.Tiles[r.ID].Name)))
			}
		}
		if !s.Op.Out.Global {
			written[s.Op.Out.ID] = true
		}
	})
	return err
}

// reads returns the boxes that must hold values before the operation.
func (op *Op) reads() []Ref {
	if op.Adds {
		return append(slices.Clip(op.In), op.Out)
	}
	return op.In
}
