package sim

import (
	"context"
	"slices"

	"npulab/internal/layout"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// kernelStep evaluates a step of a Map that is a user's kernel.
func kernelStep(ctx context.Context, op *npu.Op, result []float64, step tile.Step, operands [][]float64) error {
	in := make([][]float64, len(step.Args))
	for i, arg := range step.Args {
		in[i] = operands[arg]
	}
	if err := op.Kernel.Run(ctx, op.Output, result, in, nil); err != nil {
		return err
	}
	if step.DType != npu.F32 {
		for i, v := range result {
			result[i] = step.DType.Round(v)
		}
		return nil
	}
	var narrow [256]float32
	for part := range slices.Chunk(result, len(narrow)) {
		simd.ToFloat32(narrow[:len(part)], part)
		simd.ToFloat64(part, narrow[:])
	}
	return nil
}

// rows runs a user's kernel on as many whole rows at a time as the working space holds.
func (e *executor) rows(ctx context.Context, op *tile.Op, out layout.Region) error {
	operator, longest := npu.LookupOp(op.Operator), 1
	for _, shape := range op.Shapes {
		longest = max(longest, shape.Len())
	}
	in := make([][]float64, len(e.in))
	for first, step := 0, max(pieceElements/longest, 1); first < out.Extent[1]; first += step {
		rowsOf := func(shape npu.Shape) piece {
			return piece{[3]int{0, first, 0}, [3]int{1, min(step, out.Extent[1]-first), shape.Len()}}
		}
		for i, region := range e.in {
			p := rowsOf(op.Shapes[1+i])
			in[i] = e.read(i, p.of(region), p.extent)
		}
		p := rowsOf(op.Shapes[0])
		result := e.space(len(in), p.extent)
		if err := operator.Kernel.Run(ctx, operator.Output, result, in, op.Shapes[1:]); err != nil {
			return err
		}
		e.write(p.of(out), result)
	}
	return nil
}
