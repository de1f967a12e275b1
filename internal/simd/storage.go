package simd

import "unsafe"

// Chunk is a number of float32 values that stays in the first-level cache while several operations work on it.
const Chunk = 1 << 11

// As reads storage as numbers. Addresses are aligned, and the supported machines are little-endian.
func As[T int8 | int16 | uint16 | int32 | int64 | float32 | float64](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// Bytes returns the storage of x.
func Bytes[T ~uint64 | float32](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(x[0])))
}

// Nibble returns element i of packed 4-bit integers.
func Nibble(data []byte, i int) int8 { return int8(data[i>>1]<<(4-i&1<<2)) >> 4 }
