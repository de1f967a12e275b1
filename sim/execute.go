package sim

import (
	"cmp"
	"context"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/precision"
	"npulab/npu/tile"
)

// pieceElements bounds the working space of an operation, which on the host covers a whole tensor.
const pieceElements = 1 << 13

// shortcuts is off only in tests, which hold the fast ways to the plain ones.
var shortcuts = true

// executor gives operations their meaning. It keeps its working space between them.
type executor struct {
	in     []layout.Region
	env    tile.Env
	source string // of the call, by which chips match their collectives
	copier layout.Copier
	dense  [4]denseScratch
	packed []byte
	simd   simd.Scratch
	ruled  ruledScratch
	// values has a piece of each input and step of the operation in hand, and spaces has room for them.
	values []npu.Elements
	spaces []*denseScratch
	words  []npu.Word
	floats [][]float64 // the operands of a user's kernel
	// operators has, for each Map so far, the operator of each step.
	operators map[*tile.Op][]*npu.Op
	// watching has an entry for each step of the operation in hand, or is nil.
	watching []*precision.Watch
	seen     [3][simd.Chunk]float32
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
	size := layout.RoundUp(dtype.Bytes(extent[0]*extent[1]*extent[2]), 8)
	d.data = memory.Resize(d.data, size)
	return layout.Region{Data: d.data, DType: dtype, Layout: &d.layout, Extent: extent}
}

func (e *executor) execute(ctx context.Context, op *tile.Op, out layout.Region, fresh bool) error {
	switch op.Kind {
	case tile.Copy:
		e.copier.Copy(&out, &e.in[0])
	case tile.Transpose:
		from, swapped := e.in[0], e.in[0].Layout.Transpose([]int{0, 2, 1})
		from.Layout, from.Panels = &swapped, false
		from.Origin[1], from.Origin[2], from.Extent = from.Origin[2], from.Origin[1], out.Extent
		e.copier.Copy(&out, &from)
	case tile.Map:
		return e.mapSteps(ctx, op, out)
	case tile.Reduce:
		return e.reduce(ctx, lookUp(op.Operator), out, fresh)
	case tile.Apply:
		return e.apply(ctx, op, out)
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

// space makes value number i room for the elements of an extent, and returns that room as a region.
func (e *executor) space(i int, dtype npu.DType, extent [3]int) layout.Region {
	for len(e.spaces) <= i {
		e.spaces, e.values = append(e.spaces, new(denseScratch)), append(e.values, npu.Elements{})
	}
	r := e.spaces[i].region(dtype.Working(), extent)
	e.values[i] = npu.Elements{DType: dtype, Data: r.Data[:r.DType.Bytes(r.Len())]}
	return r
}

// read makes value number i the elements of a region, repeated to fill an extent. It leaves them in place if it can.
func (e *executor) read(i int, from layout.Region, extent [3]int) npu.Elements {
	dense := e.space(i, from.DType, extent)
	if start, ok := from.Contiguous(); ok && from.DType == dense.DType && from.Extent == extent {
		e.values[i].Data = from.Data[from.DType.Bytes(start):][:len(e.values[i].Data)]
	} else {
		e.copier.Copy(&dense, &from)
	}
	return e.values[i]
}

func lookUp(operator string) *npu.Op {
	op := npu.LookupOp(operator)
	if op != nil && !shortcuts {
		return op.Plain()
	}
	return op
}

func (e *executor) operatorsOf(op *tile.Op) []*npu.Op {
	operators := e.operators[op]
	if operators == nil {
		operators = lists.Map(op.Steps, func(step tile.Step) *npu.Op { return lookUp(step.Op) })
		e.operators[op] = operators
	}
	return operators
}

func (e *executor) mapSteps(ctx context.Context, op *tile.Op, out layout.Region) error {
	operators, limit := e.operatorsOf(op), simd.Chunk
	if slices.ContainsFunc(operators, func(op *npu.Op) bool { return op != nil && op.Kernel != nil }) {
		limit = pieceElements // a call of a user's kernel costs more than a miss in the cache
	}
	var fault error // of a user's kernel
	stopped := eachPiece(ctx, out.Extent, limit, func(p piece) {
		for i := range e.in {
			e.read(i, p.of(e.in[i]), p.extent)
		}
		var dense layout.Region
		for i, operator := range operators {
			step := &op.Steps[i]
			dense = e.space(len(e.in)+i, step.DType, p.extent)
			switch result := e.values[len(e.in)+i]; {
			case fault != nil:
				return
			case step.Position != nil:
				e.fillPositions(result, tile.MaxRank-len(op.Out.Extent)+step.Position.Axis, e.env.Eval(step.Position.Origin), p)
			case operator != nil && operator.Kernel != nil:
				fault = e.runKernel(ctx, operator, result, step.Args, nil)
			default:
				step.Apply(operator, result, e.values)
				e.watchStep(i, result, step.Args)
			}
		}
		to := p.of(out)
		e.copier.Copy(&to, &dense)
	})
	return cmp.Or(fault, stopped)
}

// fillPositions gives each element of a piece its index along an axis, counted from first.
func (e *executor) fillPositions(result npu.Elements, axis, first int, p piece) {
	words, run := resized(&e.words, result.Len()), npu.Shape(p.extent[axis+1:]).Len()
	for i := range words {
		words[i] = result.DType.Word(float64(first + p.origin[axis] + i/run%p.extent[axis]))
	}
	result.SetWords(0, words)
}

func (e *executor) reduce(ctx context.Context, op *npu.Op, out layout.Region, fresh bool) error {
	var totals layout.Region
	return eachPiece(ctx, e.in[0].Extent, pieceElements, func(p piece) {
		to, starts := p.of(out), p.origin[2] == 0 // else a long row carries on
		if starts {
			if totals = e.space(1, out.DType, to.Extent); !fresh {
				e.copier.Copy(&totals, &to)
			}
		}
		rows := e.read(0, p.of(e.in[0]), p.extent)
		op.Reduce(e.values[1], rows, starts && fresh)
		e.copier.Copy(&to, &totals)
	})
}

func (e *executor) apply(ctx context.Context, op *tile.Op, out layout.Region) error {
	in := make([]*npu.Tensor, len(e.in))
	for i, region := range e.in {
		data := region.Data // a large table is read where it lies
		if start, _, ok := region.Rows(); !ok || start != 0 {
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
		err = npu.LookupOp(op.Operator).Evaluate(ctx, e.source, result, in, op.OperatorAttrs())
	}
	if err == nil {
		from := layout.Whole(result.Bytes(), out.DType, layout.Dense(result.Len()))
		e.copier.Copy(&out, &from)
	}
	return err
}
