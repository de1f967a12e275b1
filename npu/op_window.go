package npu

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"npulab/internal/lists"
)

func init() { register(KindComposite, windowOps...) }

var windowOps = []*Op{
	{Name: "Conv", allows: sliding(nil), inputs: 3, optional: 1, expand: expandConv},
	{Name: "QConv", allows: sliding(Attrs{"group": anInt}), inputs: 5, optional: 1, expand: expandQConv},
	{Name: "MaxPool", needs: Attrs{"kernel": aList}, allows: sliding(nil), inputs: 1, expand: expandMaxPool},
	{Name: "AveragePool", needs: Attrs{"kernel": aList}, allows: sliding(nil), inputs: 1, floatOnly: true, expand: expandAveragePool},
}

// sliding declares the attributes of a [Window], and some more.
func sliding(more Attrs) Attrs {
	attrs := Attrs{"strides": aList, "dilations": aList, "pads": aList, "groups": anInt, "count_pads": anInt}
	maps.Copy(attrs, more)
	return attrs
}

// Window says how a convolution or a pool slides over the spatial axes of
// [batch, channels, spatial...]. The zero value has strides of 1 and no padding.
type Window struct {
	Strides   []int
	Dilations []int
	Pads      []int // before each spatial axis, then after each, as in ONNX
	Groups    int   // of a convolution's channels; as many as the channels makes it depthwise
	CountPads bool  // an average counts padding as zeros, rather than leaving it out
}

func (w Window) attrs() Attrs {
	attrs := Attrs{}
	for key, values := range map[string][]int{"strides": w.Strides, "dilations": w.Dilations, "pads": w.Pads} {
		if len(values) > 0 {
			attrs[key] = values
		}
	}
	if w.Groups != 0 {
		attrs["groups"] = w.Groups
	}
	if w.CountPads {
		attrs["count_pads"] = 1
	}
	return attrs
}

// Window returns the attributes of a convolution or a pool.
func (a Attrs) Window() Window {
	return Window{a.Ints("strides"), a.Ints("dilations"), a.Ints("pads"), a.Int("groups"), a.Int("count_pads") != 0}
}

// complete fills in the defaults for an input of the given shape.
func (w Window) complete(input Shape, kernel []int) (Window, error) {
	n := len(kernel)
	if n == 0 || len(input) != n+2 {
		return w, fmt.Errorf("a kernel of %v needs an input [batch, channels] with %d more axes, not %v", Shape(kernel), max(n, 1), input)
	}
	orRepeat := func(values []int, fallback, count int) []int {
		if len(values) == 0 {
			return slices.Repeat([]int{fallback}, count)
		}
		return values
	}
	w.Strides, w.Dilations, w.Pads = orRepeat(w.Strides, 1, n), orRepeat(w.Dilations, 1, n), orRepeat(w.Pads, 0, 2*n)
	if len(w.Strides) != n || len(w.Dilations) != n || len(w.Pads) != 2*n {
		return w, fmt.Errorf("%d spatial axes need %d strides, %d dilations and %d pads, not %v, %v and %v", n, n, n, 2*n, w.Strides, w.Dilations, w.Pads)
	}
	w.Groups = cmp.Or(w.Groups, 1)
	return w, nil
}

// unfold gives [batch, channels, out0, kernel0, out1, kernel1, ...].
func (w Window) unfold(x *Value, kernel []int, fill float64) *Value {
	n := len(kernel)
	if slices.ContainsFunc(w.Pads, func(p int) bool { return p != 0 }) {
		x = Pad(x, fill, slices.Concat([]int{0, 0}, w.Pads[:n], []int{0, 0}, w.Pads[n:])...)
	}
	for i, size := range kernel {
		x = Unfold(x, 2+2*i, size, w.Strides[i], w.Dilations[i])
	}
	return x
}

// everyOther returns first, first+2, ..., n numbers in all.
func everyOther(first, n int) []int {
	return lists.Map(lists.Range(0, n), func(i int) int { return first + 2*i })
}

func outputSizes(unfolded *Value) []int {
	var sizes []int
	for a := 2; a < len(unfolded.shape); a += 2 {
		sizes = append(sizes, unfolded.shape[a])
	}
	return sizes
}

// Conv convolves x, [batch, channels, spatial...], with weights w,
// [outputs, channels/groups, kernel...]. The bias, [outputs], may be nil.
// Integers give I32, as in [MatMul].
func Conv(x, w, bias *Value, window Window) *Value {
	return apply("Conv", window.attrs(), withOptional(x, w, bias)...)
}

func expandConv(in []*Value, attrs Attrs) (*Value, error) {
	x, w := in[0], in[1]
	if len(w.shape) < 3 {
		return nil, fmt.Errorf("the weights must be [outputs, channels, kernel...], not %v", w.shape)
	}
	w = Transpose(w, slices.Concat([]int{0}, lists.Range(2, len(w.shape)), []int{1})...)
	return convolve(x, w, in[2:], attrs.Window(), MatMul)
}

// QConv is [Conv] on quantized operands, and gives F32.
//
// x is I8 or I16, or floats with a nil xScale. That has one element, or one for each sample of the
// batch, or is [batch, groups, outputs' spatial...], where batch, groups or all of the rest may be 1.
// w is I8 or I4, channels last: [outputs, kernel..., channels/groups]. wScale
// is [outputs, n], a scale for each run of group weights of an output; with
// group 0, n is 1. In an MX format both scales are E8M0, and xScale is x with a channel for each block of channels.
func QConv(x, xScale, w, wScale, bias *Value, window Window, group int) *Value {
	attrs := window.attrs()
	attrs["group"] = group
	return apply("QConv", attrs, withOptional(x, orOne(xScale, x), w, wScale, bias)...)
}

func expandQConv(in []*Value, attrs Attrs) (*Value, error) {
	x, xScale, w, wScale := in[0], in[1], in[2], in[3]
	if len(w.shape) < 3 || len(wScale.shape) != 2 || wScale.shape[0] != w.shape[0] {
		return nil, fmt.Errorf("the weights must be [outputs, kernel..., channels] and their scales [outputs, n], not %v and %v", w.shape, wScale.shape)
	}
	kernel, channels, group := w.shape[1:len(w.shape)-1], w.shape[len(w.shape)-1], attrs.Int("group")
	if xScale.dtype == E8M0 && (len(xScale.shape) != len(x.shape) || group < 1 || kernel.Len() > 1 && channels%group != 0) {
		return nil, fmt.Errorf("MX scales must have the input's axes, and blocks of %d must divide its %d channels", group, channels)
	}
	return convolve(x, w, in[4:], attrs.Window(), func(patches, filters *Value) *Value {
		scales := outputsLast(wScale, filters.shape[0])
		var byPatch *Value
		if xScale.dtype == E8M0 {
			window, _ := attrs.Window().complete(x.shape, kernel) // convolve has checked it
			byPatch, _ = window.patches(xScale, kernel, 1)
		} else if shape := xScale.shape; len(shape) == len(x.shape) && shape[1:].Len() > 1 {
			byPatch = Transpose(Reshape(xScale, shape[0], shape[1], -1, 1), 1, 0, 2, 3)
		} else {
			byPatch = Reshape(xScale, 1, -1, 1, 1)
		}
		return QMatMul(patches, byPatch, filters, scales, group)
	})
}

// convolve writes a convolution with channels-last weights as a product of
// patches [groups, batch, pixels, K] and filters [groups, 1, K, outputs/groups].
// All else is views, so the patches need never be stored.
func convolve(x, w *Value, bias []*Value, window Window, multiply func(patches, filters *Value) *Value) (*Value, error) {
	last := len(w.shape) - 1
	outputs, kernel, channels := w.shape[0], w.shape[1:last], w.shape[last]
	window, err := window.complete(x.shape, kernel)
	if err != nil {
		return nil, err
	}
	batch, groups := x.shape[0], window.Groups
	if groups < 1 || outputs%groups != 0 || x.shape[1] != groups*channels {
		return nil, fmt.Errorf("the input %v has %d channels, but the weights are for %d group(s) of %d channels, and %d outputs in all",
			x.shape, x.shape[1], groups, channels, outputs)
	}
	patches, sizes := window.patches(x, kernel, 0)
	if !patches.dtype.valid() {
		return patches, nil
	}
	y := multiply(patches, outputsLast(w, groups))
	for _, b := range bias {
		if !slices.Equal(b.shape, Shape{outputs}) {
			return nil, fmt.Errorf("the bias must have shape [%d], not %v", outputs, b.shape)
		}
		y = Add(y, Reshape(b, groups, 1, 1, -1))
	}
	return Reshape(Transpose(y, 1, 0, 3, 2), append([]int{batch, outputs}, sizes...)...), nil
}

// patches views x as [groups, batch, pixels, K], with channels innermost. It also returns the sizes of the pixels' axes.
func (w Window) patches(x *Value, kernel []int, fill float64) (_ *Value, sizes []int) {
	unfolded := w.unfold(x, kernel, fill)
	if !unfolded.dtype.valid() {
		return unfolded, nil
	}
	batch, sizes := x.shape[0], outputSizes(unfolded)
	patches := Reshape(unfolded, slices.Concat([]int{batch, w.Groups, -1}, unfolded.shape[2:])...)
	patches = Transpose(patches, slices.Concat([]int{1, 0}, everyOther(3, len(kernel)), everyOther(4, len(kernel)), []int{2})...)
	return Reshape(patches, w.Groups, batch, Shape(sizes).Len(), -1), sizes
}

// outputsLast turns [outputs, rest...] into [groups, 1, rest, outputs/groups].
func outputsLast(w *Value, groups int) *Value {
	return Transpose(Reshape(w, groups, 1, w.shape[0]/groups, -1), 0, 1, 3, 2)
}

// MaxPool takes the largest element of each window of the given size.
func MaxPool(x *Value, kernel []int, window Window) *Value { return pool("MaxPool", x, kernel, window) }

// AveragePool takes the mean of each window of the given size.
func AveragePool(x *Value, kernel []int, window Window) *Value {
	return pool("AveragePool", x, kernel, window)
}

func pool(op string, x *Value, kernel []int, window Window) *Value {
	attrs := window.attrs()
	attrs["kernel"] = kernel
	return apply(op, attrs, x)
}

func (w Window) pool(x *Value, kernel []int, fill float64, reduce func(*Value, ...int) *Value) *Value {
	unfolded := w.unfold(x, kernel, fill)
	shape := slices.Concat(x.shape[:2], outputSizes(unfolded))
	return Reshape(reduce(unfolded, everyOther(3, len(kernel))...), shape...)
}

func expandMaxPool(in []*Value, attrs Attrs) (*Value, error) {
	kernel := attrs.Ints("kernel")
	window, err := attrs.Window().complete(in[0].shape, kernel)
	if err != nil {
		return nil, err
	}
	lowest := math.Inf(-1)
	if in[0].dtype == I8 || in[0].dtype == I16 {
		lowest, _ = in[0].dtype.Range()
	} else if !in[0].dtype.IsFloat() {
		return nil, fmt.Errorf("it takes floats, i8 or i16, not %v; use Cast first", in[0].dtype)
	}
	return window.pool(in[0], kernel, lowest, ReduceMax), nil
}

func expandAveragePool(in []*Value, attrs Attrs) (*Value, error) {
	x, kernel := in[0], attrs.Ints("kernel")
	window, err := attrs.Window().complete(x.shape, kernel)
	if err != nil {
		return nil, err
	}
	if window.CountPads || slices.Max(window.Pads) == 0 {
		return window.pool(x, kernel, 0, ReduceMean), nil
	}
	// Pooling ones counts the elements that each window really covers.
	wide := Cast(x, x.dtype.Accumulator())
	grow := make([]int, 2*len(x.shape))
	for a := 2; a < len(x.shape); a++ {
		grow[a] = x.shape[a] - 1
	}
	ones := Pad(withRank(x.graph.Scalar(wide.dtype, 1), len(x.shape)), 1, grow...)
	return Cast(Div(window.pool(wide, kernel, 0, ReduceSum), window.pool(ones, kernel, 0, ReduceSum)), x.dtype), nil
}
