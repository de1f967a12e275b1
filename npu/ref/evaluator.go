package ref

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/internal/branch"
	"npulab/npu/precision"
)

// evaluator computes primitives, and aborts if one fails. Once ctx ends its
// loops stop short, and run drops what they leave.
type evaluator struct {
	ctx       context.Context
	minSQNR   float64
	unchecked bool
	ranges    *precision.Guard // nil if nothing is watched
	watches   map[*npu.Value]*precision.Watch
	feed      npu.Feed
	values    []strided // by step
	readers   []int     // that are still to come
	spare     map[int][]*storage
	fresh     []*storage // allocated by the steps in hand
}

func newEvaluator(opts []Option) *evaluator {
	return lists.Configure(&evaluator{ctx: context.Background(), minSQNR: 30}, opts)
}

func (e *evaluator) run(p *plan, feed npu.Feed) (_ npu.Feed, err error) {
	defer memory.BeginGuard().End(&err)
	e.feed, e.values, e.readers = feed, make([]strided, len(p.steps)), make([]int, len(p.steps))
	for i, s := range p.steps {
		e.readers[i] = s.readers
	}
	if e.spare, _ = p.spare.Get().(map[int][]*storage); e.spare == nil {
		e.spare = map[int][]*storage{}
	}
	defer p.spare.Put(e.spare)
	var outputs npu.Feed
	err = abort.Try(func() { outputs = e.outputs(p) })
	if err != nil {
		return nil, fmt.Errorf("graph %q: %w", p.name, err)
	}
	return outputs, nil
}

func (e *evaluator) outputs(p *plan) npu.Feed {
	task := progress.Start(e.ctx, "evaluate", len(p.steps))
	defer task.Done()
	for _, s := range p.steps {
		if !s.constant && !s.passedOn && !s.inBranch { // a constant waits to be asked for, since what is made from it may be cached
			e.value(s)
		}
		task.Add(1)
	}
	outputs := npu.Feed{}
	for name, s := range p.outputs {
		x := e.value(s)
		s.blame(func() { outputs[name], x.store = e.tensor(x) })
		if x.store.reusable {
			x.store.reusable = false
		}
	}
	abort.Check(e.ctx.Err())
	return outputs
}

// value computes a step once, and then lets go of what no later step reads.
func (e *evaluator) value(s *step) strided {
	x := e.values[s.index]
	if x.store != nil {
		return x
	}
	outer := len(e.fresh)
	s.blame(func() { x = e.compute(s) })
	abort.Check(e.ctx.Err())
	if s.chain == nil {
		e.watchResult(s, x)
	}
	e.hold(s, x)
	for _, store := range e.fresh[outer:] {
		e.release(store)
	}
	clear(e.fresh[outer:])
	e.fresh = e.fresh[:outer]
	for _, in := range s.reads {
		if e.readers[in.index]--; e.readers[in.index] == 0 && e.values[in.index].store != nil {
			e.release(e.values[in.index].store)
			e.values[in.index] = strided{}
		}
	}
	return x
}

func (e *evaluator) hold(s *step, x strided) {
	if e.values[s.index] = x; x.store.reusable {
		x.store.holders++
	}
}

func (e *evaluator) release(store *storage) {
	if !store.reusable {
		return
	}
	if store.holders--; store.holders == 0 && len(store.data) <= maxSpareBytes {
		e.spare[len(store.data)] = append(e.spare[len(store.data)], store)
	}
}

// maxSpareBytes leaves the largest buffers to the collector, which can reuse them at any size.
const maxSpareBytes = 32 << 20

// allocate returns a dense tensor that holds anything, with its axes nested in the given order.
func (e *evaluator) allocate(dtype npu.DType, shape npu.Shape, order []int) strided {
	size := held(dtype).Bytes(shape.Len())
	var store *storage
	if spare := e.spare[size]; len(spare) > 0 {
		store, e.spare[size] = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		store = &storage{data: abort.Must(npu.Zeros(held(dtype), shape...)).Bytes(), reusable: true}
	}
	store.holders, e.fresh = 1, append(e.fresh, store)
	return laidOut(dtype, store, shape, order)
}

func (e *evaluator) compute(s *step) strided {
	switch s.Op().Kind {
	case npu.KindInput:
		return over(e.feed[s.Name()])
	case npu.KindConst:
		return over(s.Data())
	case npu.KindDot:
		return e.dot(s)
	}
	if s.chain != nil {
		return e.elementwise(s)
	}
	if s.Stack() != s.Value {
		return e.experts(s)
	}
	if branch.IsIf(s.Value) {
		return e.branch(s)
	}
	in := make([]strided, len(s.in))
	for i := range in {
		in[i] = e.operand(s, i)
	}
	if k := s.Op().Kernel; k != nil && k.Run != nil {
		return e.kernel(s, in)
	}
	switch s.Op().Kind {
	case npu.KindReduce:
		return e.reduce(s, in[0])
	case npu.KindView:
		return e.view(s, in[0])
	case npu.KindConcat:
		return e.concat(s.shape, s.attrs.Int("axis"), in)
	case npu.KindTensor:
		return e.tensorFunction(s, in)
	}
	abort.With(errNoRule(s.Value))
	return strided{}
}

// branch asks only for the operand that the condition chooses.
func (e *evaluator) branch(s *step) strided {
	out, in := abort.Must(npu.Zeros(s.DType(), s.shape...)), make([]*npu.Tensor, len(s.in))
	in[0], _ = e.tensor(e.operand(s, 0))
	if chosen := 2 - int(in[0].Float64s()[0]); chosen < len(in) {
		in[chosen], _ = e.tensor(e.operand(s, chosen))
	}
	abort.Check(e.ctx.Err())
	abort.Check(s.Op().Tensors(out, in, nil))
	return over(out)
}

func (e *evaluator) tensorFunction(s *step, in []strided) strided {
	out, tensors := abort.Must(npu.Zeros(s.DType(), s.shape...)), make([]*npu.Tensor, len(in))
	for i := range in {
		if tensors[i] = s.in[i].Data(); tensors[i] == nil {
			tensors[i], _ = e.tensor(in[i])
		}
	}
	abort.Check(e.ctx.Err())
	abort.Check(s.Op().Evaluate(e.ctx, s.Source().Name, out, tensors, s.attrs))
	return over(out)
}

func errNoRule(v *npu.Value) error {
	return fmt.Errorf("cpu_ref cannot evaluate the operator %s", v.Op().Name)
}

// workspace is one goroutine's room for a chunk of each operand, or for a tile of a product.
type workspace struct {
	sums   [rowsPerBlock * simd.MaxPanel]float32
	exact  [rowsPerBlock * simd.MaxPanel]int64
	words  [chunk]npu.Word
	floats [simd.SumLanes][chunk]float32
	raw    [3 * maxChain][2 * 8 * chunk]byte
	passed [2][8 * chunk]byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// blocks calls body on each run of size items in [0, n), on all cores. cost is
// an item's rough time in nanoseconds. A core that ends its own share early
// helps with the others', so one that starts late delays nobody.
func (e *evaluator) blocks(n, size, cost int, body func(w *workspace, lo, hi int)) {
	total := (n + size - 1) / size
	taken := make([]atomic.Int64, min(total, simd.Workers()))
	simd.For(len(taken), n/max(len(taken), 1)*cost, func(_, own, _ int) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for i := range taken {
			share := (own + i) % len(taken)
			for e.ctx.Err() == nil {
				b := share*total/len(taken) + int(taken[share].Add(1)) - 1
				if b >= (share+1)*total/len(taken) {
					break
				}
				body(w, b*size, min((b+1)*size, n))
			}
		}
	})
}
