package reading

import (
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
)

// PaddedIndex returns the element that stands at a place outside the axis.
func PaddedIndex(mode string, i, size int) int {
	switch {
	case mode == "edge" || size == 1:
		return min(max(i, 0), size-1)
	case mode == "wrap":
		return (i%size + size) % size
	}
	period := 2 * (size - 1)
	i = max(i, -i) % period
	return min(i, period-i)
}

// Crop removes what the negative pads ask for.
func Crop(x *npu.Value, pads []int) *npu.Value {
	for a, size := range Valid(x).Shape() {
		before, after := -max(min(pads[a], 0), -size), -max(min(pads[len(pads)/2+a], 0), -size)
		if before+after >= size {
			abort.Withf("the pads %v leave nothing of %v; empty tensors are not supported", pads, x.Shape())
		}
		x = Slice(x, a, before, size-before-after, 1)
	}
	return x
}

// PadOrCrop is [npu.Pad], in which a negative pad crops.
func PadOrCrop(x *npu.Value, value float64, pads []int) *npu.Value {
	x = Crop(x, pads)
	if !slices.ContainsFunc(pads, func(count int) bool { return count > 0 }) {
		return x
	}
	return Valid(npu.Pad(x, value, Tabulate(len(pads), func(i int) int { return max(pads[i], 0) })...))
}

// PadAxis pads or crops one axis with zeros.
func PadAxis(x *npu.Value, axis, before, after int) *npu.Value {
	rank := len(Valid(x).Shape())
	pads := make([]int, 2*rank)
	pads[axis], pads[rank+axis] = before, after
	return PadOrCrop(x, 0, pads)
}
