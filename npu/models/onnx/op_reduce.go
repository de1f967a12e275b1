package onnx

import "npulab/npu"

type reducer func(x *npu.Value, axes ...int) *npu.Value

// reduction is after(reduce(before(x))); either function may be nil. The axes
// are an attribute before the opset axesAsInput.
func reduction(axesAsInput int, before func(*npu.Value) *npu.Value, reduce reducer, after func(*npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value {
		x := n.in(0)
		dtype, rank := x.DType(), len(x.Shape())
		axes := resolveAxes(n.movedInts("axes", axesAsInput, 1), rank)
		if !n.flag("noop_with_empty_axes") && len(axes) == 0 {
			axes = axesFrom(0, rank)
		}
		if before != nil {
			x = before(npu.Cast(x, dtype.Accumulator())) // a square may be too large for a narrow float
		}
		if len(axes) > 0 {
			x = reduce(x, axes...)
		}
		if after != nil {
			x = after(x)
		}
		if n.int("keepdims", 1) == 0 {
			x = dropAxes(x, axes)
		}
		return npu.Cast(x, dtype)
	}
}

// spatialAxes returns the axes after batch and channels.
func spatialAxes(x *npu.Value) []int {
	if len(x.Shape()) < 3 {
		refuse("its input must be [batch, channels, spatial...], not %v", x.Shape())
	}
	return axesFrom(2, len(x.Shape()))
}

func globalPool(reduce reducer) importer {
	return func(n *node) *npu.Value { return reduce(n.in(0), spatialAxes(n.in(0))...) }
}

// softmaxLike works on one axis since opset 13. Before, it takes all axes from that one on as one.
func softmaxLike(op func(x *npu.Value, axis int) *npu.Value) importer {
	return func(n *node) *npu.Value {
		x := n.in(0)
		rank := len(x.Shape())
		if n.opset >= 13 {
			return op(x, resolveAxis(n.int("axis", -1), rank))
		}
		axis := resolveAxis(n.int("axis", 1), rank)
		return npu.Reshape(op(mergeFrom(x, axis), axis), x.Shape()...)
	}
}

// mergeFrom makes one axis of all those from the given one on.
func mergeFrom(x *npu.Value, axis int) *npu.Value {
	shape := x.Shape()
	return npu.Reshape(x, append(shape[:axis:axis], shape[axis:].Len())...)
}

func logSoftmax(x *npu.Value, axis int) *npu.Value {
	shifted := npu.Sub(x, npu.ReduceMax(x, axis))
	return npu.Sub(shifted, npu.Log(npu.ReduceSum(npu.Exp(shifted), axis)))
}

func batchNormalization(n *node) *npu.Value {
	n.only("spatial", 1)
	n.only("training_mode", 0)
	n.irrelevant("momentum")
	if len(n.proto.outputs) > 1 { // how opsets before 14 ask for it
		refuse("training mode is not supported; export the model for inference")
	}
	x := n.in(0)
	perChannel := func(i int) *npu.Value { return npu.Cast(alongAxis(n.in(i), x, 1), x.DType().Accumulator()) }
	gain, bias, mean, variance := perChannel(1), perChannel(2), perChannel(3), perChannel(4)
	// With constant statistics, all but one Mul and one Add fold away.
	factor := npu.Div(gain, npu.Sqrt(npu.Add(variance, scalar(variance, n.float("epsilon", 1e-5)))))
	offset := npu.Sub(bias, npu.Mul(mean, factor))
	return npu.Add(npu.Mul(x, npu.Cast(factor, x.DType())), npu.Cast(offset, x.DType()))
}

func layerNormalization(n *node) *npu.Value {
	n.only("stash_type", 1)
	x, epsilon := n.in(0), n.float("epsilon", 1e-5)
	axis := resolveAxis(n.int("axis", -1), len(x.Shape()))
	if axis == len(x.Shape())-1 {
		return npu.LayerNorm(x, n.in(1), n.optional(2), epsilon)
	}
	y := npu.Mul(standardize(x, axis, epsilon), n.in(1))
	if n.has(2) {
		y = npu.Add(y, n.in(2))
	}
	return y
}

func instanceNormalization(n *node) *npu.Value {
	x := n.in(0)
	y := standardize(x, spatialAxes(x)[0], n.float("epsilon", 1e-5))
	return npu.Add(npu.Mul(y, alongAxis(n.in(1), x, 1)), alongAxis(n.in(2), x, 1))
}

// standardize gives zero mean and unit variance over the axes from the given one on.
func standardize(x *npu.Value, axis int, epsilon float64) *npu.Value {
	return npu.Reshape(npu.LayerNorm(mergeFrom(x, axis), scalar(x, 1), nil, epsilon), x.Shape()...)
}
