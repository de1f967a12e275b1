package tiler

import (
	"slices"

	"npulab/npu"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
)

// tracedKernel calls a kernel of the tile language, once for all of its outputs.
func (t *tiler) tracedKernel(v *npu.Value, trace *traced.Trace) error {
	if _, done := t.views[v]; done {
		return nil
	}
	nodes := []*npu.Value{v}
	for _, other := range t.graph.Users(v.Inputs()[0]) {
		if other != nil && other.Op().Kernel == v.Op().Kernel && slices.Equal(other.Inputs(), v.Inputs()) {
			nodes = append(nodes, other)
		}
	}
	outputs := make([]view, len(trace.Outputs))
	for i, o := range trace.Outputs {
		name := v.Name()
		if i != v.Op().Output {
			name += "." + o.Name
		}
		var err error
		if outputs[i], err = t.result(nodes, name, trace, o); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		t.views[node] = outputs[node.Op().Output]
	}
	kernel, err := trace.CopyOfKernel()
	if err != nil {
		return err
	}
	p := &search.Plan{Kernel: kernel}
	var tensors []int
	for _, seen := range trace.Views {
		var operand view
		if seen.Output {
			operand = outputs[seen.Operand]
		} else {
			operand = t.view(v.Inputs()[seen.Operand])
		}
		l, ok := seenAs(operand.Layout, seen)
		if !ok {
			if operand, err = t.materialize(v.Inputs()[seen.Operand], operand, v); err != nil {
				return err
			}
			l, _ = seenAs(operand.Layout, seen) // a dense layout can be padded
		}
		p.Layouts, tensors = append(p.Layouts, l), append(tensors, operand.tensor)
	}
	t.call(p, tensors, nil, nodes...)
	return nil
}

func seenAs(l layout.Layout, seen traced.View) (_ layout.Layout, ok bool) {
	if seen.Strides == nil {
		l = l.Merge(seen.Groups(len(l.Axes))...)
	} else if start := l.Offset; (&layout.Layout{Axes: l.Axes, Guards: l.Guards}).IsDense() {
		l = *seen.Strides
		l.Offset += start
	} else {
		return l, false
	}
	if seen.Transposed {
		l = l.Transpose([]int{0, 2, 1})
	}
	for axis, before := range seen.Before {
		if after := seen.After[axis]; before+after > 0 {
			if l, ok = l.Pad(axis, before, after, float64(seen.Fill)); !ok {
				return l, false
			}
		}
	}
	return l, true
}
