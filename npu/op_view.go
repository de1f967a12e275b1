package npu

import (
	"fmt"
	"slices"

	"npulab/internal/memory"
)

func init() { register(KindView, viewOps...) }

var viewOps = []*Op{
	{Name: "Reshape", needs: Attrs{"shape": aList}, shape: reshapeShape},
	{Name: "Transpose", needs: Attrs{"perm": aList}, shape: transposeShape},
	{Name: "Pad", needs: Attrs{"pads": aList}, allows: Attrs{"value": aFloat}, shape: padShape},
	{Name: "Slice", needs: Attrs{"count": anInt, "step": anInt}, allows: Attrs{"axis": anInt, "start": anInt}, shape: sliceShape},
	{Name: "Broadcast", needs: Attrs{"shape": aList}, shape: broadcastShape},
	{Name: "Unfold", needs: Attrs{"size": anInt, "stride": anInt, "dilation": anInt}, allows: Attrs{"axis": anInt}, shape: unfoldShape},
}

// Reshape keeps the elements in row-major order. One size may be -1, and is inferred.
func Reshape(x *Value, shape ...int) *Value {
	if x != nil && x.dtype.valid() && slices.Equal(x.shape, shape) {
		return x
	}
	return apply("Reshape", Attrs{"shape": shape}, x)
}

func reshapeShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	x, shape := in[0], Shape(slices.Clone(attrs.Ints("shape")))
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
	}
	valid := shape.check(1) == nil
	if valid && free >= 0 {
		shape[free] = x.shape.Len() / shape.Len()
	}
	if !valid || shape.Len() != x.shape.Len() {
		return 0, nil, fmt.Errorf("the %d elements of %v do not fill shape %v", x.shape.Len(), x.shape, Shape(attrs.Ints("shape")))
	}
	return x.dtype, shape, nil
}

// Transpose makes axis perm[i] of x axis i of the result. With no perm it reverses the axes.
func Transpose(x *Value, perm ...int) *Value {
	if x != nil && len(perm) == 0 {
		for a := range slices.Backward(x.shape) {
			perm = append(perm, a)
		}
	}
	return apply("Transpose", Attrs{"perm": perm}, x)
}

func transposeShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	x, perm := in[0], attrs.Ints("perm")
	shape := make(Shape, len(x.shape))
	for a, size := range x.shape {
		i := slices.Index(perm, a)
		if i < 0 || len(perm) != len(shape) {
			return 0, nil, fmt.Errorf("perm %v must list each of the %d axes of %v once, counting from 0", perm, len(shape), x.shape)
		}
		shape[i] = size
	}
	return x.dtype, shape, nil
}

// Slice takes count elements of an axis, from start on, step apart. A negative
// axis counts from the end, and a negative step walks backwards.
func Slice(x *Value, axis, start, count, step int) *Value {
	if x == nil {
		return nil
	}
	axis = x.shape.axisOrAsGiven(axis)
	if step >= 0 || count < 1 || count > 1<<31 || start+(count-1)*step < 0 {
		return apply("Slice", Attrs{"axis": axis, "start": start, "count": count, "step": step}, x)
	}
	indices := memory.Must[float64](count)
	for i := range indices {
		indices[i] = float64(start + i*step)
	}
	list, _ := FromValues(I64, indices, count)
	return Gather(x, x.graph.Const("", list), axis)
}

func sliceShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	shape := in[0].Shape()
	axis, start, count, step := attrs.Int("axis"), attrs.Int("start"), attrs.Int("count"), attrs.Int("step")
	if err := shape.hasAxis(axis); err != nil {
		return 0, nil, err
	}
	if start < 0 || start >= shape[axis] || count < 1 || !allWithin([]int{step}, 1) || count-1 > (shape[axis]-1-start)/step {
		return 0, nil, fmt.Errorf("axis %d of %v does not have %d elements from %d on, %d apart", axis, shape, count, start, step)
	}
	shape[axis] = count
	return in[0].dtype, shape, nil
}

// Broadcast repeats x to fill shape, as NumPy's broadcast_to does.
func Broadcast(x *Value, shape ...int) *Value {
	if x != nil && x.dtype.valid() && slices.Equal(x.shape, shape) {
		return x
	}
	return apply("Broadcast", Attrs{"shape": shape}, x)
}

func broadcastShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	want := Shape(attrs.Ints("shape"))
	if got, err := broadcast(in[0].shape, want); err != nil || !slices.Equal(got, want) {
		return 0, nil, fmt.Errorf("shape %v does not broadcast to %v", in[0].shape, want)
	}
	return in[0].dtype, slices.Clone(want), nil
}

// Pad surrounds x with value. As in ONNX, pads has the count before each axis,
// then the count after each.
func Pad(x *Value, value float64, pads ...int) *Value {
	return apply("Pad", Attrs{"pads": pads, "value": value}, x)
}

func padShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	shape, pads := in[0].Shape(), attrs.Ints("pads")
	if len(pads) != 2*len(shape) || !allWithin(pads, 0) {
		return 0, nil, fmt.Errorf("pads %v must be %d counts, none negative: before each axis of %v, then after each", pads, 2*len(shape), shape)
	}
	for a := range shape {
		shape[a] += pads[a] + pads[len(shape)+a]
	}
	return in[0].dtype, shape, nil
}

// Unfold replaces an axis by two: the windows that slide along it, and the
// position in a window. Element [o, k] is x[o*stride + k*dilation].
func Unfold(x *Value, axis, size, stride, dilation int) *Value {
	return apply("Unfold", Attrs{"axis": axis, "size": size, "stride": stride, "dilation": dilation}, x)
}

func unfoldShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	shape := in[0].Shape()
	axis, size, stride, dilation := attrs.Int("axis"), attrs.Int("size"), attrs.Int("stride"), attrs.Int("dilation")
	if err := shape.hasAxis(axis); err != nil {
		return 0, nil, err
	}
	if !allWithin([]int{size, stride, dilation}, 1) {
		return 0, nil, fmt.Errorf("window size %d, stride %d and dilation %d must be positive", size, stride, dilation)
	}
	span := (size-1)*dilation + 1
	if span > shape[axis] {
		return 0, nil, fmt.Errorf("a window that spans %d does not fit in the %d elements of axis %d, padding included", span, shape[axis], axis)
	}
	shape[axis] = (shape[axis]-span)/stride + 1
	return in[0].dtype, slices.Insert(shape, axis+1, size), nil
}

// allWithin reports whether all values are at least least, and small enough to multiply.
func allWithin(values []int, least int) bool {
	return !slices.ContainsFunc(values, func(v int) bool { return v < least || v >= 1<<31 })
}
