package sim

import (
	"context"
	"fmt"

	"npulab/internal/layout"
	"npulab/internal/machine"
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// paused is a run with no threads and no shortcuts, so that every buffer holds what the device's would.
// Tensors share no storage. It does not point to the Debugger, so that it can be ended once that is dropped.
type paused struct {
	program  *program.Program
	machine  *machine.Machine
	tensors  [][]byte
	memories map[string][]byte
	// worker has the loops' indices, and gives operations their meaning.
	worker worker

	call, core int
	routine    *program.Routine
	cursors    []int
	// next is the operation that has yet to run, or nil at the end.
	next *tile.Stmt
	last written
	err  error
}

func (s *paused) load(ctx context.Context, feed npu.Feed) (err error) {
	p, ports := s.program, npu.NewGraph(s.program.Name)
	for _, port := range p.Inputs {
		ports.Input(port.Name, p.Tensors[port.Tensor].DType, port.Shape...)
	}
	ports.Output("", ports.Scalar(npu.F32, 0))
	if feed, err = ports.Bind(feed); err != nil {
		return err
	}
	s.tensors, s.memories = make([][]byte, len(p.Tensors)), map[string][]byte{}
	for id, t := range p.Tensors {
		if t.Constant != nil {
			s.tensors[id], err = t.Constant.Bytes(ctx)
		} else {
			s.tensors[id], err = allocate(t.Bytes())
		}
		if err != nil {
			return err
		}
	}
	for _, port := range p.Inputs {
		copy(s.tensors[port.Tensor], feed[port.Name].Bytes())
	}
	s.machine, err = machine.New(p.Device)
	return err
}

func (s *paused) run(yield func(struct{}) bool) {
	defer func() {
		if fault := recover(); fault != nil {
			s.err = fmt.Errorf("the simulator cannot run this program; sim.Time checks it: %v", fault)
		}
		s.next = nil
	}()
	for i, call := range s.program.Calls {
		s.call, s.core, s.routine = i, 0, s.program.Routines[call.Callee]
		s.worker.env, s.cursors = tile.Env{Sizes: call.Sizes}, make([]int, len(s.routine.Buffers))
		for _, b := range s.routine.Buffers {
			if size := s.shares(&b) * b.End(); size > len(s.memories[b.Memory]) && s.err == nil {
				s.memories[b.Memory], s.err = allocate(size)
			}
		}
		if s.err == nil {
			s.err = s.body(s.routine.Body, 0, yield)
		}
		if s.err != nil {
			s.err = fmt.Errorf("node %q (%s): %w", call.Sources[0].Name, call.Sources[0].Type, s.err)
			return
		}
	}
}

func (s *paused) body(body []tile.Stmt, depth int, yield func(struct{}) bool) (err error) {
	w := &s.worker
	for i := 0; i < len(body) && err == nil; i++ {
		switch stmt := &body[i]; stmt.Kind {
		case tile.Next:
			s.cursors[stmt.ID] = (s.cursors[stmt.ID] + 1) % s.routine.Buffers[stmt.ID].Slots
		case tile.For:
			err = tile.RunTrips(stmt.Body, 0, w.env.Trips(stmt.Loop), s.cursors, func(part []tile.Stmt, trip int) error {
				if w.env.Enter(stmt.Loop, depth, trip); stmt.Loop.Across != "" {
					s.core = trip
				}
				return s.body(part, depth+1, yield)
			})
		case tile.Do:
			if s.next = stmt; !yield(struct{}{}) {
				return context.Canceled
			}
			w.in = w.in[:0]
			for _, in := range stmt.Op.In {
				w.in = append(w.in, s.box(in))
			}
			s.last = written{stmt, s.call, s.box(stmt.Op.Out)}
			// An interrupt takes effect between operations, so that the run can go on.
			err = w.execute(context.Background(), stmt.Op, s.last.box, w.env.Fresh(stmt.Op))
		}
	}
	return err
}

func (s *paused) shares(b *program.Buffer) int {
	return s.machine.Shares(s.machine.Memory(b.Memory), s.routine.Split)
}

func (s *paused) param(id int) layout.Region {
	arg := s.program.Calls[s.call].Args[id]
	return layout.Whole(s.tensors[arg.Tensor], s.routine.Params[id].DType, arg.Layout)
}

func (s *paused) slot(id, slot int) layout.Region {
	b := &s.routine.Buffers[id]
	return layout.Whole(s.memories[b.Memory][s.shares(b)*b.At(slot, s.core):], b.DType, b.Layout)
}

func (s *paused) box(ref tile.Ref) (r layout.Region) {
	if ref.Global {
		r = s.param(ref.ID)
	} else {
		r = s.slot(ref.ID, s.cursors[ref.ID])
	}
	r.Origin, r.Extent = s.worker.env.Box(ref.Origin, 0), s.worker.env.Box(ref.Extent, 1)
	return r
}
