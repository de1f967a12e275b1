package onnx

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

type reducer func(x *npu.Value, axes ...int) *npu.Value

// reduction is after(reduce(before(x))); either function may be nil. The axes
// are an attribute before the opset axesAsInput. Reducing nothing gives emptyResult.
func reduction(axesAsInput int, before func(*npu.Value) *npu.Value, reduce reducer, emptyResult float64, after func(*npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value {
		dtype, shape := n.describe(0)
		axes := resolveAxes(n.movedInts("axes", axesAsInput, 1), len(shape))
		if !n.flag("noop_with_empty_axes") && len(axes) == 0 {
			axes = lists.Indices(shape)
		}
		empty := isEmpty(shape)
		for _, a := range axes {
			shape[a] = 1
		}
		if n.int("keepdims", 1) == 0 {
			shape = without(shape, axes)
		}
		var x *npu.Value
		switch {
		case isEmpty(shape):
			return n.defineEmpty(0, dtype, shape)
		case empty:
			x = npu.Broadcast(n.graph.Scalar(dtype, nearestOf(dtype, emptyResult)), shape...)
		case before != nil:
			x = before(widened(n.in(0)))
		default:
			x = n.in(0)
		}
		if len(axes) > 0 && !empty {
			x = reduce(x, axes...)
		}
		if after != nil {
			x = after(floats(valid(x)))
		}
		return npu.Cast(npu.Reshape(x, shape...), dtype)
	}
}

// nearestOf takes an infinity to the end of an integer type's range.
func nearestOf(dtype npu.DType, v float64) float64 {
	switch {
	case dtype.IsFloat() || !math.IsInf(v, 0):
		return v
	case dtype.Round(-1) > 0: // unsigned, or Bool
		return max(0, min(v, dtype.Round(-1)))
	}
	limit := math.Ldexp(1, dtype.Bits()-1)
	return max(-limit, min(v, limit-1))
}

// widened gives narrow floats room for squares and long sums.
func widened(x *npu.Value) *npu.Value { return npu.Cast(x, x.DType().Accumulator()) }

func reduceProduct(x *npu.Value, axes ...int) *npu.Value {
	return apply("ReduceProd", npu.Attrs{"axes": slices.Sorted(slices.Values(axes))}, x)
}

// reduceMean truncates the mean of integers.
func reduceMean(x *npu.Value, axes ...int) *npu.Value {
	if x.DType().IsFloat() {
		return npu.ReduceMean(x, axes...)
	}
	if x.DType() != npu.U64 {
		x = npu.Cast(x, npu.I64)
	}
	total := valid(npu.ReduceSum(x, axes...))
	return npu.Div(total, scalar(total, float64(x.Shape().Len()/total.Shape().Len())))
}

// logSumExp takes the largest element out first, unless that is infinite.
func logSumExp(x *npu.Value, axes ...int) *npu.Value {
	x = widened(floats(x))
	largest := npu.ReduceMax(x, axes...)
	shift := npu.Where(npu.Less(npu.Abs(largest), scalar(x, math.Inf(1))), largest, scalar(x, 0))
	return npu.Add(npu.Log(npu.ReduceSum(npu.Exp(npu.Sub(x, shift)), axes...)), shift)
}

// logarithm knows the last step of a log-softmax that is written out, log(sum(exp(x - max(x)))).
func logarithm(n *node) *npu.Value {
	operand := func(v *npu.Value, op string, i int) *npu.Value {
		if v == nil || v.Op().Name != op {
			return nil
		}
		return v.Inputs()[i]
	}
	total := n.values[n.inputName(0)]
	shifted := operand(operand(total, "ReduceSum", 0), "Exp", 0)
	if x := operand(operand(shifted, "Sub", 1), "ReduceMax", 0); x == nil || x != shifted.Inputs()[0] ||
		!slices.Equal(total.Attrs().Ints("axes"), shifted.Inputs()[1].Attrs().Ints("axes")) {
		return sameName(n)
	}
	return npu.Cast(logOfShiftedSum(widened(shifted), total.Attrs().Ints("axes")...), total.DType())
}

// logOfShiftedSum is log(sum(exp(x))) for x up to 0. It sums the terms below 1
// by themselves, since adding them to the 1 of the largest would round them away.
func logOfShiftedSum(x *npu.Value, axes ...int) *npu.Value {
	terms := npu.Exp(x)
	whole := npu.Floor(terms)
	ties := npu.Sub(npu.ReduceSum(whole, axes...), scalar(x, 1))
	return apply("Log1p", nil, npu.Add(npu.ReduceSum(npu.Sub(terms, whole), axes...), ties))
}

// spatialAxes returns the axes after batch and channels.
func spatialAxes(x *npu.Value) []int {
	if len(x.Shape()) < 3 {
		refuse("its input must be [batch, channels, spatial...], not %v", x.Shape())
	}
	return lists.Range(2, len(x.Shape()))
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
	wide := widened(x)
	shifted := npu.Sub(wide, npu.ReduceMax(wide, axis))
	return npu.Cast(npu.Sub(shifted, logOfShiftedSum(shifted, axis)), x.DType())
}
