package affine

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// This file keeps products of quantized operands in integers. Zero points leave the sum:
//
//	Σ (x - zx)(w - zw)  =  Σ x·w  -  zw Σ x  -  zx Σ (w - zw)

// AsMatrices gives a product's operands one rank, of two or more. It also returns the product's own shape.
func AsMatrices(x, w Tensor) (_, _ Tensor, product npu.Shape) {
	x.Values = AsActivations(x.Values)
	y := npu.MatMul(x.Values, w.Values)
	if y.DType() == 0 {
		return x, w, nil
	}
	if w.Rank() == 1 {
		w = w.withAxis(1)
	}
	for range w.Rank() - x.Rank() {
		x = x.withAxis(0)
	}
	for range x.Rank() - w.Rank() {
		w = w.withAxis(0)
	}
	return x, w, y.Shape()
}

// AsActivations widens I4, which products take only as weights.
func AsActivations(x *npu.Value) *npu.Value {
	if x.DType() == npu.I4 {
		return npu.Cast(x, npu.I8)
	}
	return x
}

// Product gives the exact sums of two matrices of one rank, less their zero points: I32, or I64 if x is I16.
func Product(x, w Tensor) (*npu.Value, error) {
	y := npu.MatMul(x.Values, w.Values)
	if y.DType() == 0 {
		return y, nil
	}
	if !x.UniformAlong(x.Rank()-1) || !w.UniformAlong(max(0, w.Rank()-2)) {
		return nil, errors.New("its scales and zero points may not vary along the axis that is summed")
	}
	wide := y.DType()
	if w.Zero != nil {
		y = lessTimes(y, npu.ReduceSum(npu.Cast(x.Values, wide), -1), w.Zero)
	}
	if x.Zero != nil {
		y = lessTimes(y, npu.ReduceSum(w.centred(wide), -2), x.Zero)
	}
	return y, nil
}

// lessTimes returns y - sums · zero.
func lessTimes(y, sums, zero *npu.Value) *npu.Value {
	return npu.Sub(y, npu.Mul(sums, npu.Cast(zero, cmp.Or(sums.DType(), npu.I32))))
}

// Biased adds a bias to the sums of [Product] or [Conv]. It joins what the zero point takes from them, so the two cost one addition.
func Biased(sums, bias *npu.Value) *npu.Value {
	if in := sums.Inputs(); sums.Op().Name == "Sub" && in[1].Shape().Len() == bias.Shape().Len() {
		return npu.Add(in[0], npu.Sub(bias, in[1]))
	}
	return npu.Add(sums, bias)
}

// BlockedProduct gives the F32 product with weights that have a scale for each block of a column. Its operands are as for [Product].
func BlockedProduct(x, w Tensor) *npu.Value {
	shape, last := w.Values.Shape(), w.Rank()-1
	if last < 1 || x.Rank() != w.Rank() {
		return npu.Dot(x.Values, w.Values, nil, 0) // It has the fault to report.
	}
	k := shape[last-1]
	w.Block = min(w.Block, k)
	shape[last-1] = (k-1)/w.Block + 1
	scales := npu.Broadcast(w.Scale, shape...)
	y := npu.Dot(x.Values, w.Values, scales, w.Block)
	if w.Zero != nil {
		y = npu.Sub(y, timesOffsets(x.Values, Rescaled(w.Zero, scales), w.Block))
	}
	if x.Zero != nil {
		y = npu.Sub(y, Rescaled(x.Zero, npu.ReduceSum(w.Reals(), -2)))
	}
	return npu.Mul(y, x.Scale)
}

// timesOffsets gives the F32 product of x by weights that are the same throughout each block of a column, or all of it
// for 0. That is how zero points and minimums leave the sum: each meets only the sum of its block of x.
func timesOffsets(x, offsets *npu.Value, block int) *npu.Value {
	shape, rank := x.Shape(), max(len(x.Shape()), len(offsets.Shape()))
	rows, k := slices.Clip(shape[:len(shape)-1]), shape[len(shape)-1]
	block = cmp.Or(block, k)
	if x = npu.Cast(x, npu.F32); k%block != 0 {
		x = npu.Pad(x, 0, append(make([]int, 2*len(shape)-1), block-k%block)...)
	}
	sums := npu.Reshape(npu.ReduceSum(npu.Reshape(x, append(rows, -1, block)...), -1), append(rows, -1)...)
	product := func(a *npu.Value) *npu.Value {
		return npu.Dot(withRank(npu.Cast(a, offsets.DType()), rank), withRank(offsets, rank), nil, 0)
	}
	if offsets.DType() != npu.F16 {
		return product(sums)
	}
	room := x.Graph().Scalar(npu.F32, math.Exp2(math.Ceil(math.Log2(float64(block))))) // F16 might not hold the sums themselves.
	return npu.Mul(product(npu.Div(sums, room)), room)
}

// Convolvable reports whether [Conv] takes the operands: x has at most one scale and zero point for each sample, and w one for each filter.
func Convolvable(x, w Tensor) bool {
	return x.Block == 0 && w.Block == 0 && x.UniformAlong(lists.Range(1, x.Rank())...) && w.UniformAlong(lists.Range(1, w.Rank())...)
}

// ByOutput moves a value for each filter to the axis of the result's channels.
func ByOutput(p *npu.Value) *npu.Value {
	return npu.Reshape(p, append([]int{1, -1}, slices.Repeat([]int{1}, max(0, len(p.Shape())-2))...)...)
}

// Conv gives the exact sums of [npu.Conv], as [Product] does. Padding stands for the real 0, which is x's zero point.
func Conv(x, w Tensor, window npu.Window) (*npu.Value, error) {
	if !Convolvable(x, w) {
		return nil, errors.New("it takes one scale and zero point for its input, and at most one for each filter")
	}
	input := AsActivations(x.Values)
	if x.Zero == nil {
		return filter(input, w, window), nil
	}
	if padded(window) {
		zero, known := scalarBehind(x.Zero)
		if !known {
			// The padding stays 0, so windows at the border need less of a correction.
			everywhere := npu.Broadcast(input.Graph().Scalar(input.DType(), 1), append([]int{1}, input.Shape()[min(1, x.Rank()):]...)...)
			return lessTimes(filter(input, w, window), filter(everywhere, w, window), x.Zero), nil
		}
		half := len(window.Pads) / 2
		input = npu.Pad(input, zero, slices.Concat([]int{0, 0}, window.Pads[:half], []int{0, 0}, window.Pads[half:])...)
		window.Pads = nil
	}
	y := filter(input, w, window)
	if y.DType() == 0 {
		return y, nil
	}
	return lessTimes(y, ByOutput(npu.ReduceSum(w.centred(y.DType()), lists.Range(1, w.Rank())...)), x.Zero), nil
}

// filter convolves with the weights less their zero points.
func filter(input *npu.Value, w Tensor, window npu.Window) *npu.Value {
	y := npu.Conv(input, w.Values, nil, window)
	if w.Zero == nil || y.DType() == 0 {
		return y
	}
	// A filter of ones sums each patch, and all of a group's outputs share that sum.
	batch, groups := y.Shape()[0], max(window.Groups, 1)
	ones := npu.Broadcast(input.Graph().Scalar(w.Values.DType(), 1), append([]int{groups}, w.Values.Shape()[1:]...)...)
	sums := npu.Conv(input, ones, nil, window)
	if groups > 1 { // One group's sums broadcast as they are, and so are never stored at full size.
		sums = npu.Broadcast(npu.Reshape(sums, batch, groups, 1, -1), batch, groups, y.Shape()[1]/groups, y.Shape()[2:].Len())
		sums = npu.Reshape(sums, y.Shape()...)
	}
	return lessTimes(y, sums, ByOutput(w.Zero))
}

func padded(window npu.Window) bool {
	return slices.ContainsFunc(window.Pads, func(pad int) bool { return pad != 0 })
}

// scalarBehind returns the value of a one-element constant, however it was reshaped.
func scalarBehind(v *npu.Value) (value float64, known bool) {
	for v.Op().Kind == npu.KindView {
		v = v.Inputs()[0]
	}
	if v.Data() == nil || v.Data().Len() > 1 {
		return 0, false
	}
	return v.Data().Float64s()[0], true
}
