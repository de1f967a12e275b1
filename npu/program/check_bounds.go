package program

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// checkBounds looks at each operation at the corners of its loops. Origins are
// linear in the indices, so the extremes lie there.
func checkBounds(m *machine.Machine, r *Routine, call *tile.Call, tensors []Tensor) error {
	b := bounds{m, r, call, tensors, tile.Env{Sizes: call.Sizes}}
	return b.body(r.Body, 0)
}

type bounds struct {
	machine *machine.Machine
	routine *Routine
	call    *tile.Call
	tensors []Tensor
	env     tile.Env
}

type box = [tile.MaxRank]int

func (b *bounds) body(body []tile.Stmt, depth int) error {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.For:
			iterations := b.env.TripCount(s.Loop)
			if iterations < 1 {
				return fmt.Errorf("%s has no iterations", b.routine.quote(s))
			}
			// The last iteration may be short, so the one before it is a corner too.
			for _, iteration := range slices.Compact([]int{0, max(iterations-2, 0), iterations - 1}) {
				b.env.Enter(s.Loop, depth, iteration)
				if err := b.body(s.Body, depth+1); err != nil {
					return err
				}
			}
		case tile.Do:
			if err := b.op(s.Op); err != nil {
				return fmt.Errorf("%s: %w", b.routine.quote(s), err)
			}
		}
	}
	return nil
}

func (b *bounds) extent(ref *tile.Ref) (box, error) {
	_, l := b.routine.Operand(b.call, ref)
	if len(l.Axes) != len(ref.Origin) {
		return box{}, fmt.Errorf("%d indices are given for %v", len(ref.Origin), l)
	}
	for a, axis := range l.Axes {
		origin, extent := b.env.Eval(ref.Origin[a]), b.env.Eval(ref.Extent[a])
		if origin < 0 || extent < 1 || extent > axis.Size-origin {
			return box{}, fmt.Errorf("out of bounds: %d elements from index %d, on axis %d of %v; %s", extent, origin, a, l, b.outside(ref))
		}
	}
	return b.env.Box(ref.Extent, 1), nil
}

func (b *bounds) op(op *tile.Op) error {
	out, err := b.extent(&op.Out)
	in := make([]box, len(op.In))
	for i := 0; i < len(in) && err == nil; i++ {
		in[i], err = b.extent(&op.In[i])
	}
	if err != nil {
		return err
	}
	if !extentsAgree(op, out, in) {
		return fmt.Errorf("operands of extents %v do not give %v", in, out)
	}
	if unit := b.machine.Unit(op.Unit); op.Kind == tile.MatMul && unit.Matrix != nil && unit.Matrix.MaxStream > 0 {
		left, _ := b.routine.Operand(b.call, &op.In[0])
		right, _ := b.routine.Operand(b.call, &op.In[1])
		array, _ := unit.ArrayAs(left, right, op.Dataflow)
		size := [3]int{machine.M: out[1], machine.N: out[2], machine.K: in[0][2]}
		if size[array.Streamed] > unit.Matrix.MaxStream {
			return fmt.Errorf("it streams %d steps, and unit %q takes %d", size[array.Streamed], unit.Name, unit.Matrix.MaxStream)
		}
	}
	return nil
}

func extentsAgree(op *tile.Op, out box, in []box) bool {
	switch op.Kind {
	case tile.MatMul:
		k := in[0][2]
		scalesAgree := op.Group == 0 || in[2] == box{out[0], (k + op.Group - 1) / op.Group, out[2]}
		return in[0] == box{out[0], out[1], k} && in[1] == box{out[0], k, out[2]} && scalesAgree
	case tile.Reduce:
		return out == box{in[0][0], in[0][1], 1}
	case tile.Apply:
		return slices.EqualFunc(append([]box{out}, in...), op.Shapes, func(b box, shape npu.Shape) bool { return b == box{1, 1, shape.Len()} })
	case tile.Rows:
		got := append([]box{out}, in...)
		return slices.Equal(op.RowsExtents(got), got)
	case tile.Copy:
		return in[0] == out
	}
	for _, operand := range in {
		for a, extent := range operand {
			if extent != out[a] && extent != 1 {
				return false
			}
		}
	}
	return true
}
