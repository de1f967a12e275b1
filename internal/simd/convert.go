package simd

import (
	"math"
	"slices"

	"github.com/x448/float16"
)

// Half is a 16-bit floating-point format.
type Half int

// The formats.
const (
	F16 Half = iota
	BF16
)

// Widen sets each dst[i] to the value of src[i].
func (h Half) Widen(dst []float32, src []uint16) {
	for i := h.widenVectors(dst, src[:len(dst)]); i < len(dst); i++ {
		if h == F16 {
			dst[i] = float16.Frombits(src[i]).Float32()
		} else {
			dst[i] = math.Float32frombits(uint32(src[i]) << 16)
		}
	}
}

// Narrow sets each dst[i] to src[i], rounded to nearest even.
func (h Half) Narrow(dst []uint16, src []float32) {
	for i := h.narrowVectors(dst, src[:len(dst)]); i < len(dst); i++ {
		switch bits := math.Float32bits(src[i]); {
		case h == F16:
			dst[i] = float16.Fromfloat32(src[i]).Bits()
		case math.IsNaN(float64(src[i])):
			dst[i] = uint16(bits>>16 | 0x40)
		default:
			dst[i] = uint16((bits + 0x7fff + bits>>16&1) >> 16)
		}
	}
}

// Round rounds each value to the format.
func (h Half) Round(x []float32) {
	var halves [256]uint16
	for part := range slices.Chunk(x, len(halves)) {
		h.Narrow(halves[:len(part)], part)
		h.Widen(part, halves[:])
	}
}

// RoundToSteps rounds each value to the nearest even integer within ±127. NaN and -0 become 0.
func RoundToSteps(x []float32) {
	for i := roundVectorsToSteps(x); i < len(x); i++ {
		if v := float64(x[i]); math.IsNaN(v) {
			x[i] = 0
		} else {
			x[i] = float32(int8(math.RoundToEven(max(-127, min(127, v)))))
		}
	}
}

// NarrowToBytes sets each dst[i] to src[i], truncated and wrapped. NaN and the infinities become 0.
func NarrowToBytes(dst []int8, src []float32) {
	for i := narrowVectorsToBytes(dst, src[:len(dst)]); i < len(dst); i++ {
		if dst[i] = 0; src[i] > math.MinInt32 && src[i] < math.MaxInt32 { // any larger float is a multiple of 256
			dst[i] = int8(int32(src[i]))
		}
	}
}

// ToFloat64 sets each dst[i] to src[i].
func ToFloat64(dst []float64, src []float32) {
	for i := toFloat64Vectors(dst, src[:len(dst)]); i < len(dst); i++ {
		dst[i] = float64(src[i])
	}
}

// ToFloat32 sets each dst[i] to src[i], rounded to nearest even.
func ToFloat32(dst []float32, src []float64) {
	for i := toFloat32Vectors(dst, src[:len(dst)]); i < len(dst); i++ {
		dst[i] = float32(src[i])
	}
}
