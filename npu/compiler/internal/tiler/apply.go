package tiler

import (
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/tile"
)

// apply hands a function of whole tensors to the host, or a collective to the links.
func (t *tiler) apply(v *npu.Value) error {
	if v.Op().Collective && t.machine.Fabric == nil {
		return fmt.Errorf("%s needs several chips, but the device has one; set its `chips`", v.Op().Name)
	}
	t.views[v] = t.newTensor(v, nil)
	t.onHost(v, v, v.Inputs(), t.views[v])
	return nil
}

// onHost applies v's operator to some operands. The result has the type and the shape of like.
func (t *tiler) onHost(v, like *npu.Value, operands []*npu.Value, out view) {
	op := &tile.Op{Kind: tile.Apply, Unit: t.machine.Host.Name, Operator: v.Op().Name, Attrs: map[string][]int{}, Shapes: []npu.Shape{like.Shape()}}
	if v.Op().Collective {
		op.Unit = devices.LinkUnit
	}
	for key, value := range v.Attrs() {
		op.Attrs[key] = []int{value.(int)}
	}
	n := newNest(string(tile.Apply), nil, nil, 0)
	var tensors []int
	flat := func(name string, value *npu.Value, view view) tile.Ref {
		ref := n.param(operand{name, value.DType(), view.Merge(lists.Indices(value.Shape()))}, []span{{}})
		ref.Extent[0].Const, tensors = value.Shape().Len(), append(tensors, view.tensor)
		return ref
	}
	for i, in := range operands {
		op.In, op.Shapes = append(op.In, flat(fmt.Sprint("x", i), in, t.view(in))), append(op.Shapes, in.Shape())
	}
	op.Out = flat("y", like, out)
	n.do(0, op)
	t.call(n.finish(), tensors, []string{v.Op().Name}, v)
}
