package openvino

import (
	"math"
	"slices"

	"npulab/npu"
)

// exporter returns the node's result, or declines with the zero value.
type exporter func(n *node) tensor

// opsets has the layers that are not of the first.
var opsets = map[string]int{
	"Acosh": 4, "Asinh": 4, "Atanh": 4, "BitwiseAnd": 13, "BitwiseXor": 13, "Broadcast": 3, "CumSum": 3, "Gather": 8, "Gelu": 7,
	"MVN": 6, "Round": 5, "Slice": 8, "SoftMax": 8, "SoftPlus": 4, "Swish": 4,
}

var exporters = map[string]exporter{
	"AveragePool": pool,
	"Broadcast": func(n *node) tensor {
		return n.like("Broadcast", attrs{"mode": "numpy"}, n.in[0], n.ints(n.Shape()...))
	},
	"Cast":   cast,
	"Concat": func(n *node) tensor { return n.like("Concat", attrs{"axis": n.axis()}, n.in...) },
	"Conv":   conv,
	"CumSum": func(n *node) tensor { return n.like("CumSum", nil, n.in[0], n.scalar(npu.I64, float64(n.axis()))) },
	"Div":    plain("Divide", attrs{"m_pythondiv": false}),
	"Dot":    dot,
	"Gather": func(n *node) tensor {
		return n.like("Gather", attrs{"batch_dims": 0}, n.in[0], n.in[1], n.ints(n.axis()))
	},
	"Gelu":           plain("Gelu", attrs{"approximation_mode": "ERF"}),
	"GeluTanh":       plain("Gelu", attrs{"approximation_mode": "TANH"}),
	"LayerNorm":      layerNorm,
	"MatMul":         onFloats(plain("MatMul", untransposed)),
	"MaxPool":        onFloats(pool),
	"Neg":            negate,
	"Pad":            pad,
	"Quantize":       quantize,
	"QuantizeLinear": quantize,
	"Reciprocal":     func(n *node) tensor { return n.like("Divide", nil, n.scalar(n.DType(), 1), n.in[0]) },
	"ReduceAbsMax": func(n *node) tensor {
		return n.reduce("ReduceMax", n.add("Abs", nil, n.dtype, n.in[0].shape, n.in[0]))
	},
	"Reshape":   func(n *node) tensor { return n.reshape(n.in[0], n.Shape()...) },
	"Saturate":  saturate,
	"Round":     round,
	"Slice":     slice,
	"Softmax":   func(n *node) tensor { return n.like("SoftMax", attrs{"axis": n.axis()}, n.in...) },
	"Transpose": func(n *node) tensor { return n.like("Transpose", nil, n.in[0], n.ints(n.Attrs().Ints("perm")...)) },
	"Unfold":    unfold,
}

var untransposed = attrs{"transpose_a": false, "transpose_b": false}

func init() {
	for ours, theirs := range map[string]string{
		"Ceil": "Ceiling", "LessOrEqual": "LessEqual", "Max": "Maximum", "Min": "Minimum", "Mul": "Multiply",
		"Pow": "Power", "Relu": "ReLU", "Silu": "Swish", "Softplus": "SoftPlus", "Sub": "Subtract", "Where": "Select",
	} {
		exporters[ours] = plain(theirs, nil)
	}
	for _, name := range []string{
		"Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Equal", "Erf", "Exp", "Floor",
		"Less", "Log", "Sigmoid", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh",
	} {
		exporters[name] = plain(name, nil)
	}
	for _, name := range []string{"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"} {
		exporters[name] = func(n *node) tensor { return n.reduce(name, n.in[0]) }
	}
}

// plain writes one layer on the node's operands. Those that broadcast do so as NumPy does, by default.
func plain(kind string, a attrs) exporter {
	return func(n *node) tensor { return n.like(kind, a, n.in...) }
}

func onFloats(export exporter) exporter {
	return func(n *node) tensor {
		if !n.DType().IsFloat() {
			return tensor{}
		}
		return export(n)
	}
}

func (n *node) axis() int { return n.Attrs().Int("axis") }

// cast makes an integer wrap, where OpenVINO would saturate. It declines a float, whose high bits it cannot reach.
func cast(n *node) tensor {
	switch from, to := n.in[0].dtype, n.dtype; {
	case !isNarrow(to) || to == npu.Bool || from == npu.Bool || from == to:
		return n.in[0]
	case from.IsFloat():
		return tensor{}
	}
	return n.wrapped(n.as(n.in[0], npu.I32), n.dtype)
}

// negate subtracts from zero if the type is unsigned, since OpenVINO multiplies by -1.
func negate(n *node) tensor {
	if n.dtype.Round(-1) > 0 {
		return n.like("Subtract", nil, n.scalar(n.dtype, 0), n.in[0])
	}
	return n.like("Negative", nil, n.in...)
}

func round(n *node) tensor {
	if !n.dtype.IsFloat() {
		return n.in[0]
	}
	return n.like("Round", attrs{"mode": "half_to_even"}, n.in...)
}

func (n *node) reduce(kind string, x tensor) tensor {
	axes := n.Attrs().Ints("axes")
	if len(axes) == 0 {
		return x
	}
	return n.like(kind, attrs{"keep_dims": true}, x, n.ints(axes...))
}

func saturate(n *node) tensor {
	x := n.as(n.in[0], npu.F32)
	least, largest := n.DType().Range()
	finite := n.add("Less", nil, npu.Bool, x.shape, n.add("Abs", nil, npu.F32, x.shape, x), n.scalar(npu.F32, math.Inf(1)))
	return n.add("Select", nil, npu.F32, x.shape, finite, n.add("Clamp", attrs{"min": least, "max": largest}, npu.F32, x.shape, x), x)
}

func quantize(n *node) tensor {
	y := n.add("Divide", nil, npu.F32, n.Shape(), n.as(n.in[0], npu.F32), n.as(n.in[1], npu.F32))
	y = n.add("Round", attrs{"mode": "half_to_even"}, npu.F32, y.shape, y)
	least, largest := -127.0, 127.0
	if len(n.in) == 3 {
		y = n.add("Add", nil, npu.F32, n.Shape(), y, n.as(n.in[2], npu.F32))
		least, largest = n.DType().Range()
	}
	return n.add("Clamp", attrs{"min": int(least), "max": int(largest)}, npu.F32, y.shape, y)
}

func pad(n *node) tensor {
	pads, rank := n.Attrs().Ints("pads"), len(n.Shape())
	if rank == 0 {
		return n.in[0]
	}
	return n.like("Pad", attrs{"pad_mode": "constant"}, n.in[0], n.ints(pads[:rank]...), n.ints(pads[rank:]...), n.scalar(n.DType(), n.Attrs().Float("value")))
}

func slice(n *node) tensor {
	a := n.Attrs()
	start, step := a.Int("start"), a.Int("step")
	return n.like("Slice", nil, n.in[0], n.ints(start), n.ints(start+(a.Int("count")-1)*step+1), n.ints(step), n.ints(n.axis()))
}

// unfold gathers each window's elements.
func unfold(n *node) tensor {
	a := n.Attrs()
	windows, size := n.Shape()[n.axis()], a.Int("size")
	indices := make([]int, windows*size)
	for i := range indices {
		indices[i] = i/size*a.Int("stride") + i%size*a.Int("dilation")
	}
	return n.like("Gather", attrs{"batch_dims": 0}, n.in[0], n.reshape(n.ints(indices...), windows, size), n.ints(n.axis()))
}

// dot multiplies in float32, which holds sums of integers exactly up to 2^24.
func dot(n *node) tensor {
	if p := n.Product(); p != p.Exact() {
		return tensor{} // it has a device's own arithmetic
	}
	a, b := n.as(n.in[0], npu.F32), n.as(n.in[1], npu.F32)
	if len(n.in) == 3 {
		b = n.scaled(b, n.in[2], n.Product().Group)
	}
	return n.add("MatMul", untransposed, npu.F32, n.Shape(), a, b)
}

// scaled multiplies each group of rows by its scales, in the form that OpenVINO knows as compressed weights.
func (w *writer) scaled(b, scales tensor, group int) tensor {
	axis := len(b.shape) - 2
	rows, groups := b.shape[axis], scales.shape[axis]
	if groups == 1 {
		return w.add("Multiply", nil, b.dtype, b.shape, b, scales)
	}
	withRows := func(sizes ...int) []int { return slices.Concat(b.shape[:axis], sizes, b.shape[axis+1:]) }
	y, whole := b, groups*group
	if whole > rows {
		before, after := make([]int, axis+2), make([]int, axis+2)
		after[axis] = whole - rows
		y = w.add("Pad", attrs{"pad_mode": "constant"}, b.dtype, withRows(whole), y, w.ints(before...), w.ints(after...))
	}
	y = w.reshape(y, withRows(groups, group)...)
	y = w.reshape(w.add("Multiply", nil, y.dtype, y.shape, y, w.reshape(scales, withRows(groups, 1)...)), withRows(whole)...)
	if whole > rows {
		y = w.add("Slice", nil, y.dtype, b.shape, y, w.ints(0), w.ints(rows), w.ints(1), w.ints(axis))
	}
	return y
}

func layerNorm(n *node) tensor {
	x := n.in[0]
	y := n.add("MVN", attrs{"eps": n.Attrs().Float("epsilon"), "normalize_variance": true, "eps_mode": "INSIDE_SQRT"}, x.dtype, x.shape, x, n.ints(len(x.shape)-1))
	y = n.like("Multiply", nil, y, n.in[1])
	if len(n.in) == 3 {
		y = n.like("Add", nil, y, n.in[2])
	}
	return y
}

// window returns the attributes that convolutions and pools share, or nil for more axes than OpenVINO has.
func (n *node) window() attrs {
	w, axes := n.Attrs().Window(), len(n.Shape())-2
	if axes > 3 {
		return nil
	}
	pads := orRepeat(w.Pads, 0, 2*axes)
	return attrs{"strides": orRepeat(w.Strides, 1, axes), "pads_begin": pads[:axes], "pads_end": pads[axes:], "auto_pad": "explicit"}
}

func orRepeat(values []int, fallback, count int) []int {
	if len(values) == 0 {
		return slices.Repeat([]int{fallback}, count)
	}
	return values
}

func conv(n *node) tensor {
	a, window, w, kind := n.window(), n.Attrs().Window(), n.in[1], "Convolution"
	if a == nil || !n.DType().IsFloat() || w.dtype != n.DType() {
		return tensor{}
	}
	axes := len(w.shape) - 2
	if a["dilations"] = orRepeat(window.Dilations, 1, axes); window.Groups > 1 {
		kind, w = "GroupConvolution", n.reshape(w, append([]int{window.Groups, w.shape[0] / window.Groups}, w.shape[1:]...)...)
	}
	y := n.like(kind, a, n.in[0], w)
	if len(n.in) == 3 {
		y = n.like("Add", nil, y, n.reshape(n.in[2], append([]int{1, y.shape[1]}, orRepeat(nil, 1, axes)...)...))
	}
	return y
}

func pool(n *node) tensor {
	a, window, kernel := n.window(), n.Attrs().Window(), n.Attrs().Ints("kernel")
	if a == nil || slices.ContainsFunc(window.Dilations, func(d int) bool { return d != 1 }) {
		return tensor{}
	}
	for i, pad := range window.Pads {
		if pad >= kernel[i%len(kernel)] { // a window would hold nothing
			return tensor{}
		}
	}
	if a["kernel"], a["rounding_type"] = kernel, "floor"; n.Op().Name == "MaxPool" {
		return n.like("MaxPool", a, n.in...)
	}
	a["exclude-pad"] = !window.CountPads
	return n.like("AvgPool", a, n.in...)
}
