package tiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// view is where a value lies: in a tensor, or in a [base].
type view struct {
	tensor int
	layout.Layout
}

// view returns a value's place. A constant gets one when it is first needed.
func (t *tiler) view(v *npu.Value) view {
	if t.graph.IsConstant(v) {
		return view{t.weight(v, 0), layout.Dense(v.Shape()...)}
	}
	if t.streamed[v] {
		return t.asPicked(v, t.weight(v.Stack(), 0))
	}
	return t.views[v]
}

type storedValue struct {
	value *npu.Value
	bits  float64
}

// weight returns the tensor that holds a constant, row-major. It is compressed to storedBits an element, unless that is zero.
func (t *tiler) weight(v *npu.Value, storedBits float64) int {
	key := storedValue{v, storedBits}
	if id, ok := t.tensors[key]; ok {
		return id
	}
	origin := v
	for len(origin.Inputs()) == 1 {
		origin = origin.Inputs()[0]
	}
	constant := foldedConstant(v, nil)
	t.tensors[key], t.module.weights[constant] = t.addTensor(tile.Tensor{Name: origin.Name(), DType: v.DType(), Len: v.Shape().Len(), Constant: constant, StoredBits: storedBits, Memory: t.machine.WeightMemory}), v
	return t.tensors[key]
}

func (t *tiler) addTensor(tensor tile.Tensor) int {
	id := len(t.module.Tensors)
	for t.names[tensor.Name] {
		tensor.Name = fmt.Sprint(tensor.Name, ".", id)
	}
	t.names[tensor.Name], t.module.Tensors = true, append(t.module.Tensors, tensor)
	return id
}

// newTensor makes storage for v: its place in a Concat, or else a dense tensor with its axes in the given order; nil is row-major.
func (t *tiler) newTensor(v *npu.Value, order []int) view {
	if order == nil {
		order = lists.Indices(v.Shape())
	}
	l := ordered(v.Shape(), order)
	if place, ok := t.inConcat(v, l); ok {
		return place
	}
	return t.newTensorOf(v, l)
}

func (t *tiler) newTensorOf(v *npu.Value, l layout.Layout) view {
	return view{t.addTensor(tile.Tensor{Name: v.Name(), DType: v.DType(), Len: npu.Shape(l.Shape()).Len()}), l}
}

// base is a tensor from one of its elements on. Views number bases from -1 down.
type base struct {
	tensor, offset int
	when           []tile.Condition // of the calls that take it, if it is the result of an If
}

// rebased moves a view's offset into a base, so that like work on different parts of a tensor shares one plan.
func (t *tiler) rebased(v view) view {
	if v.Offset != 0 {
		b := t.baseOf(v.tensor)
		t.bases = append(t.bases, base{b.tensor, b.offset + v.Offset, b.when})
		v.tensor, v.Offset = -len(t.bases), 0
	}
	return v
}

func (t *tiler) baseOf(tensor int) base {
	if tensor < 0 {
		return t.bases[-1-tensor]
	}
	return base{tensor: tensor}
}

// rearrange applies a view operator. It costs nothing unless no layout can say it.
func (t *tiler) rearrange(v *npu.Value) error {
	current := t.view(v.Inputs()[0])
	for _, change := range layoutChanges(v) {
		changed, ok := change(current.Layout)
		if !ok {
			var err error
			if current, err = t.materialize(v.Inputs()[0], current, v); err != nil {
				return err
			}
			changed, _ = change(current.Layout) // a dense layout allows each of them
		}
		current.Layout = changed
	}
	if t.views[v] = current; v.Op().Name == "Slice" {
		t.views[v] = t.rebased(current)
	}
	return nil
}

type layoutChange func(layout.Layout) (layout.Layout, bool)

func layoutChanges(v *npu.Value) (changes []layoutChange) {
	add := func(change layoutChange) { changes = append(changes, change) }
	shape := v.Shape()
	if v.Op().Name == "Reshape" { // the commonest, which needs no copy of its attributes
		return []layoutChange{func(l layout.Layout) (layout.Layout, bool) { return l.Reshape(shape...) }}
	}
	attrs := v.Attrs()
	switch v.Op().Name {
	case "Transpose":
		add(func(l layout.Layout) (layout.Layout, bool) { return l.Transpose(attrs.Ints("perm")), true })
	case "Broadcast":
		add(func(l layout.Layout) (layout.Layout, bool) { return l.Broadcast(shape), true })
	case "Slice":
		add(func(l layout.Layout) (layout.Layout, bool) {
			return l.Slice(attrs.Int("axis"), attrs.Int("start"), attrs.Int("count"), attrs.Int("step"))
		})
	case "Unfold":
		axis := attrs.Int("axis")
		add(func(l layout.Layout) (layout.Layout, bool) {
			return l.Unfold(axis, shape[axis], shape[axis+1], attrs.Int("stride"), attrs.Int("dilation"))
		})
	case "Pad":
		pads, fill := attrs.Ints("pads"), v.DType().Round(attrs.Float("value"))
		for axis := range shape {
			if before, after := pads[axis], pads[len(shape)+axis]; before+after > 0 {
				add(func(l layout.Layout) (layout.Layout, bool) { return l.Pad(axis, before, after, fill) })
			}
		}
	default:
		panic("no layout rule for " + v.Op().Name)
	}
	return changes
}

// storageOrder sorts axes so that walking them follows a view's storage.
func storageOrder(l layout.Layout, axes []int) []int {
	stride := func(a int) int {
		if digits := l.Axes[a].Digits; len(digits) > 0 {
			return digits[len(digits)-1].Stride
		}
		return 1 << 62
	}
	axes = slices.Clone(axes)
	slices.SortStableFunc(axes, func(a, b int) int { return stride(b) - stride(a) })
	return axes
}
