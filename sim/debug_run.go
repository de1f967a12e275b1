package sim

import (
	"cmp"
	"context"
	"fmt"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// paused is a run with no threads and no shortcuts, so that every buffer holds what the device's would.
// Tensors share no storage. It does not point to the Debugger, so that it can be ended once that is dropped.
type paused struct {
	program *program.Program
	calls   []preparedCall
	globalMemory
	worker worker

	call    int
	routine *program.Routine
	// next is the operation that has yet to run, or nil at the end.
	next *tile.Stmt
	last written
	err  error
}

func (s *paused) load(ctx context.Context, feed npu.Feed) (err error) {
	p := s.program
	if feed, err = p.Bind(feed); err != nil {
		return err
	}
	s.tensors = make([][]byte, len(p.Tensors))
	for id, t := range p.Tensors {
		if t.Constant != nil {
			s.tensors[id], err = t.Constant.Bytes(ctx)
		} else {
			s.tensors[id], err = allocate(t.DType.Bytes(t.Len))
		}
		if err != nil {
			return err
		}
	}
	for _, port := range p.Inputs {
		copy(s.tensors[port.Tensor], feed[port.Name].Bytes())
	}
	if s.calls, err = prepareCalls(p); err != nil {
		return err
	}
	return s.addWindows(p)
}

func (s *paused) run(yield func(struct{}) bool) {
	defer func() {
		if fault := recover(); fault != nil {
			s.err = fmt.Errorf("the simulator cannot run this program; sim.Time checks it: %v", fault)
		}
		s.next = nil
	}()
	defer memory.BeginGuard().End(&s.err)
	w := &s.worker
	w.pause = func(stmt *tile.Stmt) error {
		if s.next = stmt; !yield(struct{}{}) {
			return context.Canceled
		}
		s.last = written{stmt: stmt, call: s.call}
		result := &stmt.Op.Out
		if stmt.Op.Pick != nil { // what a scatter writes is no box of its tensor
			_, result = stmt.Op.Ends()
		}
		w.locate(&s.last.box, result)
		return nil
	}
	for i := range s.calls {
		call := &s.calls[i]
		if s.skips(call) {
			continue
		}
		s.call, s.routine, w.lo, w.hi = i, call.routine.Routine, 0, call.iterations
		// An interrupt takes effect between operations, so that the run can go on.
		if s.err = cmp.Or(s.readPicks(call), w.enter(context.Background(), &s.globalMemory, call)); s.err == nil {
			s.turnRings(call, false)
			s.err = w.body(s.routine.Body, 0)
			s.turnRings(call, true)
		}
		if s.err != nil {
			s.err = fmt.Errorf("node %q (%s): %w", call.Sources[0].Name, call.Sources[0].Type, s.err)
			return
		}
	}
}

func (s *paused) param(id int) layout.Region {
	r := s.calls[s.call].params[id]
	r.Data = s.tensors[s.calls[s.call].Args[id].Tensor]
	return r
}
