package tiler

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// epilogue is an expression that takes a product's tiles further before they leave the core.
type epilogue struct {
	// product is the type in which the sums leave the accumulator.
	product npu.DType
	steps   []tile.Step
	vector  *machine.Unit
	extra   []operand // the expression's other inputs
}

// epilogue appends the tensors of those inputs, which broadcast to shape and take the axes of groups.
func (t *tiler) epilogue(e *expression, name string, shape npu.Shape, groups [][]int, tensors []int) (epilogue, []int) {
	f := epilogue{product: e.product.DType(), steps: e.steps}
	if len(e.nodes) > 0 {
		f.vector = t.machine.UnitOf(e.nodes[len(e.nodes)-1])
	}
	for i, leaf := range e.leaves {
		view := t.view(leaf)
		f.extra = append(f.extra, operand{fmt.Sprint(name, i), leaf.DType(), view.Broadcast(shape).Merge(groups...).Unrepeat()})
		tensors = append(tensors, view.tensor)
	}
	return f, tensors
}

// apply returns the finished tile: a new one of the given name and type, or sums if there is nothing to do.
func (f *epilogue) apply(n *nest, depth int, sums tile.Ref, name string, dtype npu.DType, axes ...*axis) tile.Ref {
	if len(f.steps) == 0 {
		return sums
	}
	op := &tile.Op{Kind: tile.Map, Unit: f.vector.Name, Steps: f.steps, In: []tile.Ref{sums}}
	for _, o := range f.extra {
		op.In = append(op.In, n.load(o, along(o.Layout, axes...)))
	}
	if f.product != n.Kernel.Tiles[sums.ID].DType {
		op.In[0] = n.tile("product", f.product, spans(axes...))
		n.copy(depth, op.In[0], sums)
	}
	op.Out = n.tile(name, dtype, spans(axes...))
	n.do(depth, op)
	return op.Out
}
