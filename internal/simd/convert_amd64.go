//go:build !noasm

package simd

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

//go:noescape
func widenF16AVX2(dst *float32, src *uint16, n int)

//go:noescape
func widenBF16AVX2(dst *float32, src *uint16, n int)

//go:noescape
func narrowF16AVX2(dst *uint16, src *float32, n int)

//go:noescape
func narrowBF16AVX2(dst *uint16, src *float32, n int)

//go:noescape
func roundToStepsAVX2(dst, src *float32, n int)
