package sim

import (
	"context"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// runKernel fills result from the values that args number. A kernel of whole rows also takes their shapes.
func (e *executor) runKernel(ctx context.Context, op *npu.Op, result npu.Elements, args []int, rows []npu.Shape) error {
	for i, arg := range args {
		if i == len(e.floats) {
			e.floats = append(e.floats, nil)
		}
		x := e.values[arg]
		x.DType.Working().Decode(resized(&e.floats[i], x.Len()), x.Data, 0)
	}
	words := resized(&e.words, result.Len())
	err := op.Kernel.Run(ctx, op.Output, npu.Float64sOf(words), e.floats[:len(args)], rows)
	result.DType.Convert(words, words, npu.F64)
	result.SetWords(0, words)
	return err
}

// rows runs a user's kernel on as many whole rows at a time as the working space holds.
func (e *executor) rows(ctx context.Context, op *tile.Op, out layout.Region) error {
	operator, longest := npu.LookupOp(op.Operator), 1
	for _, shape := range op.Shapes {
		longest = max(longest, shape.Len())
	}
	args := lists.Indices(e.in)
	for first, step := 0, max(pieceElements/longest, 1); first < out.Extent[1]; first += step {
		rowsOf := func(shape npu.Shape) piece {
			return piece{[3]int{0, first, 0}, [3]int{1, min(step, out.Extent[1]-first), shape.Len()}}
		}
		for i, region := range e.in {
			p := rowsOf(op.Shapes[1+i])
			e.read(i, p.of(region), p.extent)
		}
		p := rowsOf(op.Shapes[0])
		to, result := p.of(out), e.space(len(args), out.DType, p.extent)
		if err := e.runKernel(ctx, operator, e.values[len(args)], args, op.Shapes[1:]); err != nil {
			return err
		}
		e.copier.Copy(&to, &result)
	}
	return nil
}
