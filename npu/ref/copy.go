package ref

import (
	"slices"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// loop is one loop of a copy, with its step in the destination and in the source.
type loop struct{ size, to, from int }

// copyInto copies src to dst, which has its shape and at most one run on each axis.
func (e *evaluator) copyInto(dst, src strided) {
	loops := []loop{{size: 1}}
	for _, a := range dst.order() {
		to := dst.step(a) * count(src.axes[a])
		for _, r := range src.axes[a] {
			to /= r.size
			if last := &loops[len(loops)-1]; last.size == 1 || last.to == r.size*to && last.from == r.size*r.stride {
				*last = loop{last.size * r.size, to, r.stride}
			} else {
				loops = append(loops, loop{r.size, to, r.stride})
			}
		}
	}
	c := copier{e, dst.store.data, src.store.data, src.width()}
	a, total := longest(loops)
	simd.For(loops[a].size, total/loops[a].size/4, func(_, lo, hi int) {
		part := slices.Clone(loops)
		part[a].size = hi - lo
		c.tiles(dst.offset+lo*part[a].to, src.offset+lo*part[a].from, part)
	})
}

type copier struct {
	*evaluator
	dst, src []byte
	width    int
}

// tileElements keeps both sides of a transposing copy in the cache.
const tileElements = 4096

// tiles halves the longest loop until what is left is a tile, or runs of neighbours.
func (c *copier) tiles(to, from int, loops []loop) {
	a, total := longest(loops)
	if inner := loops[len(loops)-1]; total <= tileElements || inner.from == 1 && total <= 256*tileElements {
		c.elements(to, from, loops)
		return
	}
	if c.ctx.Err() != nil {
		return
	}
	whole := loops[a]
	half := whole.size / 2
	loops[a].size = half
	c.tiles(to, from, loops)
	loops[a].size = whole.size - half
	c.tiles(to+half*whole.to, from+half*whole.from, loops)
	loops[a] = whole
}

func (c *copier) elements(to, from int, loops []loop) {
	switch l := loops[0]; {
	case len(loops) > 1:
		for i := range l.size {
			c.elements(to+i*l.to, from+i*l.from, loops[1:])
		}
	case l.to == 1:
		copyRun(c.dst[to*c.width:][:l.size*c.width], c.src, c.width, from, l.from)
	default:
		for i := range l.size {
			copy(c.dst[(to+i*l.to)*c.width:][:c.width], c.src[(from+i*l.from)*c.width:])
		}
	}
}

// copyRun fills dst with src's elements from first on, stride apart.
func copyRun(dst, src []byte, width, first, stride int) {
	switch {
	case stride == 1:
		copy(dst, src[first*width:][:len(dst)])
	case stride == 0 && width == 4:
		simd.Fill(floats(dst), floats(src)[first])
	case stride == 0:
		for done := copy(dst, src[first*width:][:width]); done < len(dst); done *= 2 {
			copy(dst[done:], dst[:done])
		}
	case width == 1:
		gather(dst, src, first, stride)
	case width == 2:
		gather(simd.As[uint16](dst), simd.As[uint16](src), first, stride)
	case width == 4:
		gather(floats(dst), floats(src), first, stride)
	default:
		gather(simd.As[int64](dst), simd.As[int64](src), first, stride)
	}
}

func gather[T any](dst, src []T, first, stride int) {
	for i := range dst {
		dst[i] = src[first+i*stride]
	}
}

// longest returns the loop with the most steps, and the count of elements that all of them cover.
func longest(loops []loop) (index, total int) {
	total = 1
	for a, l := range loops {
		total *= l.size
		if l.size > loops[index].size {
			index = a
		}
	}
	return index, total
}

// signedBytes returns a tensor's bytes, with each element of 4 bits widened to a byte.
func signedBytes(t *npu.Tensor) []byte {
	packed := t.Bytes()
	if t.DType().Bits() != 4 {
		return packed
	}
	wide, widened := memory.Must[byte](2*len(packed)), widenedNibbles(t.DType())
	for i, b := range packed {
		wide[2*i], wide[2*i+1] = widened[b&0xf], widened[b>>4]
	}
	return wide
}

// widenedNibbles gives the byte that holds each code of a 4-bit type.
func widenedNibbles(dtype npu.DType) (widened [16]byte) {
	var values [16]float32
	dtype.LoadFloat32s(values[:], []byte{0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe}, 0)
	held(dtype).StoreFloat32s(widened[:], 0, values[:])
	return widened
}

func packNibbles(dtype npu.DType, wide []byte) []byte {
	var codes [256]byte
	for code, b := range widenedNibbles(dtype) {
		codes[b] = byte(code)
	}
	packed := memory.Must[byte]((len(wide) + 1) / 2)
	for i, b := range wide {
		packed[i/2] |= codes[b] << (i % 2 * 4)
	}
	return packed
}
