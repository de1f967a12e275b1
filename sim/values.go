package sim

import (
	"cmp"
	"context"
	"fmt"

	"npulab/internal/memory"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/precision"
	"npulab/npu/program"
	"npulab/npu/ref"
)

// runner runs a program in text order, which is a legal serial run, so tokens play
// no part. It keeps its memories, and what it has worked out, from run to run.
type runner struct {
	program *program.Program
	global  *globalMemory
	calls   []preparedCall
	workers []worker
	errs    []error          // by worker
	ranges  *precision.Guard // nil if no arithmetic was imposed
}

func newRunner(p *program.Program) *runner {
	return &runner{program: p, workers: make([]worker, simd.Workers()), errs: make([]error, simd.Workers())}
}

// run takes one sample, which is bound to the program's inputs.
func (r *runner) run(s settings, feed npu.Feed) (_ *Result, err error) {
	ctx, p := s.ctx, r.program
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the simulator, on %q: %v", p.Name, fault)
		}
	}()
	defer memory.BeginGuard().End(&err)
	task := progress.Start(ctx, "simulate", len(p.Calls))
	defer task.Done()
	if r.global == nil {
		if r.calls, err = prepareCalls(p); err != nil {
			return nil, err
		}
		global, err := mapGlobalMemory(ctx, p, r.calls)
		if err == nil {
			err = r.prepareWatches(ctx)
		}
		if err != nil {
			return nil, err
		}
		r.global = global
	}
	r.global.start(p, feed)
	result := new(Result)
	r.takeOverflows() // of a run that panicked
	suspicious := false
	for i := range r.calls {
		c, source := &r.calls[i], p.Calls[i].Sources[0]
		if err := s.walk.reach(i, r.global); err != nil {
			return nil, err
		}
		if task.Add(1); r.global.skips(c) {
			continue
		}
		r.global.turnRings(c, false)
		if err = r.global.readPicks(c); err == nil && s.walk.shows(i) {
			err = r.show(ctx, &observer{visit: s.walk.Visit}, i)
		} else if err == nil {
			err = r.call(ctx, c, s.alone)
		}
		r.global.turnRings(c, true)
		overflows := r.takeOverflows()
		if suspicious = c.watches.take() || suspicious; err == nil && overflows > 0 && !s.unchecked {
			err = precision.ErrAccumulator
		}
		if err != nil {
			return nil, fmt.Errorf("node %q (%s): %w", source.Name, source.Type, err)
		}
		result.Overflows = addOverflows(result.Overflows, source, overflows)
	}
	if result.Outputs, err = outputsOf(p, r.global.tensors); err != nil {
		return nil, err
	}
	// Only the graph knows which roundings were imposed, so cpu_ref decides whether the run is spoilt.
	if !s.unchecked && (suspicious || r.ranges.Suspicious(result.Outputs)) {
		if _, err := ref.Run(p.Graph, feed, ref.WithContext(ctx)); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// outputsOf copies the outputs from the bytes of each tensor.
func outputsOf(p *program.Program, tensors [][]byte) (_ npu.Feed, err error) {
	outputs := npu.Feed{}
	for _, port := range p.Outputs {
		dtype, n := p.Tensors[port.Tensor].DType, port.Shape.Len()
		data := memory.Clone(tensors[port.Tensor][:dtype.Bytes(n)])
		if spare := 8*len(data) - n*dtype.Bits(); spare > 0 {
			data[len(data)-1] &= 0xff >> spare // what an earlier tensor left there
		}
		if outputs[port.Name], err = npu.FromBytes(dtype, data, port.Shape...); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// call shares out the iterations of a routine's outer loop, if that is safe. Each
// worker has on-chip memories of its own, and repeats what comes before the loop.
func (r *runner) call(ctx context.Context, c *preparedCall, alone bool) error {
	clear(r.errs)
	cost := c.iterationCost
	if alone {
		cost = 0
	}
	simd.For(c.iterations, cost, func(id, lo, hi int) {
		w := &r.workers[id]
		if r.errs[id] = w.enter(ctx, r.global, c); r.errs[id] == nil {
			w.lo, w.hi = lo, hi
			r.errs[id] = w.body(c.routine.Body, 0)
		}
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	return cmp.Or(r.errs...)
}
