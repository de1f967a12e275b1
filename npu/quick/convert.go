package quick

import (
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

// Load fills dst from the elements of src, from number first on, rounded to float32.
func Load(dst []float32, from npu.DType, src []byte, first int) {
	switch h, isHalf := HalfOf(from); {
	case isHalf:
		h.Widen(dst, As[uint16](src)[first:first+len(dst)])
	case from == npu.F32:
		copy(dst, As[float32](src)[first:])
	case from == npu.I8:
		for i, v := range As[int8](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	case from == npu.I4:
		for i := range dst {
			dst[i] = float32(Nibble(src, first+i))
		}
	case from == npu.I32:
		for i, v := range As[int32](src)[first : first+len(dst)] {
			dst[i] = float32(v)
		}
	case from == npu.Bool:
		for i, v := range src[first : first+len(dst)] {
			dst[i] = float32(min(v, 1))
		}
	default:
		var space [64]npu.Word
		for lo := 0; lo < len(dst); lo += len(space) {
			words := space[:min(len(space), len(dst)-lo)]
			from.Load(words, src, first+lo)
			npu.F32.Convert(words, words, from)
			simd.ToFloat32(dst[lo:lo+len(words)], npu.Float64sOf(words))
		}
	}
}

// Store rounds src to a type, and writes it to dst from element number first on.
func Store(dst []byte, to npu.DType, first int, src []float32) {
	switch h, isHalf := HalfOf(to); {
	case isHalf:
		h.Narrow(As[uint16](dst)[first:first+len(src)], src)
	case to == npu.F32:
		copy(As[float32](dst)[first:], src)
	case to == npu.I8:
		simd.NarrowToBytes(As[int8](dst)[first:first+len(src)], src)
	default:
		var space [64]float64
		for lo := 0; lo < len(src); lo += len(space) {
			wide := space[:min(len(space), len(src)-lo)]
			simd.ToFloat64(wide, src[lo:])
			to.Encode(dst, first+lo, wide)
		}
	}
}

// Nibble returns element i of packed I4.
func Nibble(data []byte, i int) int8 { return int8(data[i>>1]<<(4-i&1<<2)) >> 4 }
