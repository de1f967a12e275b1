package traced

import (
	"context"
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// The interpreter keeps plain row-major numbers. It shares no addressing with
// the simulator, and ignores memories, units and tokens.

// maxElements turns an allocation that would end the process into an error.
const maxElements = 1 << 28

// array is an operand, or one slot of a tile.
type array struct {
	values  []npu.Word
	written []bool       // nil if all is
	claims  *tile.Claims // of an output that is updated
}

func unwritten(n int) *array {
	return &array{values: memory.Must[npu.Word](n), written: memory.Must[bool](n)}
}

// variable is a parameter or a tile.
type variable struct {
	name   string
	dtype  npu.DType
	stored [3]int
	view   View
	slots  []*array
	cursor int
}

func (v *variable) shape() [3]int {
	shape := v.stored
	if v.view.Transposed {
		shape[1], shape[2] = shape[2], shape[1]
	}
	for a := range shape {
		shape[a] += v.view.Before[a] + v.view.After[a]
	}
	return shape
}

// place returns where an element is stored, or -1 for padding.
func (v *variable) place(h, i, j int) int {
	h, i, j = h-v.view.Before[0], i-v.view.Before[1], j-v.view.Before[2]
	if v.view.Transposed {
		i, j = j, i
	}
	if min(h, i, j) < 0 || h >= v.stored[0] || i >= v.stored[1] || j >= v.stored[2] {
		return -1
	}
	if v.view.Strides != nil {
		return strided(v.view.Strides, [3]int{h, i, j})
	}
	return (h*v.stored[1]+i)*v.stored[2] + j
}

func strided(l *tile.Layout, index [3]int) int {
	place, coordinates := l.Offset, [layout.MaxGuards]int{}
	for a, axis := range l.Axes {
		for _, digit := range slices.Backward(axis.Digits) {
			n := index[a] % digit.Size
			place, index[a] = place+n*digit.Stride, index[a]/digit.Size
			for g := range l.Guards {
				coordinates[g] += n * digit.Steps[g]
			}
		}
	}
	for g, guard := range l.Guards {
		if at := guard.Start + coordinates[g]; at < 0 || at >= guard.Limit {
			return -1
		}
	}
	return place
}

// block is the value of an operand.
type block struct {
	dtype  npu.DType
	shape  [3]int
	values []npu.Word
}

func newBlock(dtype npu.DType, shape [3]int) block {
	return block{dtype, shape, make([]npu.Word, shape[0]*shape[1]*shape[2])}
}

type interpreter struct {
	ctx           context.Context
	params, tiles []*variable
	env           tile.Env
	loops         []*tile.Loop // around the statement in hand
}

// interpret runs the kernel, and keeps one of its outputs.
func (t *Trace) interpret(ctx context.Context, output int, out *npu.Tensor, in []*npu.Tensor, _ npu.Attrs) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the kernel's tile IR is malformed: %v", fault)
		}
	}()
	defer memory.BeginGuard().End(&err)
	defer abort.Catch(&err)
	var inputs, outputs []*array
	for _, tensor := range in {
		values := abort.Must(memory.Make[npu.Word](tensor.Len()))
		tensor.DType().Load(values, tensor.Bytes(), 0)
		inputs = append(inputs, &array{values: values})
	}
	for _, o := range t.Outputs {
		if o.Shape.Len() > maxElements {
			return fmt.Errorf("output %s of %v is over cpu_ref's limit of %d elements for a tile kernel", o.Name, o.Shape, maxElements)
		}
		outputs = append(outputs, unwritten(o.Shape.Len()))
	}
	t.start(inputs, outputs)
	m := &interpreter{ctx: ctx}
	for _, view := range t.Views {
		operands, arrays := t.Inputs, inputs
		if view.Output {
			operands, arrays = t.Outputs, outputs
		}
		o := operands[view.Operand]
		m.params = append(m.params, &variable{name: o.Name, dtype: o.DType, stored: view.Shape(o.Shape), view: view, slots: arrays[view.Operand:][:1]})
	}
	elements := 0.0
	for _, declared := range t.Kernel.Tiles {
		shape := npu.Shape(declared.Layout.Shape())
		if elements += float64(shape.Len()) * float64(max(declared.Slots, 1)); elements > maxElements {
			return fmt.Errorf("with tile %s of %v, the tiles are over the limit of %d elements; use smaller blocks", declared.Name, shape, maxElements)
		}
		v := &variable{name: declared.Name, dtype: declared.DType, stored: [3]int(shape)}
		for range max(declared.Slots, 1) {
			v.slots = append(v.slots, unwritten(shape.Len()))
		}
		m.tiles = append(m.tiles, v)
	}
	m.body(t.Kernel.Body, 0)
	if at := slices.Index(outputs[output].written, false); at >= 0 {
		o := t.Outputs[output]
		return fmt.Errorf("the kernel writes only part of its output %s: nothing stores to element %v", o.Name, lists.Unravel(at, o.Shape))
	}
	out.DType().Store(out.Bytes(), 0, outputs[output].values)
	return nil
}

func (m *interpreter) body(body []tile.Stmt, depth int) {
	abort.Check(m.ctx.Err())
	for _, s := range body {
		switch s.Kind {
		case tile.For:
			for iteration := range m.env.TripCount(s.Loop) {
				m.env.Enter(s.Loop, depth, iteration)
				m.loops = append(m.loops[:depth], s.Loop)
				m.body(s.Body, depth+1)
			}
		case tile.Next:
			v := m.tiles[s.ID]
			v.cursor = (v.cursor + 1) % len(v.slots)
		case tile.Do:
			m.loops = m.loops[:depth]
			if err := abort.Try(func() { m.op(s.Op) }); err != nil {
				abort.Withf("%s: %w", s.Line, err)
			}
		}
	}
}

// locate returns the variable of a reference, and the box in it.
func (m *interpreter) locate(ref tile.Ref) (v *variable, origin, extent [3]int) {
	variables := m.tiles
	if ref.Global {
		variables = m.params
	}
	v, origin, extent = variables[ref.ID], m.env.Box(ref.Origin, 0), m.env.Box(ref.Extent, 1)
	for a, size := range v.shape() {
		if origin[a] < 0 || extent[a] > size-origin[a] {
			abort.Withf("out of bounds: %d elements from index %d, on an axis of %d of %s", extent[a], origin[a], size, v.name)
		}
	}
	return v, origin, extent
}

// each visits the places of a box in row-major order.
func (v *variable) each(origin, extent [3]int, visit func(n, place int)) {
	n := 0
	for h := range extent[0] {
		for i := range extent[1] {
			for j := range extent[2] {
				visit(n, v.place(origin[0]+h, origin[1]+i, origin[2]+j))
				n++
			}
		}
	}
}

func (m *interpreter) read(ref tile.Ref) block {
	v, origin, extent := m.locate(ref)
	from, b := v.slots[v.cursor], newBlock(v.dtype, extent)
	v.each(origin, extent, func(n, place int) {
		switch {
		case place < 0:
			b.values[n] = v.dtype.Word(float64(v.view.Fill))
		case from.written == nil || from.written[place]:
			b.values[n] = from.values[place]
		default:
			abort.Withf("element %v of %s, in slot %d, is read before anything writes it", lists.Unravel(place, v.stored[:]), v.name, v.cursor)
		}
	})
	return b
}

func (m *interpreter) op(op *tile.Op) {
	if m.movesElements(op) {
		m.moveElements(op)
		return
	}
	v, _, extent := m.locate(op.Out)
	in := lists.Map(op.In, m.read)
	out, fresh := newBlock(v.dtype, extent), m.env.Fresh(op)
	if !fresh {
		out = m.read(op.Out)
	}
	switch op.Kind {
	case tile.Copy:
		out = in[0]
	case tile.MatMul:
		multiply(out, in, op.Group)
	case tile.Transpose:
		out.values = generate(extent, func(at [3]int) npu.Word { return in[0].at([3]int{at[0], at[2], at[1]}) })
	case tile.Reduce:
		reduce(out, in[0], npu.LookupOp(op.Operator), fresh)
	case tile.Map:
		out = m.evaluate(op.Steps, in, extent)
	default:
		abort.Withf("the tile language has no %s", op.Kind)
	}
	m.write(op.Out, out)
}

func (m *interpreter) write(ref tile.Ref, out block) {
	v, origin, extent := m.locate(ref)
	to := v.slots[v.cursor]
	v.dtype.Convert(out.values, out.values, out.dtype)
	v.each(origin, extent, func(n, place int) { to.values[place], to.written[place] = out.values[n], true })
}
