package onnxsave

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

func matMul(n *node) tensor {
	if !n.DType().IsFloat() {
		return tensor{}
	}
	return n.apply("MatMul", nil, n.all(portable)...)
}

func dot(n *node) tensor {
	summed := len(n.Shape()) - 2
	switch floats := n.Inputs()[0].DType().IsFloat(); {
	case n.Product().Bits != 0 || n.Inputs()[1].DType().IsFloat() && len(n.operands) == 3:
		return tensor{}
	case n.Inputs()[1].DType().IsFloat():
		return n.apply("MatMul", nil, n.all(precise)...)
	case n.DType() == npu.I64: // MatMulInteger takes only bytes. The cast to the operand's own type tells a reader its width.
		return n.apply("MatMul", nil, n.cast(n.as(n.operands[0], n.Inputs()[0].DType()), npu.I64), n.as(n.operands[1], npu.I64))
	case floats && len(n.operands) == 3:
		return n.apply("MatMul", nil, n.in(0, precise), n.dequantizeBlocks(n.operands[1], n.operands[2], summed, n.Product().Group))
	case floats:
		return n.apply("MatMul", nil, n.in(0, precise), n.unscaled(n.operands[1]))
	}
	if len(n.operands) == 3 && (n.shapeOf(2)[summed] > 1 || n.Inputs()[0].DType() == npu.I16) {
		return n.apply("MatMul", nil, n.unscaled(n.operands[0]), n.dequantizeBlocks(n.operands[1], n.operands[2], summed, n.Product().Group))
	}
	y := n.emit("MatMulInteger", npu.I32, nil, n.operands[0], n.in(1, portable))
	if len(n.operands) == 3 {
		return n.apply("Mul", nil, n.as(y, npu.F32), n.operands[2])
	}
	return y
}

// unscaled is a cast that tells readers that a product may be done in integers.
func (n *node) unscaled(x tensor) tensor {
	return n.emit("DequantizeLinear", npu.F32, nil, x, n.scalar(npu.F32, 1))
}

func (n *node) dequantizeBlocks(w, scales tensor, axis, group int) tensor {
	if group == 0 { // of a convolution, with a scale for each output
		return n.emit("DequantizeLinear", npu.F32, attrs{"axis": 0}, w, n.reshape(scales, -1))
	}
	return n.emit("DequantizeLinear", npu.F32, attrs{"axis": axis, "block_size": group}, w, scales)
}

func (n *node) window() attrs {
	window, a := n.Attrs().Window(), attrs{}
	for name, values := range map[string][]int{"strides": window.Strides, "dilations": window.Dilations, "pads": window.Pads} {
		if len(values) > 0 {
			a[name] = values
		}
	}
	return a
}

func (n *node) convWindow() attrs {
	a := n.window()
	a["group"] = max(1, n.Attrs().Window().Groups)
	return a
}

// byChannel shapes a value for each channel to broadcast against the node's result.
func (n *node) byChannel(x tensor) tensor { return n.leading(x, len(n.Shape())-1) }

func (n *node) leading(x tensor, rank int) tensor {
	return n.reshape(x, append([]int{-1}, slices.Repeat([]int{1}, rank-1)...)...)
}

func conv(n *node) tensor {
	if n.DType().IsFloat() {
		return n.apply("Conv", n.convWindow(), n.all(portable)...)
	}
	if n.DType() == npu.I64 {
		return tensor{}
	}
	y := n.emit("ConvInteger", npu.I32, n.convWindow(), n.operands[0], n.in(1, portable))
	if len(n.operands) == 3 {
		return n.apply("Add", nil, y, n.byChannel(n.operands[2]))
	}
	return y
}

func qConv(n *node) tensor {
	if n.Inputs()[0].DType().IsFloat() {
		return tensor{}
	}
	scale := n.shapeOf(1)
	if len(scale) > 1 && scale[1] > 1 && scale[1] != n.Shape()[1] { // one for each group of several outputs
		return tensor{}
	}
	x, w, wScale, shape := n.operands[0], n.in(2, portable), n.operands[3], n.shapeOf(2)
	perm := append([]int{0, len(shape) - 1}, lists.Range(1, len(shape)-1)...)
	channelsFirst := func(w tensor) tensor { return n.apply("Transpose", attrs{"perm": perm}, w) }
	var y tensor
	if n.shapeOf(3)[1] == 1 && x.dtype == npu.I8 {
		y = n.emit("ConvInteger", npu.I32, n.convWindow(), x, channelsFirst(w))
		y = n.apply("Mul", nil, n.as(y, npu.F32), n.byChannel(wScale))
	} else {
		w = n.reshape(n.dequantizeBlocks(n.reshape(w, shape[0], -1), wScale, 1, n.Attrs().Int("group")), shape...)
		y = n.apply("Conv", n.convWindow(), n.unscaled(x), channelsFirst(w))
	}
	xScale := n.operands[1]
	if len(scale) != len(shape) {
		xScale = n.leading(xScale, len(shape))
	}
	y = n.apply("Mul", nil, y, xScale)
	if len(n.operands) == 5 {
		return n.apply("Add", nil, y, n.byChannel(n.operands[4]))
	}
	return y
}

func pool(n *node) tensor {
	window, kernel, a := n.Attrs().Window(), n.Attrs().Ints("kernel"), n.window()
	for i, pad := range window.Pads {
		if pad >= kernel[i%len(kernel)] { // onnxruntime refuses those
			return tensor{}
		}
	}
	if a["kernel_shape"] = kernel; window.CountPads && n.Op().Name == "AveragePool" {
		a["count_include_pad"] = 1
	}
	if n.DType() == npu.I16 { // ONNX pools no integers but bytes.
		return n.apply(n.Op().Name, a, n.as(n.operands[0], npu.F32))
	}
	return n.apply(n.Op().Name, a, n.in(0, portable))
}

func layerNorm(n *node) tensor {
	shape := n.shapeOf(0)
	for _, v := range n.Inputs()[1:] {
		if !slices.Equal(v.Shape(), shape[len(shape)-1:]) {
			return tensor{}
		}
	}
	return n.apply("LayerNormalization", attrs{"epsilon": n.Attrs().Float("epsilon")}, n.all(portable)...)
}
