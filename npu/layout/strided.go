package layout

import (
	"slices"

	"npulab/internal/simd"
)

// Strides returns where the box starts and its step along each axis, which is 0 for an axis of
// extent 1. It reports whether the box is that simple: with no padding, and one digit to an axis.
func (r *Region) Strides() (start int, strides [3]int, ok bool) {
	start = r.Layout.Offset
	for a := range strides {
		switch digits := r.Layout.Axes[a].Digits; len(digits) {
		case 0:
		case 1:
			if start += r.Origin[a] * digits[0].Stride; r.Extent[a] > 1 {
				strides[a] = digits[0].Stride
			}
		default:
			return 0, strides, false
		}
	}
	return start, strides, len(r.Layout.Guards) == 0
}

// Contiguous returns where the box starts, if it is one run in row-major order.
func (r *Region) Contiguous() (start int, ok bool) {
	start, strides, ok := r.Strides()
	for a, run := 2, 1; a >= 0 && ok; a-- {
		ok, run = r.Extent[a] == 1 || strides[a] == run, run*r.Extent[a]
	}
	return start, ok
}

// copyStrided copies between simple boxes, with no search for runs.
func (c *Copier) copyStrided() bool {
	to, toStrides, ok := c.dst.Strides()
	if !ok {
		return false
	}
	from, fromStrides, ok := c.src.Strides()
	if !ok {
		return false
	}
	// The innermost axis is the destination's contiguous one, and takes in those that carry it on.
	extent, outer, middle, inner := c.dst.Extent, 0, 1, 2
	if toStrides[inner] != 1 && toStrides[middle] == 1 {
		middle, inner = inner, middle
	} else if toStrides[inner] != 1 && toStrides[outer] == 1 {
		outer, inner = inner, outer
	}
	n, toStride, fromStride := extent[inner], toStrides[inner], fromStrides[inner]
	for _, a := range [2]int{middle, outer} {
		if toStrides[a] == n*toStride && fromStrides[a] == n*fromStride {
			n, extent[a] = n*extent[a], 1
		}
	}
	for i := range extent[outer] {
		for j := range extent[middle] {
			c.move(to+i*toStrides[outer]+j*toStrides[middle], toStride, c.src.Data, from+i*fromStrides[outer]+j*fromStrides[middle], fromStride, n)
		}
	}
	return true
}

// repeat fills n consecutive elements with one of the source's.
func (c *Copier) repeat(to int, src []byte, from, n int) {
	c.move(to, 1, src, from, 1, 1)
	width := c.dst.DType.Bits() / 8
	run := c.dst.Data[to*width : (to+n)*width]
	for done := width; done < len(run); done *= 2 {
		copy(run[done:], run[:done])
	}
}

// gatherHalves converts n evenly spaced 16-bit elements, by way of a row of them.
func (c *Copier) gatherHalves(to int, src []byte, from, stride, n int) {
	c.row = slices.Grow(c.row[:0], 2*n)[:2*n]
	moveStrided(simd.As[uint16](c.row), 0, 1, simd.As[uint16](src), from, stride, n)
	c.convert(to, c.row, 0, n)
}
