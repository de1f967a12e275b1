package reading

import (
	"slices"

	"npulab/npu"
)

// TransposedConv gives the whole of a transposed convolution, with no padding taken off.
// The weights are [channels, outputs/groups, kernel...], zero is the weight that stands for 0, and convolve applies filters to the input.
//
// It is an ordinary convolution with an output channel for each place within a stride, whose results are then
// interleaved. Unlike one over an input spread out with zeros, it does not multiply the work by the strides.
func TransposedConv(w *npu.Value, zero float64, window npu.Window, convolve func(filters *npu.Value, window npu.Window) *npu.Value) *npu.Value {
	filters := phaseFilters(w, zero, window)
	reach := Tabulate(len(window.Strides), func(i int) int { return filters.Shape()[2+i] - 1 })
	return interleave(Valid(convolve(filters, npu.Window{Pads: slices.Concat(reach, reach), Groups: window.Groups})), window.Strides)
}

// phaseFilters turns [channels, outputs/groups, kernel...] into the weights of
// a convolution with outputs × strides... channels.
func phaseFilters(w *npu.Value, zero float64, window npu.Window) *npu.Value {
	groups := window.Groups
	channels := w.Shape()[0] / groups
	w = Valid(npu.Reshape(w, append([]int{groups, channels}, w.Shape()[1:]...)...))
	extended := func(x *npu.Value, axis, count int) *npu.Value {
		pads := make([]int, 2*len(x.Shape()))
		pads[len(x.Shape())+axis] = count
		return PadOrCrop(x, zero, pads)
	}
	var phaseAxes, tapAxes, taps []int
	for i, stride := range window.Strides {
		axis := 3 + 2*i
		size, dilation := w.Shape()[axis], window.Dilations[i]
		count := (Span(size, dilation) + stride - 1) / stride
		resized := func(x *npu.Value, axes int, sizes ...int) *npu.Value {
			return Valid(npu.Reshape(x, slices.Replace(x.Shape(), axis, axis+axes, sizes...)...))
		}
		w = resized(extended(resized(w, 1, size, 1), axis+1, dilation-1), 2, size*dilation)
		w = Flip(resized(extended(w, axis, count*stride-size*dilation), 1, count, stride), axis)
		phaseAxes, tapAxes, taps = append(phaseAxes, axis+1), append(tapAxes, axis), append(taps, count)
	}
	w = npu.Transpose(w, slices.Concat([]int{0, 2}, phaseAxes, []int{1}, tapAxes)...)
	return Valid(npu.Reshape(w, append([]int{-1, channels}, taps...)...))
}

// interleave moves the phases from the channels into the spatial axes.
func interleave(y *npu.Value, strides []int) *npu.Value {
	batch, sizes, rank := y.Shape()[0], y.Shape()[2:], len(strides)
	perm, shape := []int{0, 1}, []int{batch, -1}
	for i, stride := range strides {
		perm, shape = append(perm, 2+rank+i, 2+i), append(shape, sizes[i]*stride)
	}
	return Valid(npu.Reshape(npu.Transpose(npu.Reshape(y, slices.Concat([]int{batch, -1}, strides, sizes)...), perm...), shape...))
}

// Span returns the cells that a dilated kernel reaches over.
func Span(size, dilation int) int { return (size-1)*dilation + 1 }
