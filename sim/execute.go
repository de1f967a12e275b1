package sim

import (
	"cmp"
	"context"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/precision"
	"npulab/npu/quick"
	"npulab/npu/tile"
)

// pieceElements bounds the working space of an operation, which on the host covers a whole tensor.
const pieceElements = 1 << 13

// executor gives operations their meaning. It keeps its working space between them.
type executor struct {
	in      []layout.Region
	copier  layout.Copier
	dense   [4]denseScratch
	numbers [][]npu.Word
	packed  []byte
	simd    simd.Scratch
	ruled   ruledScratch
	// positions has an entry for each step of the Map in hand.
	positions []axisIndices
	// watching has an entry for each step of the operation in hand, or is nil.
	watching []*precision.Watch

	// The float32 forms of Maps, their operands, and space for those.
	floatMaps   map[*tile.Op][]quick.Step
	floats      [][]float32
	floatSpaces []*denseScratch
}

// denseScratch is row-major space for an operand that cannot be used where it lies.
type denseScratch struct {
	data   []byte
	layout layout.Layout
	axes   [3]layout.Axis
	digits [3]layout.Digit
}

func (d *denseScratch) region(dtype npu.DType, extent [3]int) layout.Region {
	if d.layout.Axes == nil {
		d.layout.Axes = d.axes[:]
		for a := range d.axes {
			d.axes[a].Digits = d.digits[a : a+1]
		}
	}
	for a, stride := 2, 1; a >= 0; a-- {
		d.axes[a].Size, d.digits[a].Size, d.digits[a].Stride = extent[a], extent[a], stride
		stride *= extent[a]
	}
	size := roundUp8(dtype.Bytes(extent[0] * extent[1] * extent[2]))
	d.data = memory.Resize(d.data, size)
	return layout.Region{Data: d.data, DType: dtype, Layout: &d.layout, Extent: extent}
}

func (e *executor) execute(ctx context.Context, op *tile.Op, out layout.Region, fresh bool) error {
	switch op.Kind {
	case tile.Copy:
		e.copier.Copy(&out, &e.in[0])
	case tile.Map:
		if steps := e.floatSteps(op); steps != nil && shortcuts {
			return e.mapFloats(ctx, op, steps, out)
		}
		return e.mapSteps(ctx, op.Steps, out)
	case tile.Reduce:
		if quick.Folds[op.Operator] != nil && quick.Holds(e.in[0].DType) && out.DType.Accumulator() == npu.F32 && shortcuts {
			return e.reduceFloats(ctx, npu.LookupOp(op.Operator), out, fresh)
		}
		return e.reduce(ctx, npu.LookupOp(op.Operator), out, fresh)
	case tile.Apply:
		return e.apply(op, out)
	case tile.Rows:
		return e.rows(ctx, op, out)
	case tile.MatMul:
		return e.matMul(ctx, op.Group, out, fresh)
	}
	return ctx.Err()
}

// piece is a box within an operation's extent.
type piece struct{ origin, extent [3]int }

// eachPiece covers an extent in row-major order with boxes of at most limit elements.
func eachPiece(ctx context.Context, extent [3]int, limit int, visit func(piece)) error {
	var step [3]int
	for a := 2; a >= 0; a-- {
		step[a] = max(min(extent[a], limit), 1)
		limit /= extent[a]
	}
	for b := 0; b < extent[0]; b += step[0] {
		for i := 0; i < extent[1]; i += step[1] {
			for j := 0; j < extent[2]; j += step[2] {
				if err := ctx.Err(); err != nil {
					return err
				}
				visit(piece{[3]int{b, i, j}, [3]int{min(step[0], extent[0]-b), min(step[1], extent[1]-i), min(step[2], extent[2]-j)}})
			}
		}
	}
	return nil
}

// of returns the part of a region under the piece. An axis of extent 1 stays as it is.
func (p piece) of(r layout.Region) layout.Region {
	for a := range r.Extent {
		if r.Extent[a] > 1 {
			r.Origin[a], r.Extent[a] = r.Origin[a]+p.origin[a], p.extent[a]
		}
	}
	return r
}

// space returns working space number i, for the elements of an extent.
func (e *executor) space(i int, extent [3]int) []npu.Word {
	for len(e.numbers) <= i {
		e.numbers = append(e.numbers, nil)
	}
	n := extent[0] * extent[1] * extent[2]
	e.numbers[i] = memory.Resize(e.numbers[i], n)
	return e.numbers[i]
}

// read decodes a region, repeated to fill an extent, into working space i.
func (e *executor) read(i int, from layout.Region, extent [3]int) []npu.Word {
	dense, numbers := e.dense[0].region(from.DType, extent), e.space(i, extent)
	e.copier.Copy(&dense, &from)
	from.DType.Load(numbers, dense.Data, 0)
	return numbers
}

func (e *executor) write(to layout.Region, numbers []npu.Word) {
	dense := e.dense[0].region(to.DType, to.Extent)
	to.DType.Store(dense.Data, 0, numbers)
	e.copier.Copy(&to, &dense)
}

func (e *executor) mapSteps(ctx context.Context, steps []tile.Step, out layout.Region) error {
	var fault error // of a user's kernel
	stopped := eachPiece(ctx, out.Extent, pieceElements, func(p piece) {
		for i, in := range e.in {
			e.read(i, p.of(in), p.extent)
		}
		var result []npu.Word
		for i, step := range steps {
			result = e.space(len(e.in)+i, p.extent)
			switch op := npu.LookupOp(step.Op); {
			case fault != nil:
				return
			case step.Position != nil:
				e.positions[i].fill(result, step, p)
			case op != nil && op.Kernel != nil:
				fault = e.kernelStep(ctx, op, result, steps, i)
			default:
				step.Apply(result, e.operandType(steps, step), e.numbers)
				e.watchWords(steps, i)
			}
		}
		e.write(p.of(out), result)
	})
	return cmp.Or(fault, stopped)
}

// typeOf returns the type of an input or a step of the Map in hand.
func (e *executor) typeOf(steps []tile.Step, arg int) npu.DType {
	if arg < len(e.in) {
		return e.in[arg].DType
	}
	return steps[arg-len(e.in)].DType
}

// operandType returns the type of a step's last operand, if it has any.
func (e *executor) operandType(steps []tile.Step, step tile.Step) npu.DType {
	if len(step.Args) == 0 {
		return 0
	}
	return e.typeOf(steps, step.Args[len(step.Args)-1])
}

func (e *executor) reduce(ctx context.Context, op *npu.Op, out layout.Region, fresh bool) error {
	in := e.in[0]
	var running []npu.Word
	return eachPiece(ctx, in.Extent, pieceElements, func(p piece) {
		rows := p.of(out)
		switch {
		case p.origin[2] > 0: // a long row carries on
		case fresh:
			running = e.space(1, rows.Extent)
			for i := range running {
				running[i] = op.Start(in.DType)
			}
		default:
			running = e.read(1, rows, rows.Extent)
		}
		numbers := e.read(0, p.of(in), p.extent)
		for row, value := range running {
			running[row] = op.Reduce(in.DType, value, numbers[row*p.extent[2]:][:p.extent[2]])
		}
		e.write(rows, running)
	})
}

func (e *executor) apply(op *tile.Op, out layout.Region) error {
	in := make([]*npu.Tensor, len(e.in))
	for i, region := range e.in {
		data := region.Data // a large table is read where it lies
		if start, _, ok := region.Rows(0); !ok || start != 0 {
			dense := new(denseScratch).region(region.DType, region.Extent)
			e.copier.Copy(&dense, &region)
			data = dense.Data
		}
		var err error
		if in[i], err = npu.FromBytes(region.DType, data[:region.DType.Bytes(region.Len())], op.Shapes[1+i]...); err != nil {
			return err
		}
	}
	result, err := npu.Zeros(out.DType, op.Shapes[0]...)
	if err == nil {
		err = npu.LookupOp(op.Operator).Tensors(result, in, op.OperatorAttrs())
	}
	if err == nil {
		from := layout.Whole(result.Bytes(), out.DType, layout.Dense(result.Len()))
		e.copier.Copy(&out, &from)
	}
	return err
}
