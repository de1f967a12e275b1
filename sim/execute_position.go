package sim

import (
	"context"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// axisIndices is a step's position where it runs: first plus the index along an axis of the three.
type axisIndices struct{ axis, first int }

// execute runs an operation at the worker's place in its loops, which positions depend on.
func (w *worker) execute(ctx context.Context, op *tile.Op, out layout.Region, fresh bool) error {
	w.positions = w.positions[:0]
	for _, step := range op.Steps {
		var at axisIndices
		if p := step.Position; p != nil {
			at = axisIndices{tile.MaxRank - len(op.Out.Extent) + p.Axis, w.env.Eval(p.Origin)}
		}
		w.positions = append(w.positions, at)
	}
	return w.executor.execute(ctx, op, out, fresh)
}

// fill gives each element of a piece its position.
func (at axisIndices) fill(result []npu.Word, step tile.Step, p piece) {
	run := 1
	for _, extent := range p.extent[at.axis+1:] {
		run *= extent
	}
	for i := range result {
		result[i] = step.DType.Word(float64(at.first + p.origin[at.axis] + i/run%p.extent[at.axis]))
	}
}
