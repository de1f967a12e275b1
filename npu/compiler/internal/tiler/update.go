package tiler

import (
	"context"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// result returns the storage for an output of a traced kernel, filled with what it starts as. Nodes are all of the kernel's.
func (t *tiler) result(nodes []*npu.Value, name string, trace *traced.Trace, o traced.Operand) (view, error) {
	v := nodes[0]
	input, filled := trace.Start(o)
	if input >= 0 && t.canOverwrite(nodes, input) {
		return t.view(v.Inputs()[input]), nil
	}
	fresh := view{t.addTensor(tile.Tensor{Name: name, DType: o.DType, Len: o.Shape.Len()}), layout.Dense(o.Shape...)}
	switch {
	case input >= 0:
		return fresh, t.copy(fresh, t.view(v.Inputs()[input]), lists.Indices(o.Shape), v)
	case filled:
		zero := tile.NewConstant(func(context.Context) ([]byte, error) { return make([]byte, o.DType.Bytes(1)), nil })
		id := t.addTensor(tile.Tensor{Name: name + ".zero", DType: o.DType, Len: 1, Constant: zero, Memory: t.machine.WeightMemory})
		return fresh, t.copy(fresh, view{id, layout.Dense().Broadcast(o.Shape)}, lists.Indices(o.Shape), v)
	}
	return fresh, nil
}

// canOverwrite reports whether an input of a kernel is all of a tensor, in row-major order, that nothing reads from now on.
func (t *tiler) canOverwrite(nodes []*npu.Value, input int) bool {
	operands := nodes[0].Inputs()
	old := t.views[operands[input]]
	if t.graph.IsConstant(operands[input]) || old.tensor < 0 || !old.IsDense() {
		return false
	}
	if held := t.module.Tensors[old.tensor]; held.Constant != nil || held.Memory != "" || held.Len != operands[input].Shape().Len() {
		return false
	}
	// All of a tensor is written on the same paths.
	if slices.ContainsFunc(nodes, func(v *npu.Value) bool { return len(t.sides[v]) > 0 }) {
		return false
	}
	// A node that is fused into others has no view.
	var hasRun func(v *npu.Value) bool
	hasRun = func(v *npu.Value) bool {
		_, placed := t.views[v]
		return placed || v != nil && !slices.Contains(nodes, v) && !slices.ContainsFunc(t.graph.Users(v), func(user *npu.Value) bool { return !hasRun(user) })
	}
	for v, place := range t.views {
		if t.baseOf(place.tensor).tensor != old.tensor {
			continue
		}
		for i, operand := range operands {
			if operand == v && i != input {
				return false
			}
		}
		if slices.ContainsFunc(t.graph.Users(v), func(user *npu.Value) bool { return !slices.Contains(nodes, user) && !hasRun(user) }) {
			return false
		}
	}
	return true
}
