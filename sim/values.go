package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"npulab/internal/layout"
	"npulab/internal/machine"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// values runs a program in text order, which is a legal serial run, so tokens play no part.
func values(ctx context.Context, p *program.Program, feed npu.Feed) (_ *Result, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the simulator, on %q: %v", p.Name, fault)
		}
	}()
	if feed, err = bindInputs(p, feed); err != nil {
		return nil, err
	}
	task := progress.Start(ctx, "simulate", len(p.Calls))
	defer task.Done()
	global, err := mapGlobalMemory(ctx, p)
	if err != nil {
		return nil, err
	}
	for _, port := range p.Inputs {
		copy(global[port.Tensor], feed[port.Name].Bytes())
	}
	m, err := machine.New(p.Device)
	if err != nil {
		return nil, err
	}
	r := &runner{ctx: ctx, machine: m, global: global, workers: make([]worker, simd.Workers())}
	result := &Result{Outputs: npu.Feed{}}
	for _, call := range p.Calls {
		if err := r.call(p.Routines[call.Callee], &call); err != nil {
			return nil, fmt.Errorf("node %q (%s): %w", call.Sources[0].Name, call.Sources[0].Type, err)
		}
		result.Overflows = addOverflows(result.Overflows, call.Sources[0], r.takeOverflows())
		task.Add(1)
	}
	for _, port := range p.Outputs {
		dtype, n := p.Tensors[port.Tensor].DType, port.Shape.Len()
		data := slices.Clone(global[port.Tensor][:dtype.Bytes(n)])
		if spare := 8*len(data) - n*dtype.Bits(); spare > 0 {
			data[len(data)-1] &= 0xff >> spare // what an earlier tensor left there
		}
		if result.Outputs[port.Name], err = npu.FromBytes(dtype, data, port.Shape...); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// bindInputs applies a graph's rules for feeds to the program's own ports.
func bindInputs(p *program.Program, feed npu.Feed) (npu.Feed, error) {
	g := npu.NewGraph(p.Name)
	for _, port := range p.Inputs {
		g.Input(port.Name, p.Tensors[port.Tensor].DType, port.Shape...)
	}
	g.Output("", g.Scalar(npu.F32, 0))
	return g.Bind(feed)
}

type runner struct {
	ctx     context.Context
	machine *machine.Machine
	global  [][]byte // by tensor
	workers []worker
}

// nanosecondsPerElement is a rough cost, which decides whether a loop is worth sharing out.
var nanosecondsPerElement = 1

// call shares out the trips of a routine's outer loop, if that is safe. Each
// worker has on-chip memories of its own, and repeats what comes before the loop.
func (r *runner) call(routine *program.Routine, call *tile.Call) error {
	trips, cost := 1, 0
	shared := sharedLoop(routine)
	if shared != nil {
		env := tile.Env{Sizes: call.Sizes}
		trips = env.Trips(shared.Loop)
		for _, arg := range call.Args {
			cost += nanosecondsPerElement * (npu.Shape(arg.Layout.Shape()).Len()/trips + 1)
		}
	}
	errs := make([]error, len(r.workers))
	simd.For(trips, cost, func(id, lo, hi int) {
		w := &r.workers[id]
		if errs[id] = w.enter(r, routine, call); errs[id] == nil {
			w.shared, w.lo, w.hi = shared, lo, hi
			errs[id] = w.body(routine.Body, 0)
		}
	})
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return errors.Join(errs...)
}

// sharedLoop returns the routine's last statement with work, if it is an
// independent loop, and no other writes global memory.
func sharedLoop(r *program.Routine) (shared *tile.Stmt) {
	for i, s := range r.Body {
		switch {
		case shared != nil && (s.Kind == tile.For || s.Kind == tile.Do):
			return nil
		case s.Kind == tile.For && s.Loop.Independent:
			shared = &r.Body[i]
		case s.Kind == tile.For || s.Kind == tile.Do && s.Op.Out.Global:
			return nil
		}
	}
	for op := range r.Ops() {
		if op.Out.Global && r.Params[op.Out.ID].DType.Bits() < 8 {
			return nil // two trips could write halves of one byte
		}
	}
	return shared
}

// worker runs routines on its own copy of the on-chip memories.
type worker struct {
	ctx      context.Context
	machine  *machine.Machine
	routine  *program.Routine
	memories map[string][]byte
	// Regions over all of each parameter, and over each buffer's memory.
	params, buffers []layout.Region
	cursors, shares []int
	env             tile.Env
	loops           [tile.MaxDepth]*tile.Loop
	core            int

	// Of the shared loop, the worker runs the trips from lo up to hi.
	shared *tile.Stmt
	lo, hi int

	executor
}

func (w *worker) enter(r *runner, routine *program.Routine, call *tile.Call) error {
	w.ctx, w.machine, w.routine, w.env, w.core = r.ctx, r.machine, routine, tile.Env{Sizes: call.Sizes}, 0
	w.params, w.buffers, w.shares, w.cursors = w.params[:0], w.buffers[:0], w.shares[:0], make([]int, len(routine.Buffers))
	for i, arg := range call.Args {
		w.params = append(w.params, layout.Whole(r.global[arg.Tensor], routine.Params[i].DType, arg.Layout))
	}
	if w.memories == nil {
		w.memories = map[string][]byte{}
	}
	for _, b := range routine.Buffers {
		// The copies of a memory that share a tile's rows are simulated as one, with their bytes interleaved.
		shares := r.machine.Shares(r.machine.Memory(b.Memory), routine.Split)
		if w.shares = append(w.shares, shares); shares*b.End() > len(w.memories[b.Memory]) {
			var err error
			if w.memories[b.Memory], err = allocate(shares * b.End()); err != nil {
				return err
			}
		}
	}
	for _, b := range routine.Buffers {
		w.buffers = append(w.buffers, layout.Whole(w.memories[b.Memory], b.DType, b.Layout))
	}
	return nil
}

func (w *worker) body(body []tile.Stmt, depth int) error {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Next:
			w.cursors[s.ID] = (w.cursors[s.ID] + 1) % w.routine.Buffers[s.ID].Slots
		case tile.Do:
			w.in = w.in[:0]
			for j := range s.Op.In {
				w.in = append(w.in, w.region(&s.Op.In[j]))
			}
			if err := w.operation(s.Op, w.region(&s.Op.Out), depth); err != nil {
				return err
			}
		case tile.For:
			if err := w.loop(s, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) loop(s *tile.Stmt, depth int) error {
	w.loops[depth] = s.Loop
	lo, hi := 0, w.env.Trips(s.Loop)
	if s == w.shared {
		lo, hi = w.lo, w.hi
	}
	return tile.RunTrips(s.Body, lo, hi, w.cursors, func(part []tile.Stmt, trip int) error {
		if s.Loop.Across != "" {
			w.core = trip
		}
		w.env.Enter(s.Loop, depth, trip)
		return w.body(part, depth+1)
	})
}

func (w *worker) region(ref *tile.Ref) (r layout.Region) {
	if ref.Global {
		r = w.params[ref.ID]
	} else {
		r = w.buffers[ref.ID]
		r.Data = r.Data[w.shares[ref.ID]*w.routine.Buffers[ref.ID].At(w.cursors[ref.ID], w.core):]
	}
	r.Origin, r.Extent = w.env.Box(ref.Origin, 0), w.env.Box(ref.Extent, 1)
	return r
}
