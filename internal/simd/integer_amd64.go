//go:build !noasm

package simd

var int32Kernels = [...]func(dst, x, y *int32, n int){
	Add: addInt32sAVX2, Sub: subInt32sAVX2, Mul: mulInt32sAVX2, Max: maxInt32sAVX2, Min: minInt32sAVX2,
}

func (op Binary) applyInt32Vectors(dst, x, y []int32) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		int32Kernels[op](&dst[0], &x[0], &y[0], n)
	}
	return n
}

func toInt32Vectors(dst []int32, src []float32) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		toInt32AVX2(&dst[0], &src[0], n)
	}
	return n
}

func fromInt32Vectors(dst []float32, src []int32) int {
	n := wholeVectors(len(dst))
	if n > 0 {
		fromInt32AVX2(&dst[0], &src[0], n)
	}
	return n
}

func roundVectorsTwice(dst, x, multiplier, shift []int32) int {
	var strays [8]uint32
	n := wholeVectors(len(dst))
	if n > 0 {
		roundTwiceAVX2(&dst[0], &x[0], &multiplier[0], &shift[0], n, &strays)
	}
	if strays != [8]uint32{} {
		return 0
	}
	return n
}
