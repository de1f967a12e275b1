package quant

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/precision"
	"npulab/npu/quant/internal/solve"
)

// use is one quantized form of an activation.
type use struct {
	operand
	*input
	// variant tells apart run-time scales that cover other axes or other padding.
	variant string
}

// activation returns the operand of a layer, from its floats x.
func (r *rewriter) activation(l layer, x *npu.Value, in *input) quantized {
	if q, ok := r.held[x]; ok && !in.smoothed && in.rotation == 0 {
		return q
	}
	u, axes, window := use{l.activation, in, ""}, r.scaleAxes(l), npu.Window{}
	positive := neverNegative(u.Value) && in.rotation == 0
	if in.fixed == nil && r.zeroPoints && l.weights.role == ofConv && !positive {
		window = l.node.Attrs().Window() // a zero point that is not yet known cannot be the padding of integers
	}
	if in.fixed == nil {
		u.variant = fmt.Sprint(axes, window.Pads)
	}
	if q, ok := r.activations[u]; ok {
		return q
	}
	var q quantized
	x = r.transform(x, u.role, in, l.name())
	r.g.Within(precision.Quantizer(l.name()), func() *npu.Value {
		switch {
		case r.scheme == W4A16 && x.DType() == npu.BF16: // it has more range, which the model may need
			q.values = x
		case r.scheme == W4A16:
			q.values = precision.Impose(x, npu.F16, precision.ByOption, false)
		case in.fixed != nil:
			q = r.withFixedScale(x, in.fixed, l.name())
		case !r.zeroPoints || r.symmetricRows && l.weights.role != ofConv:
			q = r.withPeakScale(npu.Cast(x, npu.F32), axes)
		case positive:
			q = r.withLowestZero(npu.Cast(x, npu.F32), axes)
		default:
			q = r.withZeroPoint(npu.Cast(x, npu.F32), axes, window)
		}
		return q.values
	})
	r.activations[u] = q
	return q
}

// scaleAxes returns the axes of an activation that one run-time scale covers. They include all that its layer sums over.
func (r *rewriter) scaleAxes(l layer) []int {
	switch rank := len(l.activation.Shape()); {
	case r.equalize && l.isDepthwise():
		return lists.Range(2, rank)
	case r.equalize && l.isPointwise():
		return []int{1}
	case l.activation.role == ofConv:
		return lists.Range(1, rank)
	case l.activation.role == rightOfMatMul && rank > 1:
		return []int{rank - 2}
	default:
		return []int{rank - 1}
	}
}

func (l layer) isDepthwise() bool { return l.stack() > 1 && l.weights.Shape()[1] == 1 }

// isPointwise reports whether a Conv makes each pixel from the same pixel alone.
func (l layer) isPointwise() bool {
	if l.weights.role != ofConv || l.weights.Shape()[2:].Len() > 1 {
		return false
	}
	window := l.node.Attrs().Window()
	return slices.Max(append(window.Pads, 0)) == 0 && slices.Max(append(window.Strides, 1)) == 1
}

func (r *rewriter) number(v float64) *npu.Value { return r.g.Scalar(npu.F32, v) }

// withPeakScale gives x symmetric scales at run time.
func (r *rewriter) withPeakScale(x *npu.Value, axes []int) quantized {
	_, top := integerActivations[r.scheme].Range()
	q := quantized{scales: r.divisor(npu.Div(npu.ReduceAbsMax(x, axes...), r.number(top)))}
	q.values = r.round(x, q, nil)
	return q
}

// withLowestZero gives scales at run time to an x that is never negative, so that its zero point is known.
func (r *rewriter) withLowestZero(x *npu.Value, axes []int) quantized {
	bottom, top := integerActivations[r.scheme].Range()
	q := quantized{scales: npu.Div(npu.ReduceAbsMax(x, axes...), r.number(top-bottom)), zero: r.number(bottom)}
	q.values = r.round(x, quantized{scales: r.divisor(q.scales), zero: q.zero}, nil)
	return q
}

// divisor returns scales that are safe to divide by. With a zero point, the product must take the raw scales instead:
// they are 0 for an input of zeros, which wipes out the rounding error of the zero point's term.
func (r *rewriter) divisor(scales *npu.Value) *npu.Value {
	return npu.Max(scales, r.number(solve.SmallestScale))
}

// neverNegative reports whether the operators that make v show that.
func neverNegative(v *npu.Value) bool {
	switch name, in := v.Op().Name, v.Inputs(); {
	case name == "Relu" || name == "Softmax" || name == "Sigmoid":
		return true
	case v.Data() != nil:
		return v.Data().Len() == 1 && v.Data().Float64s()[0] >= 0
	case name == "Max":
		return slices.ContainsFunc(in, func(x *npu.Value) bool { return isFixed(x) && neverNegative(x) })
	case name == "Min":
		return isFixed(in[1]) && neverNegative(in[1]) && neverNegative(in[0])
	case keepsSteps(v) || name == "AveragePool" || name == "ReduceMean":
		return neverNegative(in[0])
	}
	return false
}

// withZeroPoint gives x scales and zero points at run time, and the window's padding. The real 0 is always a step.
func (r *rewriter) withZeroPoint(x *npu.Value, axes []int, window npu.Window) quantized {
	bottom, top := integerActivations[r.scheme].Range()
	share := r.number(1 / (top - bottom))
	low, high := npu.Min(npu.ReduceMin(x, axes...), r.number(0)), npu.Max(npu.ReduceMax(x, axes...), r.number(0))
	q := quantized{scales: npu.Sub(npu.Mul(high, share), npu.Mul(low, share))}
	divisor := r.divisor(q.scales)
	q.zero = npu.Sub(r.number(bottom), r.g.Apply("Round", nil, npu.Div(low, divisor)))
	q.values = r.round(padded(x, 0, window), quantized{scales: divisor, zero: q.zero}, nil)
	return q
}

// withFixedScale rounds x to a format.
func (r *rewriter) withFixedScale(x *npu.Value, f *format, name string) quantized {
	q := quantized{scales: r.number(float64(f.scales[0]))}
	if len(f.scales) > 1 {
		t, _ := npu.FromFloat32s(f.scales, append([]int{1, len(f.scales)}, slices.Repeat([]int{1}, len(x.Shape())-2)...)...) // the shape is right
		q.scales = r.g.Const(name+"/input_scales", t)
	}
	if f.zero != 0 {
		q.zero = r.number(float64(f.zero))
	}
	attrs := npu.Attrs{}
	if f.peakSteps > 0 {
		attrs[precision.CalibratedPeak] = f.peakSteps
	}
	if f.floorSteps != f.peakSteps {
		attrs[precision.CalibratedFloor] = f.floorSteps
	}
	q.values = r.round(npu.Cast(x, npu.F32), q, attrs)
	return q
}

// round returns the integers of x, for the scales and the zero point of q.
func (r *rewriter) round(x *npu.Value, q quantized, attrs npu.Attrs) *npu.Value {
	to := integerActivations[r.scheme]
	if q.zero == nil && to == npu.I8 && !r.integers && attrs[precision.CalibratedFloor] == nil {
		return r.g.Apply("Quantize", attrs, x, q.scales)
	}
	all := npu.Attrs{"to": to}
	maps.Copy(all, attrs)
	return r.g.Apply("QuantizeLinear", all, x, q.scales, r.zeroOf(q))
}

func (r *rewriter) zeroOf(q quantized) *npu.Value {
	if q.zero == nil {
		return r.number(0)
	}
	return q.zero
}

func isFixed(v *npu.Value) bool {
	return v.Op().Kind == npu.KindConst || v.Op().Name == "Reshape" && isFixed(v.Inputs()[0])
}
