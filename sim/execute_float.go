package sim

import (
	"context"
	"slices"

	"npulab/internal/layout"
	"npulab/internal/quick"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// floatElements keeps the operands of a Map in the first-level cache.
const floatElements = 1 << 11

// shortcuts is off only in tests, which hold the quick ways to the plain ones.
var shortcuts = true

// fitsFloat32 says whether float32 holds every value of a type.
func fitsFloat32(t npu.DType) bool { return t == npu.F32 || t.Bits() <= 16 }

// floatStep gives the bits of [evaluate], but in float32. Its operands are in the order of Step.Args.
type floatStep func(result, x, y, z []float32)

// floatSteps returns the float32 form of a Map, or nil if it has none.
func (e *executor) floatSteps(op *tile.Op) []floatStep {
	steps, known := e.floatMaps[op]
	if known {
		return steps
	}
	for _, step := range op.Steps {
		// A wide input is rounded as it is read, which is right only for a cast to a float.
		rounds := step.Op == "Cast" && step.DType.IsFloat()
		wide := slices.ContainsFunc(step.Args, func(arg int) bool { return arg < len(e.in) && !fitsFloat32(e.in[arg].DType) })
		f := newFloatStep(step)
		if f == nil || wide && !rounds {
			steps = nil
			break
		}
		steps = append(steps, f)
	}
	if e.floatMaps == nil {
		e.floatMaps = map[*tile.Op][]floatStep{}
	}
	e.floatMaps[op] = steps
	return steps
}

func newFloatStep(step tile.Step) floatStep {
	op, to := npu.LookupOp(step.Op), step.DType
	switch {
	case !fitsFloat32(to) || step.Position != nil:
		return nil
	case step.Op == "":
		value := float32(to.Round(float64(step.Value)))
		return func(result, _, _, _ []float32) { simd.Fill(result, value) }
	case op.Kernel != nil:
		return nil
	case step.Op == "Quantize" && to == npu.I8:
		return func(result, x, y, _ []float32) {
			simd.Div.Apply(result, x, y)
			simd.RoundToSteps(result)
		}
	case to.IsFloat():
		if f := vectorStep(step.Op); f != nil {
			return roundedTo(to, f)
		}
	}
	return func(result, x, y, z []float32) {
		for i := range result {
			var v float64
			switch {
			case op.Unary != nil:
				v = op.Unary(float64(x[i]))
			case op.Binary != nil:
				v = op.Binary(float64(x[i]), float64(y[i]))
			default:
				v = op.Ternary(float64(x[i]), float64(y[i]), float64(z[i]))
			}
			result[i] = float32(to.Round(v))
		}
	}
}

var zeros [floatElements]float32

func vectorStep(operator string) floatStep {
	if binary, ok := quick.Binaries[operator]; ok {
		return func(result, x, y, _ []float32) { binary.Apply(result, x, y) }
	}
	if curve := quick.Curves[operator]; curve != nil {
		return func(result, x, _, _ []float32) { curve.Apply(result, x) }
	}
	switch operator {
	case "Cast":
		return func(result, x, _, _ []float32) { copy(result, x) }
	case "Relu":
		return func(result, x, _, _ []float32) { simd.Max.Apply(result, x, zeros[:]) }
	}
	return nil
}

func roundedTo(to npu.DType, f floatStep) floatStep {
	format, isHalf := layout.HalfOf(to)
	if !isHalf {
		return f
	}
	var halves []uint16 // each executor has steps of its own
	return func(result, x, y, z []float32) {
		f(result, x, y, z)
		halves = slices.Grow(halves[:0], len(result))[:len(result)]
		format.Narrow(halves, result)
		format.Widen(result, halves)
	}
}

// floatSpace returns working space number i, for the elements of an extent.
func (e *executor) floatSpace(i int, extent [3]int) layout.Region {
	for len(e.floatSpaces) <= i {
		e.floatSpaces, e.floats = append(e.floatSpaces, new(denseScratch)), append(e.floats, nil)
	}
	r := e.floatSpaces[i].region(npu.F32, extent)
	e.floats[i] = layout.As[float32](r.Data)[:r.Len()]
	return r
}

// readFloats makes operand i a region's elements, repeated to fill an extent: in place if it can.
func (e *executor) readFloats(i int, from layout.Region, extent [3]int) []float32 {
	dense := e.floatSpace(i, extent)
	if start, ok := from.Contiguous(); ok && from.DType == npu.F32 && from.Extent == extent {
		e.floats[i] = layout.As[float32](from.Data)[start : start+from.Len()]
	} else {
		e.copier.Copy(&dense, &from)
	}
	return e.floats[i]
}

func (e *executor) mapFloats(ctx context.Context, op *tile.Op, steps []floatStep, out layout.Region) error {
	return eachPiece(ctx, out.Extent, floatElements, func(p piece) {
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
		}
		to := p.of(out)
		e.copier.Copy(&to, &result)
	})
}

// floatFolds carry a running value over a row, as the reductions of these names do in float32.
var floatFolds = map[string]func(running float32, row []float32) float32{
	"ReduceSum": func(sum float32, row []float32) float32 {
		for _, x := range row {
			sum += x
		}
		return sum
	},
	"ReduceMax": func(most float32, row []float32) float32 {
		for _, x := range row {
			if !(x < most) {
				most = max(most, x)
			}
		}
		return most
	},
	"ReduceAbsMax": func(most float32, row []float32) float32 { return max(most, simd.AbsMax(row)) },
}

func (e *executor) reduceFloats(ctx context.Context, op *npu.Op, out layout.Region, fresh bool) error {
	fold := floatFolds[op.Name]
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
