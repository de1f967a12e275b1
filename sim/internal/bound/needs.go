package bound

import (
	"slices"

	"npulab/npu"
)

// findNeeds follows the outputs back through the graph, since a program need not compute what a slice or a stride leaves out.
func (a *analysis) findNeeds(outputs []npu.Output) {
	a.unseen = make([]float64, len(a.nodes))
	a.read, a.shown = make([]region, len(a.nodes)), make([]region, len(a.nodes))
	for _, o := range outputs {
		a.shown[o.Value.Index()] = all(o.Value.Shape())
	}
	for _, v := range slices.Backward(a.nodes) {
		read, shown, start := a.read[v.Index()], a.shown[v.Index()], 0
		if kind := v.Op().Kind; v.IsConstant() && (kind == npu.KindReduce || kind == npu.KindDot) {
			continue // It is worked out before the run.
		}
		if !onlyMoves(v) {
			read, shown = a.needed(v), nil
		}
		for i, in := range v.Inputs() {
			// Which rows a gather takes is not known. They must be computed, but need not all be loaded.
			if k := v.Op().Kernel; (v.Op().Sparse && i == 0 || k != nil && k.SparseIn != nil && k.SparseIn[i]) && a.isGiven(in) {
				continue
			}
			// A mask hides no larger a share of the queries or of the keys than of the scores.
			if onlyMoves(v) || a.hidden[v.Index()] > 0 {
				a.unseen[in.Index()] = max(a.unseen[in.Index()], a.unseen[v.Index()], a.hidden[v.Index()])
			}
			a.read[in.Index()], a.shown[in.Index()] = a.read[in.Index()].union(operand(v, in, i, start, read)), a.shown[in.Index()].union(operand(v, in, i, start, shown))
			if v.Op().Kind == npu.KindConcat {
				start += in.Shape()[v.Attrs().Int("axis")]
			}
		}
	}
}

// isGiven reports whether v is a constant, or a view of an input.
func (a *analysis) isGiven(v *npu.Value) bool {
	for v.Op().Kind == npu.KindView {
		v = v.Inputs()[0]
	}
	return v.IsConstant() || v.Op().Kind == npu.KindInput
}

// operand returns the elements of in, operand i of v, that a region of v is made from. In a Concat, in begins at start.
func operand(v, in *npu.Value, i, start int, out region) region {
	if out == nil {
		return nil
	}
	shape := in.Shape()
	r := all(shape)
	switch op := v.Op(); {
	case op.Kind == npu.KindElementwise, op.Kind == npu.KindReduce, op.Name == "Broadcast", op.Name == "Prune":
		r.follow(out)
	case op.Kind == npu.KindDot:
		r.follow(out)
		summed := len(r) - 2
		if i == 0 || i == 3 {
			summed++
		}
		r[summed] = axis{size: shape[summed]}
	case op.Kind == npu.KindConcat:
		at := v.Attrs().Int("axis")
		copy(r, out)
		r[at] = out[at].part(start, shape[at])
	case op.Name == "Pad":
		for at, before := range v.Attrs().Ints("pads")[:len(r)] {
			r[at] = out[at].part(before, shape[at])
		}
	case op.Name == "Transpose":
		for at, from := range v.Attrs().Ints("perm") {
			r[from] = out[at]
		}
	case op.Name == "Slice":
		attrs := v.Attrs()
		at := attrs.Int("axis")
		copy(r, out)
		r[at] = spread(shape[at], attrs.Int("start"), out[at], attrs.Int("step"), axis{size: 1}, 0)
	case op.Name == "Unfold":
		attrs := v.Attrs()
		at := attrs.Int("axis")
		r = slices.Concat(out[:at], region{spread(shape[at], 0, out[at], attrs.Int("stride"), out[at+1], attrs.Int("dilation"))}, out[at+2:])
	case op.Name == "Reshape":
		r = out.reshape(shape)
	case op.Sparse: // The whole of a computed operand, since cycles do not depend on the indices.
	case out.size() < float64(v.Shape().Len()):
		return nil // Nothing is known of a part of any other function.
	}
	if r.size() == 0 {
		return nil
	}
	return r
}
