package layout

import (
	"encoding/binary"
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

// convert copies n consecutive elements that cannot move as bytes.
func (c *Copier) convert(to int, src []byte, from, n int) {
	dst, dstType, srcType := c.dst.Data, c.dst.DType, c.src.DType
	switch {
	case dstType == npu.F32:
		srcType.LoadFloat32s(simd.As[float32](dst)[to:to+n], src, from)
	case srcType == npu.F32:
		dstType.StoreFloat32s(dst, to, simd.As[float32](src)[from:from+n])
	case srcType == dstType && srcType.Bits() == 4 && (to|from|n)&1 == 0:
		copy(dst[to/2:(to+n)/2], src[from/2:(from+n)/2])
	case srcType == dstType && srcType.Bits() == 4:
		for i := range n {
			setNibble(dst, to+i, simd.Nibble(src, from+i))
		}
	case srcType == npu.I4 && dstType == npu.I8:
		unpackNibbles(dst[to:to+n], src, from)
	case srcType.IsMinifloat() && dstType.IsFloat() && dstType.Bits() <= 16:
		c.floats = slices.Grow(c.floats[:0], n)[:n]
		srcType.LoadFloat32s(c.floats, src, from)
		dstType.StoreFloat32s(dst, to, c.floats)
	default:
		c.values = slices.Grow(c.values[:0], n)[:n]
		srcType.Load(c.values, src, from)
		dstType.Convert(c.values, c.values, srcType)
		dstType.Store(dst, to, c.values)
	}
}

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
		dst[i] = byte(simd.Nibble(src, first+i))
	}
}

func setNibble(data []byte, i int, v int8) {
	shift := i & 1 << 2
	data[i>>1] = data[i>>1]&(0xf0>>shift) | byte(v)&0xf<<shift
}
