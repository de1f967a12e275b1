package onnx

import (
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/reading"
)

func batchNormalization(n *node) *npu.Value {
	n.only("spatial", 1)
	n.only("training_mode", 0)
	n.irrelevant("momentum")
	if len(n.proto.outputs) > 1 { // how opsets before 14 ask for it
		refuse("training mode is not supported; export the model for inference")
	}
	x := n.in(0)
	perChannel := func(i int) *npu.Value { return npu.Cast(alongAxis(n.in(i), x, 1), x.DType()) }
	gain, bias, mean, variance := perChannel(1), perChannel(2), perChannel(3), perChannel(4)
	// With constant statistics, all but one Mul and one Add fold away.
	factor := npu.Div(gain, npu.Sqrt(npu.Add(variance, scalar(variance, n.float("epsilon", 1e-5)))))
	offset := npu.Sub(bias, npu.Mul(mean, factor))
	return npu.Add(npu.Mul(x, factor), offset)
}

func layerNormalization(n *node) *npu.Value {
	n.only("stash_type", 1)
	x, epsilon := n.in(0), n.float("epsilon", 1e-5)
	axis := resolveAxis(n.int("axis", -1), len(x.Shape()))
	if n.wants(1) || n.wants(2) {
		wide, axes := npu.Cast(x, npu.F32), lists.Range(axis, len(x.Shape()))
		mean := npu.ReduceMean(wide, axes...)
		variance := npu.ReduceMean(square(npu.Sub(wide, mean)), axes...)
		n.output(1, mean)
		n.output(2, npu.Reciprocal(npu.Sqrt(npu.Add(variance, scalar(wide, epsilon)))))
	}
	if axis == len(x.Shape())-1 {
		return npu.LayerNorm(x, n.in(1), n.optional(2), epsilon)
	}
	return n.plusOptional(npu.Mul(standardize(x, axis, epsilon), n.in(1)), 2)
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

func rmsNormalization(n *node) *npu.Value {
	n.only("stash_type", 1)
	x, gain, epsilon := n.in(0), n.in(1), n.float("epsilon", 1e-5)
	axis := resolveAxis(n.int("axis", -1), len(x.Shape()))
	if axis == len(x.Shape())-1 && gain.DType() == x.DType() {
		return npu.RMSNorm(x, gain, epsilon)
	}
	return npu.Mul(npu.Cast(npu.Reshape(npu.RMSNorm(mergeFrom(x, axis), nil, epsilon), x.Shape()...), gain.DType()), gain)
}

func groupNormalization(n *node) *npu.Value {
	n.only("stash_type", 1)
	x, groups := n.in(0), n.int("num_groups", 0)
	shape := x.Shape()
	if len(shape) < 2 || groups < 1 || shape[1]%groups != 0 {
		refuse("the channels of %v do not make num_groups=%d equal groups", shape, groups)
	}
	y := standardize(valid(npu.Reshape(x, shape[0], groups, -1)), 2, n.float("epsilon", 1e-5))
	if n.opset >= 21 { // before, a group shares its gain and bias
		y = npu.Reshape(y, shape...)
	}
	return npu.Reshape(npu.Add(npu.Mul(y, alongAxis(n.in(1), y, 1)), alongAxis(n.in(2), y, 1)), shape...)
}

func meanVarianceNormalization(n *node) *npu.Value {
	x := widened(n.in(0))
	axes := resolveAxes(n.intsOr("axes", []int{0, 2, 3}), len(x.Shape()))
	centred := npu.Sub(x, npu.ReduceMean(x, axes...))
	deviation := npu.Sqrt(npu.ReduceMean(square(centred), axes...))
	return npu.Cast(npu.Div(centred, npu.Add(deviation, scalar(x, n.float("epsilon", 1e-9)))), n.in(0).DType())
}

// lpNorm is the p-th root of what total makes of |x| to the power p.
func lpNorm(x *npu.Value, p int, total func(powers *npu.Value) *npu.Value) *npu.Value {
	y := widened(x)
	switch p {
	case 1:
		y = total(npu.Abs(y))
	case 2:
		y = npu.Sqrt(total(square(y)))
	default:
		y = npu.Pow(total(npu.Pow(npu.Abs(y), scalar(y, float64(p)))), scalar(y, 1/float64(p)))
	}
	return npu.Cast(y, x.DType())
}

func lpNormalization(n *node) *npu.Value {
	x := n.in(0)
	axis := resolveAxis(n.int("axis", -1), len(x.Shape()))
	norm := lpNorm(x, n.int("p", 2), func(powers *npu.Value) *npu.Value { return npu.ReduceSum(powers, axis) })
	return npu.Div(x, npu.Where(not(norm), scalar(x, 1), norm))
}

func globalLpPool(n *node) *npu.Value {
	return lpNorm(n.in(0), n.int("p", 2), func(powers *npu.Value) *npu.Value { return npu.ReduceSum(powers, spatialAxes(n.in(0))...) })
}

// lrn divides by a power of the mean square of neighbouring channels.
func lrn(n *node) *npu.Value {
	x, size := widened(n.in(0)), n.int("size", 0)
	if len(x.Shape()) < 2 || size < 1 {
		refuse("it needs an input with channels and a positive size, not %v and %d", x.Shape(), size)
	}
	neighbours := npu.Unfold(reading.PadAxis(square(x), 1, (size-1)/2, size/2), 1, size, 1, 1)
	energy := scaled(npu.Reshape(npu.ReduceMean(neighbours, 2), x.Shape()...), n.float("alpha", 1e-4))
	divisor := npu.Pow(npu.Add(energy, scalar(x, n.float("bias", 1))), scalar(x, n.float("beta", 0.75)))
	return npu.Cast(npu.Div(x, divisor), n.in(0).DType())
}
