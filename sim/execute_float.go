package sim

import (
	"context"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/quick"
	"npulab/npu/tile"
)

// shortcuts is off only in tests, which hold the quick ways to the plain ones.
var shortcuts = true

// floatSteps returns the float32 form of a Map, or nil if it has none.
func (e *executor) floatSteps(op *tile.Op) []quick.Step {
	steps, known := e.floatMaps[op]
	if known {
		return steps
	}
	for _, step := range op.Steps {
		f := newFloatStep(step, e.operandType(op.Steps, step))
		if f == nil {
			steps = nil
			break
		}
		steps = append(steps, f)
	}
	if e.floatMaps == nil {
		e.floatMaps = map[*tile.Op][]quick.Step{}
	}
	e.floatMaps[op] = steps
	return steps
}

func newFloatStep(step tile.Step, from npu.DType) quick.Step {
	switch op := npu.LookupOp(step.Op); {
	case step.Position != nil || !quick.Holds(step.DType):
		return nil
	case op != nil:
		return quick.NewStep(op, step.DType, from)
	}
	value := float32(step.DType.Round(float64(step.Value)))
	return func(result, _, _, _ []float32) { simd.Fill(result, value) }
}

// floatSpace returns working space number i, for the elements of an extent.
func (e *executor) floatSpace(i int, extent [3]int) layout.Region {
	for len(e.floatSpaces) <= i {
		e.floatSpaces, e.floats = append(e.floatSpaces, new(denseScratch)), append(e.floats, nil)
	}
	r := e.floatSpaces[i].region(npu.F32, extent)
	e.floats[i] = quick.As[float32](r.Data)[:r.Len()]
	return r
}

// readFloats makes operand i a region's elements, repeated to fill an extent: in place if it can.
func (e *executor) readFloats(i int, from layout.Region, extent [3]int) []float32 {
	dense := e.floatSpace(i, extent)
	if start, ok := from.Contiguous(); ok && from.DType == npu.F32 && from.Extent == extent {
		e.floats[i] = quick.As[float32](from.Data)[start : start+from.Len()]
	} else {
		e.copier.Copy(&dense, &from)
	}
	return e.floats[i]
}

func (e *executor) mapFloats(ctx context.Context, op *tile.Op, steps []quick.Step, out layout.Region) error {
	return eachPiece(ctx, out.Extent, quick.Chunk, func(p piece) {
		for i := range e.in {
			e.readFloats(i, p.of(e.in[i]), p.extent)
		}
		var result layout.Region
		for i, step := range steps {
			var operands [3][]float32
			for j, arg := range op.Steps[i].Args {
				operands[j] = e.floats[arg]
			}
			result = e.floatSpace(len(e.in)+i, p.extent)
			step(e.floats[len(e.in)+i], operands[0], operands[1], operands[2])
			if e.watching != nil && e.watching[i] != nil {
				e.watching[i].See(e.floats[len(e.in)+i], operands[0], operands[1])
			}
		}
		to := p.of(out)
		e.copier.Copy(&to, &result)
	})
}

func (e *executor) reduceFloats(ctx context.Context, op *npu.Op, out layout.Region, fresh bool) error {
	fold := quick.Folds[op.Name]
	var running layout.Region
	return eachPiece(ctx, e.in[0].Extent, pieceElements, func(p piece) {
		rows := p.of(out)
		if p.origin[2] == 0 { // else a long row carries on
			if running = e.floatSpace(1, rows.Extent); fresh {
				simd.Fill(e.floats[1], float32(op.Identity))
			} else {
				e.copier.Copy(&running, &rows)
			}
		}
		numbers := e.readFloats(0, p.of(e.in[0]), p.extent)
		for row, value := range e.floats[1] {
			e.floats[1][row] = fold(value, numbers[row*p.extent[2]:][:p.extent[2]])
		}
		e.copier.Copy(&rows, &running)
	})
}
