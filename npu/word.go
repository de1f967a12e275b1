package npu

import (
	"math"
	"unsafe"

	"npulab/internal/simd"
)

// Word holds one element of any type exactly: a float as the bits of a float64, and an integer extended to 64 bits.
// Operators are defined on words.
type Word uint64

func floatWord(v float64) Word { return Word(math.Float64bits(v)) }

// Float64sOf returns the storage of words that hold floats.
func Float64sOf(words []Word) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(words))), len(words))
}

// Word returns v as an element of t, rounded as by [DType.Round].
func (t DType) Word(v float64) Word {
	if t.IsFloat() {
		return floatWord(t.Round(v))
	}
	return t.wrap(t.format().toBits(v))
}

// Float64 returns the value of an element of t. An integer beyond 2^53 is rounded.
func (t DType) Float64(w Word) float64 {
	switch {
	case t.IsFloat():
		return math.Float64frombits(uint64(w))
	case t == U64:
		return float64(w)
	}
	return float64(int64(w))
}

// wrap keeps the low bits of an integer, as t does.
func (t DType) wrap(bits uint64) Word {
	spare := 64 - t.Bits()
	switch {
	case t == Bool:
		return Word(min(bits, 1))
	case t.format().signed:
		return Word(int64(bits<<spare) >> spare)
	}
	return Word(bits << spare >> spare)
}

// Load fills dst from the little-endian elements of src, starting at element first.
func (t DType) Load(dst []Word, src []byte, first int) {
	if t.IsFloat() {
		t.Decode(Float64sOf(dst), src, first)
		return
	}
	for i, bits := 0, t.Bits(); i < len(dst); i++ {
		dst[i] = t.wrap(loadBits(src, first+i, bits))
	}
}

// Store writes elements of t to dst, starting at element first.
func (t DType) Store(dst []byte, first int, src []Word) {
	if t.IsFloat() {
		t.Encode(dst, first, Float64sOf(src))
		return
	}
	for i, bits := 0, t.Bits(); i < len(src); i++ {
		storeBits(dst, first+i, bits, uint64(src[i]))
	}
}

// Convert sets dst to the elements of src, whose type is from, as elements of t. The two may be one slice.
// One integer type wraps into another, and all else rounds as in [DType.Round].
func (t DType) Convert(dst, src []Word, from DType) {
	switch {
	case !from.IsFloat() && !t.IsFloat():
		for i, w := range src {
			dst[i] = t.wrap(uint64(w))
		}
	case from.IsFloat() && t == F32 && len(src) > 1:
		var narrow [256]float32
		for lo := 0; lo < len(src); lo += len(narrow) {
			n := min(len(narrow), len(src)-lo)
			simd.ToFloat32(narrow[:n], Float64sOf(src[lo:]))
			simd.ToFloat64(Float64sOf(dst[lo:lo+n]), narrow[:])
		}
	case from.IsFloat():
		for i, v := range Float64sOf(src) {
			dst[i] = t.Word(v)
		}
	case from == I64 && t.Accumulator() == F32: // by way of float64 it would round twice
		for i, w := range src {
			dst[i] = t.Word(float64(float32(int64(w))))
		}
	case from == U64 && t.Accumulator() == F32:
		for i, w := range src {
			dst[i] = t.Word(float64(float32(w)))
		}
	default:
		for i, w := range src {
			dst[i] = t.Word(from.Float64(w))
		}
	}
}
