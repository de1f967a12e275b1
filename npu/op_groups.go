package npu

import (
	"fmt"
	"slices"

	"npulab/npu/internal/blocks"
)

// DequantizeGroups gives the F32 weights [..., K, N] that a quantized checkpoint stands for: values · scales + offsets.
// The values have 8 bits or fewer. Scales and offsets are floats [..., ceil(K/group), N].
//
// The offsets may be left out. A last operand, I32 [..., K, 1], says which row of a matrix each row of the values
// is, since the rows of a group need not be neighbours. The attribute "format" names the checkpoint's, for reports.
//
// Package quant and the compiler multiply by the values themselves, so the floats are seldom made.
func init() {
	register(KindComposite, &Op{
		Name: "DequantizeGroups", needs: Attrs{"group": anInt}, allows: Attrs{"format": anInt},
		inputs: 4, optional: 2, shape: dequantizeGroupsShape, expand: expandDequantizeGroups,
	})
}

func dequantizeGroupsShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	values, group := in[0], attrs.Int("group")
	axis := len(values.shape) - 2
	if axis < 0 || values.dtype.Bits() > 8 || DotType(F32, values.dtype) == 0 || group < 1 || group > values.shape[axis] {
		return 0, nil, fmt.Errorf("it takes matrices of signed values of 8 bits or fewer, in groups of some of their rows, not %v%v in groups of %d", values.dtype, values.shape, group)
	}
	if format := attrs.Int("format"); format != 0 && blocks.Name(format) == "" {
		return 0, nil, fmt.Errorf("there is no format %d", format)
	}
	want := values.Shape()
	want[axis] = (want[axis] + group - 1) / group
	for i, v := range in[1:] {
		isOrder := i > 0 && i == len(in)-2 && v.dtype == I32 && slices.Equal(v.shape, append(values.Shape()[:axis+1], 1))
		if !isOrder && (i == 2 || !v.dtype.IsFloat() || !slices.Equal(v.shape, want)) {
			return 0, nil, fmt.Errorf("values %v in groups of %d take scales and offsets of floats %v, and an order of i32 for the rows, not %v%v", values.shape, group, want, v.dtype, v.shape)
		}
	}
	return F32, values.Shape(), nil
}

func expandDequantizeGroups(in []*Value, attrs Attrs) (*Value, error) {
	shape, group := in[0].Shape(), attrs.Int("group")
	axis := len(shape) - 2
	spread := func(v *Value) *Value {
		whole := v.Shape()
		v = Broadcast(Reshape(Cast(v, F32), slices.Insert(v.Shape(), axis+1, 1)...), slices.Insert(v.Shape(), axis+1, group)...)
		whole[axis] *= group
		if v = Reshape(v, whole...); whole[axis] > shape[axis] {
			return Slice(v, axis, 0, shape[axis], 1)
		}
		return v
	}
	y := Mul(Cast(in[0], F32), spread(in[1]))
	for _, v := range in[2:] {
		if v.dtype.IsFloat() {
			y = Add(y, spread(v))
		} else {
			rows := Reshape(y, -1, shape[axis+1])
			y = Reshape(apply("ScatterND", nil, rows, Reshape(rowsThrough(v), -1, 1), rows), shape...)
		}
	}
	return y, nil
}

// rowsThrough takes the numbers of rows within their own matrices, I32 [..., K, 1], and counts them through all the matrices.
func rowsThrough(order *Value) *Value {
	rows := order.shape[len(order.shape)-2]
	firsts := make([]float64, order.shape.Len()/rows)
	for i := range firsts {
		firsts[i] = float64(i * rows)
	}
	t, _ := FromValues(I32, firsts, append(order.Shape()[:len(order.shape)-2], 1, 1)...) // the shape is right
	return Add(order, order.graph.Const("", t))
}
