package simd

// ApplyInt32s is [Binary.Apply] on integers, which wrap. It has Add, Sub, Mul, Max and Min.
func (op Binary) ApplyInt32s(dst, x, y []int32) {
	x, y = x[:len(dst)], y[:len(dst)]
	for i := op.applyInt32Vectors(dst, x, y); i < len(dst); i++ {
		switch op {
		case Add:
			dst[i] = x[i] + y[i]
		case Sub:
			dst[i] = x[i] - y[i]
		case Mul:
			dst[i] = x[i] * y[i]
		case Max:
			dst[i] = max(x[i], y[i])
		case Min:
			dst[i] = min(x[i], y[i])
		}
	}
}

// ToInt32 sets each dst[i] to src[i], which must be a whole number that fits.
func ToInt32(dst []int32, src []float32) {
	for i := toInt32Vectors(dst, src[:len(dst)]); i < len(dst); i++ {
		dst[i] = int32(src[i])
	}
}

// FromInt32 sets each dst[i] to src[i], rounded to nearest even.
func FromInt32(dst []float32, src []int32) {
	for i := fromInt32Vectors(dst, src[:len(dst)]); i < len(dst); i++ {
		dst[i] = float32(src[i])
	}
}

// RoundTwice does the first elements of a fixed-point product with gemmlowp's rounding, and returns how many. The rest
// are left to its twin, npu.Requantize, and so are all if a multiplier is negative or a shift is not from -31 to 0.
// dst may overlap no operand.
func RoundTwice(dst, x, multiplier, shift []int32) int {
	return roundVectorsTwice(dst, x[:len(dst)], multiplier[:len(dst)], shift[:len(dst)])
}
