package ref

import (
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

// axis is one loop of a strided copy, with its step in the destination and in the source.
type axis struct{ size, to, from int }

// walk returns the loops that cover shape, with neighbours merged where one loop can do for both.
func walk(shape npu.Shape, to, from []int) []axis {
	var axes []axis
	for a, size := range shape {
		last := len(axes) - 1
		switch {
		case size == 1:
		case last >= 0 && axes[last].to == size*to[a] && axes[last].from == size*from[a]:
			axes[last] = axis{axes[last].size * size, to[a], from[a]}
		default:
			axes = append(axes, axis{size, to[a], from[a]})
		}
	}
	return axes
}

// copyElements runs the loops from element first of dst and from element start of src.
func (e *evaluator) copyElements(dst *npu.Tensor, first int, src *npu.Tensor, start int, axes []axis) {
	if len(axes) == 0 {
		axes = []axis{{size: 1}}
	}
	to, from, width := dst.Bytes(), src.Bytes(), src.DType().Bytes(1)
	if src.DType() == npu.I4 {
		to, from = signedBytes(dst), signedBytes(src)
		defer packNibbles(dst.Bytes(), to)
	}
	a, count := longest(axes)
	simd.For(axes[a].size, count/axes[a].size, func(_, lo, hi int) {
		part := slices.Clone(axes)
		part[a].size = hi - lo
		e.copyTiles(to[(first+lo*part[a].to)*width:], from[(start+lo*part[a].from)*width:], width, part)
	})
}

// tileElements keeps both sides of a transposing copy in the cache.
const tileElements = 4096

// copyTiles halves the longest loop until what is left is a tile.
func (e *evaluator) copyTiles(dst, src []byte, width int, axes []axis) {
	a, count := longest(axes)
	if count <= tileElements {
		copyLoops(dst, src, width, axes)
		return
	}
	if e.ctx.Err() != nil {
		return
	}
	whole := axes[a]
	half := whole.size / 2
	axes[a].size = half
	e.copyTiles(dst, src, width, axes)
	axes[a].size = whole.size - half
	e.copyTiles(dst[half*whole.to*width:], src[half*whole.from*width:], width, axes)
	axes[a] = whole
}

func copyLoops(dst, src []byte, width int, axes []axis) {
	size, to, from := axes[0].size, axes[0].to*width, axes[0].from*width
	switch {
	case len(axes) > 1:
		for i := range size {
			copyLoops(dst[i*to:], src[i*from:], width, axes[1:])
		}
	case to == width && from == width:
		copy(dst, src[:size*width])
	case width == 1:
		for i := range size {
			dst[i*to] = src[i*from]
		}
	case width == 4:
		for i := range size {
			*(*[4]byte)(dst[i*to:]) = [4]byte(src[i*from:])
		}
	default:
		for i := range size {
			copy(dst[i*to:], src[i*from:][:width])
		}
	}
}

// longest returns the loop with the most steps, and the count of elements that all of them cover.
func longest(axes []axis) (index, count int) {
	count = 1
	for a, loop := range axes {
		count *= loop.size
		if loop.size > axes[index].size {
			index = a
		}
	}
	return index, count
}

// signedBytes returns the elements of an I8 or I4 tensor, an int8 in each byte.
func signedBytes(t *npu.Tensor) []byte {
	packed := t.Bytes()
	if t.DType() != npu.I4 {
		return packed
	}
	wide := make([]byte, 2*len(packed))
	for i, b := range packed {
		wide[2*i], wide[2*i+1] = byte(int8(b<<4)>>4), byte(int8(b)>>4)
	}
	return wide
}

func packNibbles(packed, wide []byte) {
	for i := range packed {
		packed[i] = wide[2*i]&0xf | wide[2*i+1]<<4
	}
}
