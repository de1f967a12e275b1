package layout

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"npulab/internal/simd"
	"npulab/npu"
)

// As reads storage as numbers. Addresses are aligned, and the supported machines are little-endian.
func As[T int8 | uint16 | int32 | float32](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// HalfOf returns the format of F16 or BF16.
func HalfOf(t npu.DType) (h simd.Half, ok bool) {
	if t == npu.F16 {
		return simd.F16, true
	}
	return simd.BF16, t == npu.BF16
}

// convert copies n consecutive elements that cannot move as bytes.
func (c *Copier) convert(to int, src []byte, from, n int) {
	dst, dstType, srcType := c.dst.Data, c.dst.DType, c.src.DType
	switch {
	case dstType == npu.F32 && widen(As[float32](dst)[to:to+n], srcType, src, from):
	case srcType == npu.F32 && narrow(dst, dstType, to, As[float32](src)[from:from+n]):
	case srcType == npu.I4 && dstType == npu.I4 && (to|from|n)&1 == 0:
		copy(dst[to/2:(to+n)/2], src[from/2:(from+n)/2])
	case srcType == npu.I4 && dstType == npu.I4:
		for i := range n {
			setNibble(dst, to+i, nibble(src, from+i))
		}
	case srcType == npu.I4 && dstType == npu.I8:
		unpackNibbles(dst[to:to+n], src, from)
	default:
		c.values = slices.Grow(c.values[:0], n)[:n]
		srcType.Decode(c.values, src, from)
		dstType.Encode(dst, to, c.values)
	}
}

func nibble(data []byte, i int) int8 { return int8(data[i>>1]<<(4-i&1<<2)) >> 4 }

func unpackNibbles(dst []byte, src []byte, first int) {
	i := 0
	for ; first&1 == 0 && i+8 <= len(dst); i += 8 {
		x := uint64(binary.LittleEndian.Uint32(src[(first+i)/2:]))
		x = (x | x<<16) & 0x0000ffff0000ffff
		x = (x | x<<8) & 0x00ff00ff00ff00ff
		x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
		binary.LittleEndian.PutUint64(dst[i:], x|x&0x0808080808080808*0x1e) // which spreads the signs
	}
	for ; i < len(dst); i++ {
		dst[i] = byte(nibble(src, first+i))
	}
}

func setNibble(data []byte, i int, v int8) {
	shift := i & 1 << 2
	data[i>>1] = data[i>>1]&(0xf0>>shift) | byte(v)&0xf<<shift
}

// widen fills dst, if it has a quick way to.
func widen(dst []float32, from npu.DType, src []byte, first int) bool {
	switch h, isHalf := HalfOf(from); {
	case isHalf:
		h.Widen(dst, As[uint16](src)[first:first+len(dst)])
	case from == npu.I8:
		for i, v := range As[int8](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	case from == npu.I4:
		for i := range dst {
			dst[i] = float32(nibble(src, first+i))
		}
	case from == npu.I32:
		for i, v := range As[int32](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	default:
		return false
	}
	return true
}

// narrow stores src, if it has a quick way to.
func narrow(dst []byte, to npu.DType, first int, src []float32) bool {
	switch h, isHalf := HalfOf(to); {
	case isHalf:
		h.Narrow(As[uint16](dst)[first:first+len(src)], src)
	case to == npu.I8:
		simd.NarrowToBytes(As[int8](dst)[first:first+len(src)], src)
	default:
		return false
	}
	return true
}
