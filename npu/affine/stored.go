package affine

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// Stored is matrices [..., K, N] as a quantized checkpoint has them: the operands and attributes of DequantizeGroups.
type Stored struct {
	Values, Scales *npu.Value
	Offsets, Order *npu.Value // either may be nil
	Group, Format  int
}

const storedOp = "DequantizeGroups"

// Reals returns the weights that w stands for, as F32.
func (w Stored) Reals() *npu.Value {
	in := slices.DeleteFunc([]*npu.Value{w.Values, w.Scales, w.Offsets, w.Order}, func(v *npu.Value) bool { return v == nil })
	return w.Values.Graph().Apply(storedOp, npu.Attrs{"group": w.Group, "format": w.Format}, in...)
}

// HasStored reports whether g has weights from [Stored.Reals].
func HasStored(g *npu.Graph) bool {
	return slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == storedOp })
}

// StoredBehind undoes [Stored.Reals], and the casts, views, picks and joins after it that leave each column whole.
// It adds those to the parts instead, in the same graph.
func StoredBehind(reals *npu.Value) (Stored, bool) {
	w, axis, ok := storedBehind(reals)
	return w, ok && axis == len(reals.Shape())-2 && (w.Order == nil || w.Order.Shape()[axis+1] == 1)
}

// Viewed applies a function to each of the parts that w has.
func (w Stored) Viewed(view func(part *npu.Value) *npu.Value) Stored {
	for _, part := range w.parts() {
		if *part != nil {
			*part = view(*part)
		}
	}
	return w
}

func (w *Stored) parts() []**npu.Value {
	return []**npu.Value{&w.Values, &w.Scales, &w.Offsets, &w.Order}
}

// storedBehind also returns the axis that the rows have come to.
func storedBehind(v *npu.Value) (w Stored, axis int, ok bool) {
	name := v.Op().Name
	if !slices.Contains([]string{storedOp, "Cast", "Transpose", "Reshape", "Slice", "Gather", "Experts", "Concat"}, name) || !slices.Contains(npu.Floats(), v.DType()) {
		return w, 0, false
	}
	in, attrs, shape := v.Inputs(), v.Attrs(), v.Shape()
	if name == storedOp {
		w = Stored{Values: in[0], Scales: in[1], Group: attrs.Int("group"), Format: attrs.Int("format")}
		for _, part := range in[2:] {
			if part.DType().IsFloat() {
				w.Offsets = part
			} else {
				w.Order = part
			}
		}
		return w, len(shape) - 2, true
	}
	if w, axis, ok = storedBehind(in[0]); !ok || name == "Cast" {
		return w, axis, ok
	}
	was, along := in[0].Shape(), attrs.Int("axis")
	alike := func(part *npu.Value) *npu.Value {
		return v.Graph().Apply(name, attrs, append([]*npu.Value{part}, in[1:]...)...)
	}
	switch {
	case name == "Transpose":
		return w.Viewed(alike), slices.Index(attrs.Ints("perm"), axis), true
	case name == "Reshape":
		return w.reshaped(axis, shape)
	case along == axis, name == "Gather" && w.Order != nil:
		return w, 0, false
	case name == "Concat":
		w, ok = joined(w, axis, along, in[1:])
		return w, axis, ok
	case along < axis:
		axis += len(shape) - len(was)
	}
	return w.Viewed(func(part *npu.Value) *npu.Value {
		if part.Shape()[along] != was[along] { // the order, which all columns share
			return part
		}
		return alike(part)
	}), axis, true
}

// reshaped gives the values a shape in which their rows, which lie along the axis from, still have an axis to themselves.
func (w Stored) reshaped(from int, shape npu.Shape) (_ Stored, axis int, ok bool) {
	was := w.Values.Shape()
	axis = slices.IndexFunc(lists.Range(0, len(shape)), func(a int) bool { return shape[a] == was[from] && shape[:a].Len() == was[:from].Len() })
	if axis < 0 || w.Order != nil && w.Order.Shape().Len() != was[from] {
		return w, 0, false
	}
	return w.Viewed(func(part *npu.Value) *npu.Value {
		own := slices.Clone(shape)
		if part == w.Order {
			own = slices.Repeat([]int{1}, len(shape))
		}
		own[axis] = part.Shape()[from]
		return npu.Reshape(part, own...)
	}), axis, true
}

// joined concatenates w and other weights, if they are all stored alike.
func joined(w Stored, axis, along int, others []*npu.Value) (Stored, bool) {
	all := []Stored{w}
	for _, v := range others {
		o, own, ok := storedBehind(v)
		if !ok || own != axis || o.Group != w.Group {
			return w, false
		}
		all = append(all, o)
	}
	for i, part := range w.parts() {
		each := lists.Map(all, func(o Stored) *npu.Value { return *o.parts()[i] })
		for j, v := range each {
			if (v == nil) != (*part == nil) || v != nil && (v.DType() != (*part).DType() || v.Shape()[along] != all[j].Values.Shape()[along]) {
				return w, false
			}
		}
		if *part != nil {
			*part = npu.Concat(along, each...)
		}
	}
	return w, true
}

// ForProducts returns w as [Stored.Times] takes it, for a model whose activations have the given float type.
func (w Stored) ForProducts(float npu.DType) Stored {
	if rows := w.Values.Shape()[len(w.Values.Shape())-2]; w.Group >= rows && w.Scales.DType() != npu.E8M0 {
		w.Group, w.Scales = 0, npu.Cast(w.Scales, npu.F32)
	}
	if w.Offsets != nil { // They are rounded as the weights themselves would be in that type.
		w.Offsets = npu.Cast(w.Offsets, float)
	}
	return w
}

// Times is [npu.QMatMul] of x by weights from [Stored.ForProducts].
func (w Stored) Times(x, xScale *npu.Value) *npu.Value {
	if w.Order != nil {
		x = w.InOrder(x)
	}
	y := npu.QMatMul(x, xScale, w.Values, w.Scales, w.Group)
	if w.Offsets == nil {
		return y
	}
	shift := timesOffsets(x, w.Offsets, w.Group)
	if xScale != nil {
		shift = npu.Mul(shift, xScale)
	}
	return npu.Add(y, shift)
}

// InOrder takes the columns of x in the order of the weights' rows, which they must have. In a stack, each matrix has its own.
func (w Stored) InOrder(x *npu.Value) *npu.Value {
	order, shape, last := w.Order, x.Shape(), len(x.Shape())-1
	if order.Shape().Len() == shape[last] {
		return npu.Gather(x, npu.Reshape(order, -1), last)
	}
	rows, columns, count := shape[last-1], shape[last], order.Shape().Len()/shape[last]
	firsts, _ := npu.FromValues(npu.I32, lists.Map(lists.Range(0, count), func(i int) float64 { return float64(i * columns) }), count, 1) // the shape is right
	places := npu.Add(npu.Reshape(order, count, columns), x.Graph().Const("", firsts))
	byColumn := npu.Reshape(npu.Transpose(npu.Reshape(x, count, rows, columns), 0, 2, 1), count*columns, rows)
	return npu.Reshape(npu.Transpose(npu.Gather(byColumn, places, 0), 0, 2, 1), shape...)
}
