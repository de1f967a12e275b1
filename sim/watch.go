package sim

import (
	"cmp"
	"context"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/precision"
	"npulab/npu/ref"
	"npulab/npu/tile"
)

// watches holds a call's watches by operation: one for each step of a Map, and otherwise one for the result.
type watches map[*tile.Op][]*precision.Watch

// prepareWatches sets a watch wherever imposed arithmetic could overflow. A program with no graph was written by hand, so nothing was imposed on it.
func (r *runner) prepareWatches(ctx context.Context) (err error) {
	if r.program.Graph == nil {
		return nil
	}
	r.ranges, err = precision.NewGuard(r.program.Graph, func(v *npu.Value) (*npu.Tensor, error) { return ref.Eval(v, ref.WithContext(ctx)) })
	for i := 0; r.ranges != nil && i < len(r.calls); i++ {
		c := &r.calls[i]
		c.watches = watches{}
		saturating := r.ranges.Saturating(c.Sources)
		for op := range c.routine.Ops() {
			saturating = c.watch(r.ranges, op, saturating)
		}
	}
	return err
}

// watch gives an operation its watches. Each Saturate of integers is that of the next of saturating, and it returns the rest.
func (c *preparedCall) watch(ranges *precision.Guard, op *tile.Op, saturating []npu.Source) []npu.Source {
	result, _ := c.routine.Operand(c.Call, &op.Out)
	steps := op.Steps
	if op.Kind == tile.Copy {
		if from, _ := c.routine.Operand(c.Call, &op.In[0]); from != result {
			steps = []tile.Step{{Op: "Cast", DType: result}}
		}
	} else if op.Kind != tile.Map && op.Kind != tile.Transpose {
		steps = []tile.Step{{Op: cmp.Or(op.Operator, "Dot"), DType: result}}
	}
	for i, step := range steps {
		varies := func(operand int) bool {
			return step.Args[operand] < len(op.In) || steps[step.Args[operand]-len(op.In)].Op != ""
		}
		sources := c.Sources
		if step.Op == "Saturate" && !step.DType.IsFloat() && len(saturating) > 0 {
			sources, saturating = saturating[:1], saturating[1:]
		}
		if w := ranges.Watch(step.Op, step.DType, varies, sources...); w != nil && step.Op != "" {
			if c.watches[op] == nil {
				c.watches[op] = make([]*precision.Watch, len(steps))
			}
			c.watches[op][i] = w
		}
	}
	return saturating
}

// take reports whether any watch is suspicious, and resets them all.
func (ws watches) take() (suspicious bool) {
	for _, steps := range ws {
		for _, w := range steps {
			if w != nil {
				suspicious = suspicious || w.Suspicious()
				w.Reset()
			}
		}
	}
	return suspicious
}

// watchResult shows the watch of an operation other than a Map what it wrote, or what a copy converted.
func (e *executor) watchResult(ctx context.Context, out layout.Region) error {
	watch := e.watching[0]
	if !watch.Result {
		out = e.in[0]
	}
	return eachPiece(ctx, out.Extent, simd.Chunk, func(p piece) {
		values := e.read(0, p.of(out), p.extent).Float32s(e.seen[0][:])
		watch.See(values, values, nil)
	})
}

// watchStep shows step i of a Map to its watch, if it has one.
func (e *executor) watchStep(i int, result npu.Elements, args []int) {
	if e.watching == nil || e.watching[i] == nil {
		return
	}
	for lo, n := 0, result.Len(); lo < n; lo += simd.Chunk {
		var operands [2][]float32
		hi := min(lo+simd.Chunk, n)
		for j, arg := range args[:e.watching[i].Operands] {
			operands[j] = e.values[arg].Slice(lo, hi).Float32s(e.seen[j][:])
		}
		e.watching[i].See(result.Slice(lo, hi).Float32s(e.seen[2][:]), operands[0], operands[1])
	}
}
