package tiler

import (
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// materialize copies a view of v to row-major storage, on behalf of user.
func (t *tiler) materialize(v *npu.Value, from view, user *npu.Value) (view, error) {
	to := t.newTensorOf(v, layout.Dense(from.Shape()...))
	return to, t.copy(to, from, lists.Indices(from.Shape()), user)
}

// copy moves a view's elements to another, walking the axes in the given order.
func (t *tiler) copy(to, from view, order []int, user *npu.Value) error {
	dtype := t.module.Tensors[t.baseOf(to.tensor).tensor].DType
	p := vectorProblem{
		op: tile.Op{Kind: tile.Copy},
		in: []operand{{"x", dtype, from.Merge(order)}}, out: operand{"y", dtype, to.Merge(order)},
	}
	p.shape = p.out.Shape()
	var unit *machine.Unit
	var lacking []string
	memory := t.machine.StagingMemory()
	if memory == nil {
		unit, lacking = t.machine.Host, []string{"copies within global memory"}
	}
	plan, err := t.planVector(p, unit, memory)
	if err == nil {
		t.call(plan, []int{from.tensor, to.tensor}, lacking, user)
	}
	return err
}
