package tflite

import (
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
)

// product is what convolutions, dense layers and the gates of an LSTM share:
// sums of products with weights, and a bias, in each of TFLite's kinds of arithmetic.
type product struct {
	weights    *tensor
	outputAxis int        // of the weights, as they are stored
	w          *npu.Value // the weights, arranged for multiply
	bias       *npu.Value // or nil
	multiply   func(x, w affine.Tensor) (*npu.Value, error)
	// pixelAxes come after the channels of the result. Matrices have none.
	pixelAxes int

	// asymmetric gives the input of a hybrid layer a zero point.
	asymmetric bool
	rounding   npu.Requantization
	// shortSums keeps the sums of I16 in 32 bits.
	shortSums bool
}

// dense returns the product with a matrix that has a row for each output.
func (b *builder) dense(weights *tensor, bias *npu.Value) product {
	w := b.value(weights)
	if len(w.Shape()) != 2 {
		refuse("its weights %q must be a matrix, not %v", weights.name, w.Shape())
	}
	return product{weights: weights, w: npu.Transpose(w), bias: bias, multiply: affine.Product}
}

// optional returns an input, or nil if it is left out.
func (n *node) optional(i int) *npu.Value {
	if !n.has(i) {
		return nil
	}
	return n.in(i)
}

// layer applies a product and an activation to x, which is the node's input i, arranged for the product.
func (n *node) layer(p product, x *npu.Value, i int, then activation) *npu.Value {
	if !n.quantized() {
		return then.apply(p.real(x))
	}
	return p.fixed(affine.Fixed{Values: valid(x), Format: n.fixed(i).Format}, then.clamp(n.format())).Values
}

func (p product) sums(x affine.Tensor, w affine.Tensor) *npu.Value {
	return valid(abort.Must(p.multiply(x, w)))
}

func (p product) byChannel(v *npu.Value) *npu.Value {
	return npu.Reshape(v, withTrailing(-1, p.pixelAxes)...)
}

// real takes floats and gives floats. With integer weights the layer is a hybrid one, which quantizes its input as it runs.
func (p product) real(x *npu.Value) (y *npu.Value) {
	if !valid(x).DType().IsFloat() {
		refuse("an input of %v is not supported for a result that is not quantized", x.DType())
	}
	if valid(p.w).DType().IsFloat() {
		y = p.sums(affine.Tensor{Values: x}, affine.Tensor{Values: npu.Cast(p.w, x.DType())})
	} else {
		if p.weights.dtype == npu.U8 { // Old converters called the signed weights of hybrid layers so.
			refuse("a hybrid layer with uint8 weights is not supported; convert the model again, to int8 weights")
		}
		scales, _ := p.weights.channels(p.outputAxis)
		rank := len(x.Shape())
		q := quantizeByRange(x, p.asymmetric, lists.Range(max(0, rank-1-p.pixelAxes), rank))
		sums, weightScales := p.sums(q, affine.Tensor{Values: p.w}), along(x.Graph(), npu.F32, scales, p.pixelAxes)
		// The order is LiteRT's, since a last bit here can move a step of the next layer's input.
		if p.asymmetric && p.pixelAxes > 0 {
			y = npu.Mul(affine.Rescaled(sums, weightScales), q.Scale)
		} else {
			y = affine.Rescaled(sums, npu.Mul(q.Scale, weightScales))
		}
	}
	if p.bias == nil {
		return y
	}
	return npu.Add(y, p.byChannel(p.bias))
}

// quantizeByRange gives I8, with a scale for each run of the axes. Its arithmetic is that of LiteRT's hybrid kernels.
func quantizeByRange(x *npu.Value, asymmetric bool, axes []int) affine.Tensor {
	orOne := func(v *npu.Value) *npu.Value { return npu.Where(npu.Equal(v, scalar(x, 0)), scalar(x, 1), v) }
	if !asymmetric {
		peak := orOne(npu.ReduceAbsMax(x, axes...))
		steps := roundAway(npu.Mul(x, npu.Div(scalar(x, 127), peak)))
		return affine.Tensor{Values: saturated(steps, npu.I8), Scale: npu.Div(peak, scalar(x, 127))}
	}
	least := npu.Min(npu.ReduceMin(x, axes...), scalar(x, 0))
	scale := npu.Div(orOne(npu.Sub(npu.ReLU(npu.ReduceMax(x, axes...)), least)), scalar(x, 255))
	zero := roundAway(npu.Sub(scalar(x, -128), npu.Div(least, scale)))
	steps := roundAway(npu.Add(npu.Mul(x, npu.Reciprocal(scale)), zero))
	return affine.Tensor{Values: saturated(steps, npu.I8), Scale: scale, Zero: npu.Cast(zero, npu.I32)}
}

func (p product) fixed(x affine.Fixed, to affine.Format) affine.Fixed {
	if !p.weights.quantized() {
		refuse("weights of %v are not supported for a quantized result", p.weights.dtype)
	}
	scales, zeros := p.weights.channels(p.outputAxis)
	if slices.Min(zeros) != slices.Max(zeros) {
		refuse("the zero points of its weights %q differ, which TFLite does not allow", p.weights.name)
	}
	sums := p.sums(x.Tensor(), affine.Fixed{Values: valid(p.w), Format: affine.Format{Zero: zeros[0]}}.Tensor())
	if p.bias != nil {
		if p.bias.DType() != npu.I32 && p.bias.DType() != sums.DType() {
			refuse("a bias of %v is not supported for an input of %v", p.bias.DType(), x.DType)
		}
		sums = affine.Biased(sums, npu.Cast(p.byChannel(p.bias), sums.DType()))
	}
	if p.shortSums {
		sums = npu.Cast(sums, npu.I32)
	}
	factors := lists.Map(scales, func(scale float64) float64 { return x.Scale * scale / to.Scale })
	to.Rounding = p.rounding
	return to.Requantize(sums, factors, withTrailing(len(factors), p.pixelAxes)...)
}

func hasShortBias(p product) bool { return p.bias != nil && p.bias.DType() == npu.I32 }

func fullyConnected(n *node) *npu.Value {
	const fused, weightsFormat, keepAxes, asymmetric = 0, 1, 2, 3
	if n.options.enum(weightsFormat) != 0 {
		refuse("shuffled weights are not supported; convert the model again")
	}
	x, p := n.in(0), n.dense(n.input(1), n.optional(2))
	p.asymmetric, p.shortSums = n.options.flag(asymmetric), hasShortBias(p)
	if p.weights.dtype == npu.U8 { // LiteRT scales these sums in float64.
		p.rounding = npu.SingleRounding
	}
	y := n.layer(p, npu.Reshape(x, -1, p.w.Shape()[0]), 0, n.activation(fused))
	if rank := len(x.Shape()); n.options.flag(keepAxes) && rank > 0 {
		return npu.Reshape(y, append(x.Shape()[:rank-1], p.w.Shape()[1])...)
	}
	return y
}

func batchMatMul(n *node) *npu.Value {
	const transposeLeft, transposeRight, asymmetric = 0, 1, 2
	rank := max(len(n.in(0).Shape()), len(n.in(1).Shape()))
	matrices := func(i int, transposed bool) *npu.Value {
		shape := n.in(i).Shape()
		if len(shape) < 2 {
			refuse("its input %d must have two axes or more, but has the shape %v", i+1, shape)
		}
		x := npu.Reshape(n.in(i), append(slices.Repeat([]int{1}, rank-len(shape)), shape...)...)
		if transposed {
			return npu.Transpose(x, append(lists.Range(0, rank-2), rank-1, rank-2)...)
		}
		return x
	}
	p := product{
		weights: n.input(1), outputAxis: len(n.in(1).Shape()) - 1 - min(1, n.options.enum(transposeRight)),
		w: matrices(1, n.options.flag(transposeRight)), multiply: affine.Product, asymmetric: n.options.flag(asymmetric),
	}
	return n.layer(p, matrices(0, n.options.flag(transposeLeft)), 0, unbounded)
}
