package npu

import (
	"fmt"
	"math"
	"slices"
)

func init() {
	register(KindElementwise, &Op{Name: "Where", Class: Simple, Ternary: where, selects: true, fast: choose[float32], shape: whereShape})
	register(KindConcat, &Op{Name: "Concat", allows: Attrs{"axis": anInt}, inputs: math.MaxInt, optional: math.MaxInt - 1, shape: concatShape})
	register(KindTensor, &Op{Name: "Gather", allows: Attrs{"axis": anInt}, Class: Simple, Sparse: true, inputs: 2, shape: gatherShape, Tensors: gather})
}

// Where takes x where the Bool condition holds, and y elsewhere.
func Where(condition, x, y *Value) *Value { return apply("Where", nil, condition, x, y) }

func where(condition, x, y float64) float64 {
	if condition != 0 {
		return x
	}
	return y
}

func whereShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	if in[0].dtype != Bool {
		return 0, nil, fmt.Errorf("the condition must be bool, not %v; use Cast first", in[0].dtype)
	}
	dtype, shape, err := new(Op).elementwiseShape(in[1:], attrs)
	if err == nil {
		shape, err = broadcast(in[0].shape, shape)
	}
	return dtype, shape, err
}

// Concat joins values along an axis, which counts from the end if it is negative.
func Concat(axis int, values ...*Value) *Value {
	if len(values) > 0 && values[0] != nil {
		axis = values[0].shape.axisOrAsGiven(axis)
	}
	return apply("Concat", Attrs{"axis": axis}, values...)
}

func concatShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	axis, shape := attrs.Int("axis"), in[0].Shape()
	if err := shape.hasAxis(axis); err != nil {
		return 0, nil, err
	}
	for _, v := range in[1:] {
		if v.dtype != in[0].dtype || len(v.shape) != len(shape) || !slices.Equal(v.shape[:axis], shape[:axis]) || !slices.Equal(v.shape[axis+1:], shape[axis+1:]) {
			return 0, nil, fmt.Errorf("%v%v and %v%v must be alike but for axis %d", in[0].dtype, in[0].shape, v.dtype, v.shape, axis)
		}
		shape[axis] += v.shape[axis]
	}
	return in[0].dtype, shape, nil
}

// Gather is NumPy's take: the axis of x gives way to the axes of the integer
// indices. Negative indices count from the end; one out of range fails the run.
func Gather(x, indices *Value, axis int) *Value {
	if x != nil {
		axis = x.shape.axisOrAsGiven(axis)
	}
	return apply("Gather", Attrs{"axis": axis}, x, indices)
}

func gatherShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	x, indices, axis := in[0], in[1], attrs.Int("axis")
	if indices.dtype.IsFloat() || indices.dtype == Bool {
		return 0, nil, fmt.Errorf("the indices must be integers, not %v", indices.dtype)
	}
	if err := x.shape.hasAxis(axis); err != nil {
		return 0, nil, err
	}
	return x.dtype, slices.Concat(x.shape[:axis], indices.shape, x.shape[axis+1:]), nil
}

func gather(out *Tensor, in []*Tensor, attrs Attrs) error {
	x, indices, axis := in[0], in[1].Float64s(), attrs.Int("axis")
	size, inner := x.shape[axis], x.shape[axis+1:].Len()
	for outer := range x.shape[:axis].Len() {
		for i, value := range indices {
			index, err := resolveIndex(value, size)
			if err != nil {
				return err
			}
			copyElements(out, (outer*len(indices)+i)*inner, x, (outer*size+index)*inner, inner)
		}
	}
	return nil
}

// resolveIndex counts an index from the front of an axis of the given size.
func resolveIndex(index float64, size int) (int, error) {
	if index < float64(-size) || index >= float64(size) {
		return 0, fmt.Errorf("index %.0f is out of range for an axis of %d", index, size)
	}
	return (int(index) + size) % size, nil
}

// copyElements moves the bits of n consecutive elements between tensors of one type.
func copyElements(dst *Tensor, to int, src *Tensor, from, n int) {
	bits := src.dtype.Bits()
	if width := bits / 8; width > 0 {
		copy(dst.data[to*width:], src.data[from*width:(from+n)*width])
		return
	}
	for i := range n {
		storeBits(dst.data, to+i, bits, loadBits(src.data, from+i, bits))
	}
}
