package onnx

import (
	"slices"

	"npulab/npu"
)

// convTranspose is an ordinary convolution with an output channel for each
// place within a stride, whose results are then interleaved. Unlike one over an
// input spread out with zeros, it does not multiply the work by the strides.
func convTranspose(n *node) *npu.Value {
	x, w, groups := n.in(0), n.in(1), n.int("group", 1)
	rank, kernel := len(spatialAxes(x)), n.kernelOf(w)
	window, autoPad := n.statedWindow(x, kernel)
	if groups < 1 || w.Shape()[0] != x.Shape()[1] || x.Shape()[1]%groups != 0 {
		refuse("the weights %v do not fit the input %v in %d group(s)", w.Shape(), x.Shape(), groups)
	}
	filters := phaseFilters(w, groups, window)
	reach := tabulate(rank, func(i int) int { return filters.Shape()[2+i] - 1 })
	y := valid(npu.Conv(x, filters, nil, npu.Window{Pads: slices.Concat(reach, reach), Groups: groups}))
	y = interleave(y, window.Strides)

	extra, sizes := n.intsOr("output_padding", make([]int, rank)), n.ints("output_shape")
	if len(sizes) == rank+2 {
		sizes = sizes[2:]
	}
	if len(extra) != rank || sizes != nil && len(sizes) != rank {
		refuse("its output_padding %v and output_shape %v must each have %d sizes", extra, sizes, rank)
	}
	for i, size := range x.Shape()[2:] {
		full := (size-1)*window.Strides[i] + span(kernel[i], window.Dilations[i]) + extra[i]
		before, want := window.Pads[i], full-window.Pads[i]-window.Pads[rank+i]
		if sizes != nil || autoPad == "SAME_UPPER" || autoPad == "SAME_LOWER" {
			if want = size * window.Strides[i]; sizes != nil {
				want = sizes[i]
			} else if want > full {
				refuse("auto_pad=%s with a kernel below the stride is not supported: ONNX and onnxruntime differ on the result's size", autoPad)
			}
			total := max(0, full-want)
			if before = total - total/2; autoPad == "SAME_UPPER" {
				before = total / 2
			}
		}
		y = padAxis(y, 2+i, -before, before+max(want, 0)-y.Shape()[2+i])
	}
	if n.has(2) {
		return npu.Add(y, alongAxis(n.in(2), y, 1))
	}
	return y
}

// phaseFilters turns [channels, outputs/groups, kernel...] into the weights of
// a convolution with outputs × strides... channels.
func phaseFilters(w *npu.Value, groups int, window npu.Window) *npu.Value {
	channels := w.Shape()[0] / groups
	w = valid(npu.Reshape(w, append([]int{groups, channels}, w.Shape()[1:]...)...))
	var phaseAxes, tapAxes, taps []int
	for i, stride := range window.Strides {
		axis := 3 + 2*i
		size, dilation := w.Shape()[axis], window.Dilations[i]
		count := (span(size, dilation) + stride - 1) / stride
		resized := func(x *npu.Value, axes int, sizes ...int) *npu.Value {
			return valid(npu.Reshape(x, slices.Replace(x.Shape(), axis, axis+axes, sizes...)...))
		}
		w = resized(padAxis(resized(w, 1, size, 1), axis+1, 0, dilation-1), 2, size*dilation)
		w = flip(resized(padAxis(w, axis, 0, count*stride-size*dilation), 1, count, stride), axis)
		phaseAxes, tapAxes, taps = append(phaseAxes, axis+1), append(tapAxes, axis), append(taps, count)
	}
	w = npu.Transpose(w, slices.Concat([]int{0, 2}, phaseAxes, []int{1}, tapAxes)...)
	return valid(npu.Reshape(w, append([]int{-1, channels}, taps...)...))
}

// interleave moves the phases from the channels into the spatial axes.
func interleave(y *npu.Value, strides []int) *npu.Value {
	batch, sizes, rank := y.Shape()[0], y.Shape()[2:], len(strides)
	perm, shape := []int{0, 1}, []int{batch, -1}
	for i, stride := range strides {
		perm, shape = append(perm, 2+rank+i, 2+i), append(shape, sizes[i]*stride)
	}
	return valid(npu.Reshape(npu.Transpose(npu.Reshape(y, slices.Concat([]int{batch, -1}, strides, sizes)...), perm...), shape...))
}
