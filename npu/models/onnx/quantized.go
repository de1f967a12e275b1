package onnx

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/models/internal/onnxpb"
)

// quantized stands for the real numbers (values - zero) * scale.
//
// Matrix units multiply signed integers, so unsigned values of 4 or 8 bits are
// kept less half their range, and so is their zero point.
type quantized struct {
	values *npu.Value
	zero   *npu.Value // I32, of the values' rank; nil stands for 0
	scale  *npu.Value // F32, of the same rank; nil for operators that take none
	// If block is not 0, each zero and scale serves that many places along blockAxis.
	block, blockAxis int
}

// shiftOf returns what is taken from a type's values to make them signed.
func shiftOf(dtype npu.DType) float64 {
	if dtype == npu.U8 {
		return 128
	}
	return 0
}

// signedInput returns input i in signed form, and what was taken from it.
func (n *node) signedInput(i int) (values *npu.Value, shift float64) {
	name := n.inputName(i)
	if w := n.weights[name]; w != nil && w.dataType == onnxpb.DataType_UINT4 { // There is no DType for it.
		return valid(n.graph.Const(name, signedNibbles(weight{w.name, onnxpb.DataType_INT4, w.stored}.decode(n.external)))), 8
	}
	x := n.in(i)
	switch {
	case x.DType().IsFloat() || x.DType() == npu.Bool:
		refuse("its input %d must hold integers, not %v", i+1, x.DType())
	case n.signed[x] != nil:
		return n.signed[x], shiftOf(x.DType())
	case x.DType() == npu.U8:
		wide := npu.Cast(x, npu.I32)
		n.signed[x] = npu.Cast(npu.Sub(wide, scalar(wide, 128)), npu.I8)
		return n.signed[x], 128
	}
	return narrowed(x), 0
}

// narrowed undoes the widening of I4, which ONNX's integer products do not take.
func narrowed(x *npu.Value) *npu.Value {
	if x.DType() != npu.I8 || len(x.Inputs()) != 1 {
		return x
	}
	switch operand := x.Inputs()[0]; x.Op().Name {
	case "Cast":
		if operand.DType() == npu.I4 {
			return operand
		}
	case "Transpose", "Reshape":
		if narrow := narrowed(operand); narrow != operand {
			return x.Graph().Apply(x.Op().Name, x.Attrs(), narrow)
		}
	}
	return x
}

// signedNibbles takes 8 from each of a tensor's elements, read as unsigned.
func signedNibbles(t *npu.Tensor) *npu.Tensor {
	data := memory.Clone(t.Bytes())
	for i := range data {
		data[i] ^= 0x88
	}
	shifted, _ := npu.FromBytes(npu.I4, data, t.Shape()...)
	return shifted
}

// zeroPoint reads input i, less the shift of the values that it belongs to.
func (n *node) zeroPoint(i int, shift float64) *npu.Value {
	if !n.has(i) {
		return n.zeroConstant([]float64{-shift}, nil)
	}
	zero, own := n.signedInput(i)
	t := cmp.Or(zero.Data(), n.fold(zero))
	if t == nil {
		if zero = npu.Cast(zero, npu.I32); own != shift {
			return npu.Add(zero, scalar(zero, own-shift))
		}
		return zero
	}
	n.spend(t.Len())
	values := t.Float64s()
	for j := range values {
		values[j] += own - shift
	}
	return n.zeroConstant(values, t.Shape())
}

// zeroConstant returns nil for zeros, and a scalar for values that are all alike.
func (b *builder) zeroConstant(values []float64, shape npu.Shape) *npu.Value {
	if least := slices.Min(values); least != slices.Max(values) {
		t, _ := npu.FromValues(npu.I32, values, shape...)
		return b.graph.Const("", t)
	} else if least != 0 {
		return b.graph.Scalar(npu.I32, least)
	}
	return nil
}

// absent is the place of an input that an operator does not have.
const absent = -1

// operand reads values, their scale and their zero point. A list of those goes along the axis.
func (n *node) operand(values, scale, zero, axis int) quantized {
	x, shift := n.signedInput(values)
	q := quantized{values: x, zero: n.zeroPoint(zero, shift)}
	if scale != absent {
		q.scale = npu.Cast(n.in(scale), npu.F32)
	}
	return q.aligned(x, axis)
}

// aligned gives the zero point and the scale x's rank.
func (q quantized) aligned(x *npu.Value, axis int) quantized {
	shape := valid(x).Shape()
	want := slices.Clone(shape)
	if q.block != 0 {
		q.blockAxis = resolveAxis(axis, len(shape))
		want[q.blockAxis] = (shape[q.blockAxis]-1)/q.block + 1
	}
	for _, p := range []**npu.Value{&q.zero, &q.scale} {
		switch v := *p; {
		case v == nil:
		case v.Shape().Len() == 1:
			*p = npu.Reshape(v, ones(len(shape))...)
		case len(v.Shape()) == 1 && q.block == 0:
			*p = withRank(alongAxis(v, x, axis), len(shape))
		case len(v.Shape()) != len(shape) || !slices.EqualFunc(v.Shape(), want, func(a, b int) bool { return a == b || a == 1 }):
			refuse("a scale or zero point of shape %v does not suit values of shape %v", v.Shape(), shape)
		}
	}
	return q
}

func withRank(x *npu.Value, rank int) *npu.Value {
	return npu.Reshape(x, append(ones(max(0, rank-len(valid(x).Shape()))), x.Shape()...)...)
}

// spread makes a zero point or a scale an F32 that broadcasts against the given shape.
func (q quantized) spread(p *npu.Value, shape npu.Shape) *npu.Value {
	p = npu.Cast(p, npu.F32)
	a, sizes := q.blockAxis, p.Shape()
	if q.block == 0 || sizes[a] == 1 {
		return p
	}
	p = npu.Broadcast(npu.Reshape(p, slices.Insert(p.Shape(), a+1, 1)...), slices.Insert(p.Shape(), a+1, q.block)...)
	sizes[a] *= q.block
	if p = npu.Reshape(p, sizes...); sizes[a] > shape[a] {
		return npu.Slice(p, a, 0, shape[a], 1)
	}
	return p
}

// reals returns the numbers that q stands for, as F32.
func (q quantized) reals() *npu.Value {
	y := npu.Cast(q.values, npu.F32)
	if q.zero != nil {
		y = npu.Sub(y, q.spread(q.zero, y.Shape()))
	}
	return npu.Mul(y, q.spread(q.scale, q.values.Shape()))
}

// viewed applies one view to the values, and another to the zero point and the scale.
func (q quantized) viewed(ofValues, ofOthers func(*npu.Value) *npu.Value) quantized {
	q.values = valid(ofValues(q.values))
	if q.zero != nil {
		q.zero = ofOthers(q.zero)
	}
	if q.scale != nil {
		q.scale = ofOthers(q.scale)
	}
	return q
}

func (q quantized) transposed(perm ...int) quantized {
	transpose := func(v *npu.Value) *npu.Value { return npu.Transpose(v, perm...) }
	q.blockAxis = slices.Index(perm, q.blockAxis)
	return q.viewed(transpose, transpose)
}

// withAxis inserts an axis of size 1.
func (q quantized) withAxis(a int) quantized {
	insert := func(v *npu.Value) *npu.Value { return npu.Reshape(v, slices.Insert(v.Shape(), a, 1)...) }
	if q.blockAxis >= a {
		q.blockAxis++
	}
	return q.viewed(insert, insert)
}

// uniformAlong reports whether one zero point and scale serve all places on the axes.
func (q quantized) uniformAlong(axes ...int) bool {
	return !slices.ContainsFunc(axes, func(a int) bool {
		return q.zero != nil && q.zero.Shape()[a] > 1 || q.scale != nil && q.scale.Shape()[a] > 1
	})
}

func (q quantized) rank() int { return len(q.values.Shape()) }

// narrow reports whether matrix units can take the values.
func (q quantized) narrow() bool { return q.values.DType() == npu.I8 || q.values.DType() == npu.I4 }

// integersBehind finds what a DequantizeLinear made v of, looking through views.
func (b *builder) integersBehind(v *npu.Value) (quantized, bool) {
	if q, ok := b.dequantized[v]; ok {
		return q, q.narrow()
	}
	op := valid(v).Op().Name
	if op != "Transpose" && op != "Reshape" {
		return quantized{}, false
	}
	q, ok := b.integersBehind(v.Inputs()[0])
	switch {
	case ok && op == "Transpose":
		return q.transposed(v.Attrs().Ints("perm")...), true
	case !ok || !q.uniformAlong(lists.Range(0, q.rank())...):
		return quantized{}, false
	}
	q.block = 0
	return q.viewed(
		func(x *npu.Value) *npu.Value { return npu.Reshape(x, v.Shape()...) },
		func(p *npu.Value) *npu.Value { return npu.Reshape(p, ones(len(v.Shape()))...) },
	), true
}

// saturate rounds F32 steps, adds a zero point that is shifted as dtype's values are, and clamps.
func (b *builder) saturate(steps, zero *npu.Value, dtype npu.DType) *npu.Value {
	if dtype.IsFloat() || dtype == npu.Bool || dtype.Bits() > 16 {
		refuse("it quantizes to integers of 4 to 16 bits, not to %v", dtype)
	}
	y := b.graph.Apply("Round", nil, steps)
	if zero != nil {
		y = npu.Add(y, npu.Cast(zero, npu.F32))
	}
	count := float64(int(1) << dtype.Bits())
	least := -count / 2
	if dtype == npu.U16 {
		least = 0
	}
	y = npu.Min(npu.Max(y, scalar(y, least)), scalar(y, least+count-1))
	if dtype != npu.U8 {
		return npu.Cast(y, dtype)
	}
	// The unsigned form is dropped from the graph unless an operator on plain integers reads it.
	signed := npu.Cast(y, npu.I8)
	wide := npu.Cast(signed, npu.I32)
	unsigned := npu.Cast(npu.Add(wide, scalar(wide, 128)), npu.U8)
	b.signed[unsigned] = signed
	return unsigned
}
