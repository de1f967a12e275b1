package sim

import (
	"context"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// worker runs routines on its own copy of the on-chip memories.
type worker struct {
	ctx      context.Context
	machine  *machine.Machine
	global   *globalMemory
	call     *preparedCall
	routine  *preparedRoutine
	memories map[string][]byte
	// By buffer: its memory, and the slot in use.
	storage [][]byte
	cursors []int
	aliases []alias // by slot
	loops   [tile.MaxDepth]*tile.Loop
	core    int
	claims  []*tile.Claims // by parameter; nil unless it is contested

	// Of the shared loop, the worker runs the iterations from lo up to hi.
	lo, hi int

	// pause, if set, is called before each operation, and no copy is then put off.
	pause func(*tile.Stmt) error
	// observer, if set, is shown each instruction, and no copy is then put off either.
	observer *observer

	executor
}

// cleared returns n zero values, in s if they fit.
func cleared[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

func (w *worker) enter(ctx context.Context, global *globalMemory, c *preparedCall) (err error) {
	r := c.routine
	w.machine = r.machine
	w.ctx, w.global, w.call, w.routine, w.env, w.core = ctx, global, c, r, tile.Env{Sizes: c.Sizes}, 0
	w.source = c.Sources[0].Name
	w.storage, w.cursors, w.aliases = w.storage[:0], cleared(w.cursors, len(r.buffers)), cleared(w.aliases, r.slots)
	w.startClaims()
	if w.memories == nil {
		w.memories, w.operators = map[string][]byte{}, map[*tile.Op][]*npu.Op{}
	}
	for i := range r.buffers {
		if b := &r.buffers[i]; b.shares*b.End() > len(w.memories[b.Memory]) {
			if w.memories[b.Memory], err = allocate(b.shares * b.End()); err != nil {
				return err
			}
		}
	}
	for i := range r.buffers {
		w.storage = append(w.storage, w.memories[r.buffers[i].Memory])
	}
	return nil
}

func (w *worker) body(body []tile.Stmt, depth int) (err error) {
	for i := 0; i < len(body) && err == nil; i++ {
		if w.observer != nil {
			var done bool
			if done, err = w.observer.statement(w, &body[i], depth); done || err != nil {
				continue
			}
		}
		switch s := &body[i]; s.Kind {
		case tile.Next:
			if w.cursors[s.ID]++; w.cursors[s.ID] == w.routine.buffers[s.ID].Slots {
				w.cursors[s.ID] = 0
			}
		case tile.Do:
			if w.pause != nil {
				err = w.pause(s)
			}
			if err == nil {
				if err = w.do(s.Op, depth); err != nil && s.Line != "" {
					err = fmt.Errorf("%s: %w", s.Line, err)
				}
			}
		case tile.For:
			err = w.loop(s, depth)
		}
	}
	return err
}

func (w *worker) loop(s *tile.Stmt, depth int) error {
	w.loops[depth] = s.Loop
	lo, hi := 0, w.env.TripCount(s.Loop)
	if s == w.routine.shared {
		lo, hi = w.lo, w.hi
	}
	return tile.RunIterations(s.Body, lo, hi, w.cursors, func(part []tile.Stmt, iteration int) error {
		if s.Loop.Across != "" {
			w.core = iteration
		}
		w.env.Enter(s.Loop, depth, iteration)
		return w.body(part, depth+1)
	})
}

func (w *worker) do(op *tile.Op, depth int) error {
	w.in = slices.Grow(w.in[:0], len(op.In))[:len(op.In)]
	steady := false
	for i := range op.In {
		steady = w.read(&w.in[i], &op.In[i])
	}
	var out layout.Region
	w.locate(&out, &op.Out)
	if !op.Out.Global {
		if op.Kind == tile.Copy && op.Pick == nil && steady && w.pause == nil && w.observer == nil && w.alias(op.Out.ID, &out, &w.in[0]) {
			return nil
		}
		w.settle(op.Out.ID)
	}
	return w.operation(op, out, depth)
}

// locate sets r to the box of simulated memory that a reference names.
func (w *worker) locate(r *layout.Region, ref *tile.Ref) {
	if ref.Global {
		*r = w.call.params[ref.ID]
		r.Data = w.global.tensors[w.call.Args[ref.ID].Tensor]
	} else {
		w.locateSlot(r, ref.ID, w.cursors[ref.ID])
	}
	w.box(&r.Origin, ref.Origin, 0)
	w.box(&r.Extent, ref.Extent, 1)
}

// box is [tile.Env.Box] in place. Copying small arrays just after their elements are written stalls the processor.
func (w *worker) box(box *[3]int, exprs []tile.Expr, lead int) {
	box[0], box[1], box[2] = lead, lead, lead
	for i := range exprs {
		if e := &exprs[i]; len(e.Terms) == 0 && e.Div <= 1 {
			box[len(box)-len(exprs)+i] = e.Const
		} else {
			box[len(box)-len(exprs)+i] = w.env.Eval(*e)
		}
	}
}

func (w *worker) locateSlot(r *layout.Region, buffer, slot int) {
	b := &w.routine.buffers[buffer]
	*r = b.whole
	r.Data = w.storage[buffer][b.shares*b.At(slot, w.core):]
}
