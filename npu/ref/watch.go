package ref

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/precision"
)

// checkedRun is run, which fails if imposed arithmetic spoils the outputs.
func (e *evaluator) checkedRun(p *plan, feed npu.Feed) (_ npu.Feed, err error) {
	if !e.unchecked {
		if e.ranges, err = p.guard(); err != nil {
			return nil, err
		}
		e.watches = map[*npu.Value]*precision.Watch{}
	}
	outputs, err := e.run(p, feed)
	if err != nil {
		return nil, err
	}
	err = e.ranges.Check(outputs, e.watches, func(g *npu.Graph) (npu.Feed, error) { return Run(g, feed, WithContext(e.ctx), AllowOverflow()) })
	if err != nil {
		return nil, fmt.Errorf("graph %q: %w", p.name, err)
	}
	return outputs, nil
}

func (e *evaluator) newWatch(s *step) *precision.Watch {
	if e.ranges == nil || s.constant || s.Op().Kernel != nil {
		return nil
	}
	w := e.ranges.Watch(s.Op().Name, s.DType(), func(operand int) bool { return !s.in[operand].constant }, s.Source())
	e.watches[s.Value] = w
	return w
}

// watched returns an element-wise step's function, which also shows its values to a watch if it needs one.
func (e *evaluator) watched(s *step, apply chunkFunction) chunkFunction {
	watch := e.newWatch(s)
	if watch == nil {
		return apply
	}
	return func(dst []byte, in [3][]byte, w *workspace) {
		apply(dst, in, w)
		n := len(dst) / held(s.DType()).Bytes(1)
		var seen [3][]float32
		for i := range watch.Operands {
			seen[i] = w.float32s(i, s.in[i].DType(), in[i], n)
		}
		if watch.Result {
			seen[2] = w.float32s(2, s.DType(), dst, n)
		}
		watch.See(seen[2], seen[0], seen[1])
	}
}

// watchResult shows a watch the result of a sum, which is dense.
func (e *evaluator) watchResult(s *step, x strided) {
	if kind := s.Op().Kind; kind != npu.KindReduce && kind != npu.KindDot {
		return
	}
	if watch := e.newWatch(s); watch != nil {
		e.blocks(s.shape.Len(), chunk, 1, func(w *workspace, lo, hi int) {
			watch.See(w.float32s(0, x.dtype, x.store.data[lo*x.width():], hi-lo), nil, nil)
		})
	}
}
