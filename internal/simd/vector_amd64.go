//go:build !noasm

package simd

import (
	"math"
	"math/bits"
)

// applyVectors does as many elements as fill whole vectors, and returns their number.
func (op Binary) applyVectors(dst, x, y []float32) int {
	n := len(dst) &^ 7
	if n == 0 || active == twin {
		return 0
	}
	binaryKernels[op](&dst[0], &x[0], &y[0], n)
	return n
}

var binaryKernels = [...]func(dst, x, y *float32, n int){
	Add: addAVX2, Sub: subAVX2, Mul: mulAVX2, Div: divAVX2, Max: maxAVX2, Min: minAVX2, AddProduct: addProductAVX2, MulAdd: mulAddAVX2,
}

func (c *Curve) applyVectors(dst, x []float32) int {
	n := len(dst) &^ 7
	if n == 0 || active == twin {
		return 0
	}
	var sure [128]uint8
	table := &c.pieces().terms[0][0]
	// The function's last result is kept, since a softmax's masked scores all miss the pieces with the same value.
	last, result := int64(-1), float32(0)
	for first, count := 0, 0; first < n; first += count {
		switch count = min(n-first, 8*len(sure)); {
		case active == avx2:
			curve8AVX2(&dst[first], &x[first], count, table, &sure[0])
		case count >= 32:
			count &^= 31
			curve32AVX512(&dst[first], &x[first], count, table, &sure[0])
		default:
			curve8AVX512(&dst[first], &x[first], count, table, &sure[0])
		}
		for v, mask := range sure[:count/8] {
			for left := ^mask; left != 0; left &= left - 1 {
				i := first + 8*v + bits.TrailingZeros8(left)
				if now := int64(math.Float32bits(x[i])); now != last {
					last, result = now, float32(c.f(float64(x[i])))
				}
				dst[i] = result
			}
		}
	}
	return n
}
