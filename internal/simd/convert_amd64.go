//go:build !noasm

package simd

import (
	"math"
	"slices"
)

// wholeVectors returns how many of n elements the kernels below can take. Every processor with AVX2 has F16C.
func wholeVectors(n int) int {
	if active == twin {
		return 0
	}
	return n &^ 7
}

func (h Half) widenVectors(dst []float32, src []uint16) int {
	n := wholeVectors(len(dst))
	switch {
	case n == 0:
	case h == F16:
		widenF16AVX2(&dst[0], &src[0], n)
	default:
		widenBF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func (h Half) narrowVectors(dst []uint16, src []float32) int {
	n := wholeVectors(len(dst))
	switch {
	case n == 0:
	case h == F16:
		narrowF16AVX2(&dst[0], &src[0], n)
	default:
		narrowBF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func roundVectorsToSteps(x []float32) int {
	n := wholeVectors(len(x))
	if n > 0 {
		roundToStepsAVX2(&x[0], &x[0], n)
	}
	return n
}

func narrowVectorsToBytes(dst []int8, src []float32) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		narrowToBytesAVX2(&dst[0], &src[0], n)
	}
	return n
}

func absMaxVectors(x []float32) (bits uint32, n int) {
	var lanes [8]uint32
	if n = wholeVectors(len(x)); n > 0 {
		absMaxAVX2(&lanes, &x[0], n)
	}
	return slices.Max(lanes[:]), n
}

func fillVectors(x []float32, value float32) int {
	n := wholeVectors(len(x))
	if n > 0 {
		fillAVX2(&x[0], n, math.Float32bits(value))
	}
	return n
}

func toFloat64Vectors(dst []float64, src []float32) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		toFloat64AVX2(&dst[0], &src[0], n)
	}
	return n
}

func toFloat32Vectors(dst []float32, src []float64) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		toFloat32AVX2(&dst[0], &src[0], n)
	}
	return n
}
