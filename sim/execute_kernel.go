package sim

import (
	"context"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// kernelStep evaluates step i of a Map, which is a user's kernel.
func (e *executor) kernelStep(ctx context.Context, op *npu.Op, result []npu.Word, steps []tile.Step, i int) error {
	in := make([][]float64, len(steps[i].Args))
	for j, arg := range steps[i].Args {
		in[j] = asFloats(e.numbers[arg], e.typeOf(steps, arg))
	}
	err := op.Kernel.Run(ctx, op.Output, npu.Float64sOf(result), in, nil)
	steps[i].DType.Convert(result, result, npu.F64)
	return err
}

// asFloats returns words as a kernel takes them. Only integers are copied.
func asFloats(words []npu.Word, dtype npu.DType) []float64 {
	if !dtype.IsFloat() {
		words = slices.Clone(words)
		npu.F64.Convert(words, words, dtype)
	}
	return npu.Float64sOf(words)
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
			in[i] = asFloats(e.read(i, p.of(region), p.extent), region.DType)
		}
		p := rowsOf(op.Shapes[0])
		result := e.space(len(in), p.extent)
		if err := operator.Kernel.Run(ctx, operator.Output, npu.Float64sOf(result), in, op.Shapes[1:]); err != nil {
			return err
		}
		out.DType.Convert(result, result, npu.F64)
		e.write(p.of(out), result)
	}
	return nil
}
