package ref

import (
	"slices"

	"npulab/npu"
)

func (e *evaluator) view(v *npu.Value, x *npu.Tensor) (*npu.Tensor, error) {
	attrs := v.Attrs()
	switch v.Op().Name {
	case "Reshape":
		return npu.FromBytes(x.DType(), x.Bytes(), v.Shape()...)
	case "Transpose":
		return e.transpose(x, attrs.Ints("perm"))
	case "Unfold":
		a, from := attrs.Int("axis"), strides(x.Shape())
		return e.gather(x, v.Shape(), slices.Replace(from, a, a+1, from[a]*attrs.Int("stride"), from[a]*attrs.Int("dilation")))
	case "Broadcast":
		return e.broadcast(x, v.Shape())
	case "Slice":
		return e.slice(x, v.Shape(), attrs.Int("axis"), attrs.Int("start"), attrs.Int("step"))
	case "Pad":
		return e.pad(x, v.Shape(), attrs.Ints("pads"), attrs.Float("value"))
	}
	return nil, errNoRule(v)
}

func (e *evaluator) transpose(x *npu.Tensor, perm []int) (*npu.Tensor, error) {
	return e.gather(x, permute(x.Shape(), perm), permute(strides(x.Shape()), perm))
}

func (e *evaluator) broadcast(x *npu.Tensor, shape npu.Shape) (*npu.Tensor, error) {
	own, from := x.Shape(), make([]int, len(shape))
	for a, stride := range strides(own) {
		if own[a] > 1 {
			from[len(shape)-len(own)+a] = stride
		}
	}
	return e.gather(x, shape, from)
}

func (e *evaluator) slice(x *npu.Tensor, shape npu.Shape, axis, start, step int) (*npu.Tensor, error) {
	out, err := npu.Zeros(x.DType(), shape...)
	if err != nil {
		return nil, err
	}
	from := strides(x.Shape())
	first := start * from[axis]
	from[axis] *= step
	e.copyElements(out, 0, x, first, walk(shape, strides(shape), from))
	return out, nil
}

func (e *evaluator) concat(v *npu.Value, in []*npu.Tensor) (*npu.Tensor, error) {
	out, err := npu.Zeros(v.DType(), v.Shape()...)
	if err != nil {
		return nil, err
	}
	axis, to, first := v.Attrs().Int("axis"), strides(v.Shape()), 0
	for _, x := range in {
		e.copyElements(out, first, x, 0, walk(x.Shape(), to, strides(x.Shape())))
		first += x.Shape()[axis] * to[axis]
	}
	return out, nil
}

func (e *evaluator) pad(x *npu.Tensor, shape npu.Shape, pads []int, value float64) (*npu.Tensor, error) {
	fill, err := npu.FromValues(x.DType(), []float64{value})
	if err != nil {
		return nil, err
	}
	out, err := e.broadcast(fill, shape)
	if err != nil {
		return nil, err
	}
	to, first := strides(shape), 0
	for a, stride := range to {
		first += pads[a] * stride
	}
	e.copyElements(out, first, x, 0, walk(x.Shape(), to, strides(x.Shape())))
	return out, nil
}

// gather returns the tensor whose element at an index is x's at the dot
// product of that index and from. It shares x's storage if nothing moves.
func (e *evaluator) gather(x *npu.Tensor, shape npu.Shape, from []int) (*npu.Tensor, error) {
	axes := walk(shape, strides(shape), from)
	if shape.Len() == x.Len() && (len(axes) == 0 || len(axes) == 1 && axes[0].from == 1) {
		return npu.FromBytes(x.DType(), x.Bytes(), shape...)
	}
	out, err := npu.Zeros(x.DType(), shape...)
	if err != nil {
		return nil, err
	}
	e.copyElements(out, 0, x, 0, axes)
	return out, nil
}

// strides returns the distance, in elements, between neighbours on each axis.
func strides(shape npu.Shape) []int {
	distances := make([]int, len(shape))
	for a := range shape {
		distances[a] = shape[a+1:].Len()
	}
	return distances
}

func permute(values, perm []int) []int {
	out := make([]int, len(perm))
	for i, a := range perm {
		out[i] = values[a]
	}
	return out
}
