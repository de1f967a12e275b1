package tiler

import (
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

// apply hands a function of whole tensors to the host.
func (t *tiler) apply(v *npu.Value) error {
	op := &tile.Op{Kind: tile.Apply, Unit: t.machine.Host.Name, Operator: v.Op().Name, Attrs: map[string][]int{}, Shapes: []npu.Shape{v.Shape()}}
	for key, value := range v.Attrs() {
		op.Attrs[key] = []int{value.(int)}
	}
	n := newNest(string(tile.Apply), nil, nil, 0)
	var tensors []int
	flat := func(name string, value *npu.Value) tile.Ref {
		view := t.view(value)
		ref := n.param(operand{name, value.DType(), view.Merge(lists.Indices(value.Shape()))}, []span{{}})
		ref.Extent[0].Const, tensors = value.Shape().Len(), append(tensors, view.tensor)
		return ref
	}
	for i, in := range v.Inputs() {
		op.In, op.Shapes = append(op.In, flat(fmt.Sprint("x", i), in)), append(op.Shapes, in.Shape())
	}
	t.views[v] = t.newTensor(v, nil)
	op.Out = flat("y", v)
	n.do(0, op)
	t.call(n.finish(), tensors, []string{v.Op().Name}, v)
	return nil
}
