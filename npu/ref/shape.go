package ref

import (
	"slices"

	"npulab/npu"
)

// Reshape keeps the elements in row-major order. One size may be -1, and is inferred.
func Reshape(x any, shape ...int) *npu.Tensor {
	const c call = "Reshape"
	return c.reshape(c.array(x), shape)
}

func (c call) reshape(t *npu.Tensor, asked npu.Shape) *npu.Tensor {
	shape := slices.Clone(asked)
	if free := slices.Index(shape, -1); free >= 0 {
		if shape[free] = 1; shape.Len() > 0 {
			shape[free] = t.Len() / shape.Len()
		} else {
			shape[free] = -1
		}
	}
	out, err := npu.FromBytes(t.DType(), t.Bytes(), shape...)
	if shape.Len() != t.Len() || slices.Contains(shape, -1) {
		c.fail("the %d elements of %v do not fill shape %v", t.Len(), t.Shape(), asked)
	}
	return c.checked(out, err)
}

// Transpose makes axes[i] of x axis i of the result. With none it reverses the axes.
func Transpose(x any, axes ...int) *npu.Tensor {
	const c call = "Transpose"
	t := c.array(x)
	rank := len(t.Shape())
	if len(axes) == 0 {
		axes = ascending(rank)
		slices.Reverse(axes)
	}
	if len(axes) != rank {
		c.fail("%v must list each of the %d axes of %v once", axes, rank, t.Shape())
	}
	return c.dense(over(t).transpose(c.axes(axes, rank)))
}

// Squeeze drops the axes, which must have size 1, or all of that size if none is given.
func Squeeze(x any, axes ...int) *npu.Tensor {
	const c call = "Squeeze"
	t := c.array(x)
	var shape npu.Shape
	axes = c.axes(axes, len(t.Shape()))
	for a, size := range t.Shape() {
		switch named := slices.Contains(axes, a); {
		case named && size != 1:
			c.fail("axis %d of %v does not have size 1", a, t.Shape())
		case size != 1 || !named && len(axes) > 0:
			shape = append(shape, size)
		}
	}
	return c.reshape(t, shape)
}

// ExpandDims inserts an axis of size 1.
func ExpandDims(x any, axis int) *npu.Tensor {
	const c call = "ExpandDims"
	return c.expand(c.array(x), axis)
}

func (c call) expand(t *npu.Tensor, axis int) *npu.Tensor {
	shape := t.Shape()
	return c.reshape(t, slices.Insert(shape, c.axis(axis, len(shape)+1), 1))
}

// BroadcastTo repeats x to fill shape.
func BroadcastTo(x any, shape ...int) *npu.Tensor {
	const c call = "BroadcastTo"
	return c.broadcastTo(c.array(x), shape)
}

func (c call) broadcastTo(t *npu.Tensor, shape npu.Shape) *npu.Tensor {
	if !slices.Equal(c.broadcastShapes(t.Shape(), shape), shape) {
		c.fail("shape %v does not broadcast to %v", t.Shape(), shape)
	}
	out := c.zeros(held(t.DType()), shape)
	if out.Len() > 0 {
		newEvaluator(nil).copyInto(over(out), over(t).broadcast(shape))
	}
	return c.cast(out, t.DType())
}

func (c call) broadcastShapes(a, b npu.Shape) npu.Shape {
	long, short := a, b
	if len(a) < len(b) {
		long, short = b, a
	}
	out := slices.Clone(long)
	for i, size := range short {
		switch other := &out[len(long)-len(short)+i]; {
		case *other == 1:
			*other = size
		case size != 1 && size != *other:
			c.fail("shapes %v and %v do not broadcast: %d meets %d, and neither is 1", a, b, min(size, *other), max(size, *other))
		}
	}
	return out
}

// Concatenate joins tensors along an axis that they have.
func Concatenate(axis int, xs ...*npu.Tensor) *npu.Tensor {
	return call("Concatenate").concatenate(axis, xs)
}

func (c call) concatenate(axis int, xs []*npu.Tensor) *npu.Tensor {
	if len(xs) == 0 {
		c.fail("there is nothing to join")
	}
	shape, dtype := c.array(xs[0]).Shape(), xs[0].DType()
	axis = c.axis(axis, len(shape))
	for _, x := range xs[1:] {
		own := c.array(x).Shape()
		if len(own) != len(shape) || !slices.Equal(own[:axis], shape[:axis]) || !slices.Equal(own[axis+1:], shape[axis+1:]) {
			c.fail("shapes %v and %v must be alike but for axis %d", xs[0].Shape(), own, axis)
		}
		shape[axis], dtype = shape[axis]+own[axis], promote(dtype, x.DType())
	}
	out, first, e := c.zeros(held(dtype), shape), 0, newEvaluator(nil)
	for _, x := range xs {
		if size := x.Shape()[axis]; x.Len() > 0 {
			e.copyInto(over(out).slice(axis, first, size, 1), over(c.cast(x, dtype)))
			first += size
		}
	}
	return out
}

// Stack joins tensors of one shape along a new axis.
func Stack(axis int, xs ...*npu.Tensor) *npu.Tensor { return call("Stack").stack(axis, xs) }

func (c call) stack(axis int, xs []*npu.Tensor) *npu.Tensor {
	expanded := make([]*npu.Tensor, len(xs))
	for i, x := range xs {
		if !slices.Equal(c.array(x).Shape(), xs[0].Shape()) {
			c.fail("item %d has shape %v, but item 0 has %v", i, x.Shape(), xs[0].Shape())
		}
		expanded[i] = c.expand(x, axis)
	}
	return c.concatenate(axis, expanded)
}
