package onnx

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// This file keeps products of quantized operands in integers. Zero points leave the sum:
//
//	Σ (x - zx)(w - zw)  =  Σ x·w  -  zw Σ x  -  zx Σ (w - zw)

// matMul is [npu.MatMul], in integers if both operands were dequantized and their scales can leave the sum.
func (b *builder) matMul(left, right *npu.Value) *npu.Value {
	y := valid(npu.MatMul(left, right))
	x, ok := b.integersBehind(left)
	w, also := b.integersBehind(right)
	if !ok || !also {
		return y
	}
	x, w, _ = asMatrices(x, w)
	last := x.rank() - 1
	switch {
	case x.block != 0 || !x.uniformAlong(last):
		return y
	case w.block != 0 && w.blockAxis == last-1:
		return npu.Reshape(npu.Cast(blockedProduct(x, w), y.DType()), y.Shape()...)
	case w.block != 0 || !w.uniformAlong(last-1):
		return y
	}
	return npu.Reshape(npu.Cast(rescaled(integerProduct(x, w), npu.Mul(x.scale, w.scale)), y.DType()), y.Shape()...)
}

func rescaled(sums, scale *npu.Value) *npu.Value { return npu.Mul(npu.Cast(sums, npu.F32), scale) }

// asMatrices gives a product's operands one rank, of two or more. It also returns the product's own shape.
func asMatrices(x, w quantized) (_, _ quantized, product npu.Shape) {
	x.values = asActivations(x.values)
	product = valid(npu.MatMul(x.values, w.values)).Shape()
	if w.rank() == 1 {
		w = w.withAxis(1)
	}
	for x.rank() < w.rank() {
		x = x.withAxis(0)
	}
	for w.rank() < x.rank() {
		w = w.withAxis(0)
	}
	return x, w, product
}

func asActivations(x *npu.Value) *npu.Value {
	if x.DType() == npu.I4 {
		return npu.Cast(x, npu.I8)
	}
	return x
}

// centred returns values - zero, as I32.
func (q quantized) centred() *npu.Value {
	if q.zero == nil {
		return npu.Cast(q.values, npu.I32)
	}
	return npu.Sub(npu.Cast(q.values, npu.I32), q.zero)
}

// integerProduct gives the exact I32 sums of two matrices less their zero points.
func integerProduct(x, w quantized) *npu.Value {
	if !x.uniformAlong(x.rank()-1) || !w.uniformAlong(w.rank()-2) {
		refuse("its scales and zero points may not vary along the axis that is summed")
	}
	y := npu.MatMul(x.values, w.values)
	if w.zero != nil {
		y = npu.Sub(y, npu.Mul(npu.ReduceSum(npu.Cast(x.values, npu.I32), -1), w.zero))
	}
	if x.zero != nil {
		y = npu.Sub(y, npu.Mul(npu.ReduceSum(w.centred(), -2), x.zero))
	}
	return y
}

// blockedProduct gives the F32 product with weights that have a scale for each block of a column.
func blockedProduct(x, w quantized) *npu.Value {
	shape, last := w.values.Shape(), w.rank()-1
	k := shape[last-1]
	w.block = min(w.block, k)
	shape[last-1] = (k-1)/w.block + 1
	scales := npu.Broadcast(w.scale, shape...)
	y := npu.Dot(x.values, w.values, scales, w.block)
	if w.zero != nil {
		pads := make([]int, 2*x.rank())
		pads[len(pads)-1] = shape[last-1]*w.block - k
		blocks := npu.Reshape(npu.Pad(npu.Cast(x.values, npu.F32), 0, pads...), append(x.values.Shape()[:last], -1, w.block)...)
		sums := npu.Reshape(npu.ReduceSum(blocks, -1), valid(blocks).Shape()[:last+1]...)
		y = npu.Sub(y, npu.MatMul(sums, rescaled(w.zero, scales)))
	}
	if x.zero != nil {
		y = npu.Sub(y, rescaled(x.zero, npu.ReduceSum(w.reals(), -2)))
	}
	return npu.Mul(y, x.scale)
}

// convolve is [npu.Conv], in integers where [builder.matMul] would be.
func (b *builder) convolve(input, weights, bias *npu.Value, window npu.Window) *npu.Value {
	y := valid(npu.Conv(input, weights, bias, window))
	x, ok := b.integersBehind(input)
	w, also := b.integersBehind(weights)
	if rows, blocked := b.blockedFilters(weights); ok && blocked && x.zero == nil && convolvable(x, quantized{values: weights}) {
		if bias != nil {
			bias = npu.Cast(bias, npu.F32)
		}
		return npu.Cast(npu.QConv(asActivations(x.values), x.scale, rows.values, rows.scale, bias, window, rows.block), y.DType())
	}
	if !ok || !also || !convolvable(x, w) {
		return y
	}
	sums := rescaled(integerConv(x, w, window), npu.Mul(x.scale, byOutput(w.scale)))
	if bias != nil {
		sums = npu.Add(sums, alongAxis(npu.Cast(bias, npu.F32), sums, 1))
	}
	return npu.Cast(sums, y.DType())
}

// blockedFilters recognises the weights of an exported [npu.QConv]: dequantized
// in blocks as a row for each filter, then given their axes, channels last, and transposed.
func (b *builder) blockedFilters(weights *npu.Value) (quantized, bool) {
	last := len(weights.Shape()) - 1
	if weights.Op().Name != "Transpose" || !slices.Equal(weights.Attrs().Ints("perm"), append([]int{0, last}, lists.Range(1, last)...)) {
		return quantized{}, false
	}
	filters := weights.Inputs()[0]
	if filters.Op().Name != "Reshape" {
		return quantized{}, false
	}
	q, ok := b.integersBehind(filters.Inputs()[0])
	outputs := weights.Shape()[0]
	if !ok || q.block == 0 || q.blockAxis != 1 || q.zero != nil || q.rank() != 2 || q.values.Shape()[0] != outputs {
		return quantized{}, false
	}
	q.scale = npu.Broadcast(q.scale, outputs, (q.values.Shape()[1]-1)/q.block+1)
	q.values = npu.Reshape(q.values, filters.Shape()...)
	return q, true
}

func convolvable(x, w quantized) bool {
	return x.block == 0 && w.block == 0 && x.uniformAlong(lists.Range(0, x.rank())...) && w.uniformAlong(lists.Range(1, w.rank())...)
}

// byOutput moves a value for each filter to the axis of the result's channels.
func byOutput(p *npu.Value) *npu.Value {
	return npu.Reshape(p, append([]int{1, -1}, ones(len(valid(p).Shape())-2)...)...)
}

// integerConv gives the exact I32 sums of a convolution. Padding stands for the real 0, which is x's zero point.
func integerConv(x, w quantized, window npu.Window) *npu.Value {
	if !convolvable(x, w) {
		refuse("it takes one scale and zero point for its input, and at most one for each filter")
	}
	g, input := x.values.Graph(), asActivations(x.values)
	filter := func(input *npu.Value) *npu.Value {
		y := valid(npu.Conv(input, w.values, nil, window))
		if w.zero == nil {
			return y
		}
		// A filter of ones sums each patch, and all of a group's outputs share that sum.
		batch := y.Shape()[0]
		sums := npu.Conv(input, npu.Broadcast(g.Scalar(w.values.DType(), 1), append([]int{window.Groups}, w.values.Shape()[1:]...)...), nil, window)
		sums = npu.Broadcast(npu.Reshape(sums, batch, window.Groups, 1, -1), batch, window.Groups, y.Shape()[1]/window.Groups, y.Shape()[2:].Len())
		return npu.Sub(y, npu.Mul(npu.Reshape(sums, y.Shape()...), byOutput(w.zero)))
	}
	if x.zero == nil {
		return filter(input)
	}
	if slices.Max(window.Pads) > 0 {
		zero, known := scalarBehind(x.zero)
		if !known {
			// The padding stays 0, so windows at the border need less of a correction.
			everywhere := npu.Broadcast(g.Scalar(npu.I8, 1), append([]int{1}, input.Shape()[1:]...)...)
			return npu.Sub(filter(input), npu.Mul(filter(everywhere), x.zero))
		}
		half := len(window.Pads) / 2
		input = npu.Pad(input, zero, slices.Concat([]int{0, 0}, window.Pads[:half], []int{0, 0}, window.Pads[half:])...)
		window.Pads = nil
	}
	return npu.Sub(filter(input), npu.Mul(byOutput(npu.ReduceSum(w.centred(), lists.Range(1, w.rank())...)), x.zero))
}

// scalarBehind returns the value of a one-element constant, however it was reshaped.
func scalarBehind(v *npu.Value) (value float64, known bool) {
	for v.Op().Kind == npu.KindView {
		v = v.Inputs()[0]
	}
	if v.Data() == nil {
		return 0, false
	}
	return v.Data().Float64s()[0], true
}
