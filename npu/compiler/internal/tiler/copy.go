package tiler

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// materialize copies a view of v to row-major storage, on behalf of user.
func (t *tiler) materialize(v *npu.Value, from view, user *npu.Value) (view, error) {
	to := t.newTensorOf(v, from.Shape(), nil)
	return to, t.copy(to, from, lists.Indices(from.Shape()), user)
}

// concat copies each operand into its slice of the result, which is stored in the first one's order.
func (t *tiler) concat(v *npu.Value) error {
	axis, order := v.Attrs().Int("axis"), lists.Indices(v.Shape())
	if first := v.Inputs()[0]; !t.graph.IsOutput(v) && !slices.Contains(first.Shape()[1:], 1) {
		order = storageOrder(t.view(first).Layout, order)
	}
	t.views[v] = t.newTensor(v, order)
	start := 0
	for _, in := range v.Inputs() {
		part, _ := t.views[v].Slice(axis, start, in.Shape()[axis], 1)
		if err := t.copy(view{t.views[v].tensor, part}, t.view(in), order, v); err != nil {
			return err
		}
		start += in.Shape()[axis]
	}
	return nil
}

// copy moves a view's elements to another, walking the axes in the given order.
func (t *tiler) copy(to, from view, order []int, user *npu.Value) error {
	p := vectorProblem{
		op: tile.Op{Kind: tile.Copy},
		in: []operand{{"x", user.DType(), from.Merge(order)}}, out: operand{"y", user.DType(), to.Merge(order)},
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
