package tflite

import (
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models/internal/reading"
)

// TFLite keeps channels last, and package npu first. Transposes are views, so they move no data.

var toChannelsLast = []int{0, 2, 3, 1}

func channelsLast(x *npu.Value) *npu.Value { return npu.Transpose(x, toChannelsLast...) }

// channelsFirst returns input i so. Where it can it undoes [channelsLast], so that passes see one layer feed the next.
func (n *node) channelsFirst(i int) *npu.Value {
	x := n.ofRank(i, 4)
	if x.Op().Name == "Transpose" && slices.Equal(x.Attrs().Ints("perm"), toChannelsLast) {
		return x.Inputs()[0]
	}
	return npu.Transpose(x, 0, 3, 1, 2)
}

// pair reads two options that are stored as width, then height.
func (n *node) pair(place int, fallback int32, what string) []int {
	sizes := []int{n.options.intOr(place+1, fallback), n.options.intOr(place, fallback)}
	if slices.Min(sizes) < 1 || slices.Max(sizes) > reading.MaxListed {
		refuse("its %s are %v, but must be from 1 to %d", what, sizes, reading.MaxListed)
	}
	return sizes
}

// window reads the padding and the strides, with which the options of all these operators begin.
func (n *node) window(image, kernel, dilations []int) npu.Window {
	const padding, strides, same, valid = 0, 1, 0, 1
	w := npu.Window{Strides: n.pair(strides, 0, "strides"), Dilations: dilations, Pads: make([]int, 4)}
	switch kind := n.options.enum(padding); kind {
	case valid:
	case same:
		for a, size := range image {
			total := max(0, (size-1)/w.Strides[a]*w.Strides[a]+reading.Span(kernel[a], dilations[a])-size)
			w.Pads[a], w.Pads[2+a] = total/2, total-total/2
		}
	default:
		reading.RefuseDamaged("there is no padding number %d", kind)
	}
	return w
}

func conv(n *node) *npu.Value {
	const fused, dilations = 3, 4
	p := product{weights: n.input(1), w: npu.Transpose(n.ofRank(1, 4), 0, 3, 1, 2), bias: n.optional(2)}
	// LiteRT has two hybrid kernels, and takes the one with a zero point only where the other cannot do the work.
	scales, grouped := p.weights.scales, n.ofRank(0, 4).Shape()[3] != p.w.Shape()[1]
	p.asymmetric, p.shortSums = grouped || len(scales) > 1 && slices.Min(scales) != slices.Max(scales), hasShortBias(p)
	return n.convolution(p, n.pair(dilations, 1, "dilations"), n.activation(fused))
}

func depthwiseConv(n *node) *npu.Value {
	const fused, dilations = 4, 5
	p := product{weights: n.input(1), outputAxis: 3, w: npu.Transpose(n.ofRank(1, 4), 3, 0, 1, 2), bias: n.optional(2), asymmetric: true}
	return n.convolution(p, n.pair(dilations, 1, "dilations"), n.activation(fused))
}

func (n *node) convolution(p product, dilations []int, then activation) *npu.Value {
	x := n.channelsFirst(0)
	window := n.window(x.Shape()[2:], p.w.Shape()[2:], dilations)
	window.Groups = max(1, x.Shape()[1]/p.w.Shape()[1])
	if p.w.DType().IsFloat() {
		return channelsLast(then.apply(npu.Conv(x, p.w, p.bias, window)))
	}
	p.pixelAxes = 2
	p.multiply = func(x, w affine.Tensor) (*npu.Value, error) { return affine.Conv(x, w, window) }
	return channelsLast(n.layer(p, x, 0, then))
}

func transposeConv(n *node) *npu.Value {
	const fused = 3
	shape := n.outputs[0].shape // TFLite Micro takes this one, and so has models whose first input is not a constant.
	if len(shape) != 4 || n.in(0).Op().Kind != npu.KindInput {
		shape = n.exactly(0, 4)
	}
	image, w := shape[1:3], npu.Transpose(n.ofRank(1, 4), 3, 0, 1, 2)
	window := n.window(image, w.Shape()[2:], []int{1, 1})
	window.Groups = 1
	p := product{weights: n.input(1), w: w, bias: n.optional(3), pixelAxes: 2, asymmetric: true}
	p.multiply = func(x, w affine.Tensor) (*npu.Value, error) {
		fill := 0
		if n.quantized() {
			_, zeros := p.weights.channels(0)
			fill = zeros[0]
		}
		y := reading.TransposedConv(w.Values, float64(fill), window, func(filters *npu.Value, window npu.Window) *npu.Value {
			return abort.Must(affine.Conv(x, affine.Tensor{Values: filters, Zero: w.Zero}, window))
		})
		for a, size := range image {
			y = reading.PadAxis(y, 2+a, -window.Pads[a], window.Pads[a]+size-y.Shape()[2+a])
		}
		return y, nil
	}
	return channelsLast(n.layer(p, n.channelsFirst(2), 2, n.activation(fused)))
}

func (n *node) pool() (x *npu.Value, kernel []int, window npu.Window, then activation) {
	const sizes, fused = 3, 5
	x, kernel = n.channelsFirst(0), n.pair(sizes, 0, "window's sizes")
	return x, kernel, n.window(x.Shape()[2:], kernel, []int{1, 1}), n.activation(fused)
}

// raw returns the format in which a pool sees integers, with the range that an activation leaves of them.
// Pools take no notice of scales or zero points.
func (n *node) raw(then activation) affine.Format {
	f := then.clamp(n.format())
	f.Zero = -n.outputs[0].shift()
	return f
}

func averagePool(n *node) *npu.Value {
	x, kernel, window, then := n.pool()
	if !n.quantized() {
		return channelsLast(then.apply(npu.AveragePool(x, kernel, window)))
	}
	if slices.Max(window.Pads) > 0 { // Each window then has a divisor of its own.
		n.budget.Afford(64 * min(x.Shape()[2:].Len(), 1<<40))
	}
	if cells := npu.Shape(kernel).Len(); cells > 1<<(31-n.fixed(0).DType.Bits()) {
		refuse("the sum of its window's %d cells may not fit in 32 bits; pool in two steps", cells)
	}
	return channelsLast(affine.AveragePool(affine.Fixed{Values: x, Format: n.raw(unbounded)}, n.raw(then), kernel, window).Values)
}

func maxPool(n *node) *npu.Value {
	x, kernel, window, then := n.pool()
	y := npu.MaxPool(x, kernel, window)
	if !n.quantized() {
		return channelsLast(then.apply(y))
	}
	return channelsLast(n.clamped(y, then))
}

// clamped applies an activation to integers that are in the result's format.
func (n *node) clamped(y *npu.Value, then activation) *npu.Value {
	if then == unbounded {
		return y
	}
	return affine.Rescale(affine.Fixed{Values: y, Format: n.format()}, then.clamp(n.format())).Values
}
