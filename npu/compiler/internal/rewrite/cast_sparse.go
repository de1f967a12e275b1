package rewrite

import (
	"npulab/npu"
	"npulab/npu/layout"
)

// sparsityOf returns the pattern that a product's weights have along its sum, as far as an [npu.Prune] vouches for it.
func sparsityOf(weights *npu.Value) npu.Sparsity {
	pruned, view, ok := viewOfPruned(weights)
	if !ok {
		return 0
	}
	attrs, shape := pruned.Attrs(), pruned.Shape()
	s, _ := npu.NewSparsity(attrs.Int("keep"), attrs.Int("of"))
	axis, digits := attrs.Int("axis"), view.Axes[len(view.Axes)-2].Digits
	if len(digits) == 0 {
		return 0
	}
	switch last := digits[len(digits)-1]; {
	case last.Stride != shape[axis+1:].Len():
	case last.Size%s.M() == 0 && shape[axis]%s.M() == 0, len(digits) == 1 && last.Size == shape[axis]:
		return s
	}
	return 0
}

// viewOfPruned finds the Prune that v only converts and rearranges, and where v's elements lie in it.
func viewOfPruned(v *npu.Value) (pruned *npu.Value, view layout.Layout, ok bool) {
	op := v.Op().Name
	if op == "Prune" {
		return v, layout.Dense(v.Shape()...), true
	}
	if op != "Cast" && op != "Saturate" && !onlyMoves(v) {
		return nil, view, false
	}
	switch pruned, view, ok = viewOfPruned(v.Inputs()[0]); {
	case ok && op == "Transpose":
		view = view.Transpose(v.Attrs().Ints("perm"))
	case ok && op == "Reshape":
		view, ok = view.Reshape(v.Shape()...)
	}
	return pruned, view, ok && v.DType() != npu.E8M0 // which has no zero
}
