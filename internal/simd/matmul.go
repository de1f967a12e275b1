package simd

import (
	"fmt"
	"math/bits"
)

// MatMulInt multiplies the m x w.K matrix a by w:
//
//	c[i*ldc+j] += sum over k of a[i*lda+k] * w[k,j]
//
// The result is exact in wrapping int32, for the whole range of int8.
func MatMulInt(c []int32, ldc int, a []int8, lda, m int, w Weights, s *Scratch) {
	w.check()
	checkMatrix("a", len(a), m, w.K, lda)
	checkMatrix("c", len(c), m, w.N, ldc)
	if m == 0 || w.N == 0 || w.K == 0 {
		return
	}
	matMulInt(c, ldc, a, lda, m, &w, s)
}

// MatMulScaled multiplies the m x w.K matrix a by w, whose rows have a scale
// for each column and each run of group rows; the last run may be short. For
// each group g in order, with sum its exact int32 dot product:
//
//	c[i*ldc+j] += float32(float32(sum) * scales[g*lds+j])
//
// A group that is less than w.K and not a multiple of 8 may be slow.
func MatMulScaled(c []float32, ldc int, a []int8, lda, m int, w Weights, scales []float32, lds, group int, s *Scratch) {
	w.check()
	checkMatrix("a", len(a), m, w.K, lda)
	checkMatrix("c", len(c), m, w.N, ldc)
	if group < 1 {
		panic(fmt.Sprintf("simd: a group has at least 1 row, not %d", group))
	}
	if m == 0 || w.N == 0 || w.K == 0 {
		return
	}
	group = min(group, w.K)
	checkMatrix("scales", len(scales), ceilDiv(w.K, group), w.N, lds)
	matMulScaled(c, ldc, a, lda, m, &w, scales, lds, group, s)
}

// MatMulF32 multiplies the m x k matrix a by the k x n matrix b. For each k in
// order, with one rounding, so that splitting k into tiles keeps the bits:
//
//	c[i*ldc+j] += a[i*lda+k] * b[k*ldb+j]
func MatMulF32(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	checkMatrix("a", len(a), m, k, lda)
	checkMatrix("b", len(b), k, n, ldb)
	checkMatrix("c", len(c), m, n, ldc)
	if m == 0 || n == 0 || k == 0 {
		return
	}
	matMulF32(c, ldc, a, lda, b, ldb, m, n, k)
}

// checkMatrix stands in for the bounds checks that assembly lacks.
func checkMatrix(name string, length, rows, cols, stride int) {
	if !fits(length, rows, cols, stride) {
		panic(fmt.Sprintf("simd: %s has %d elements, which do not hold %d x %d with row stride %d",
			name, length, rows, cols, stride))
	}
}

// fits reports whether length elements hold a rows x cols matrix.
func fits(length, rows, cols, stride int) bool {
	if rows|cols|stride < 0 {
		return false
	}
	if rows == 0 || cols == 0 {
		return true
	}
	overflow, lastRow := bits.Mul(uint(rows-1), uint(stride))
	return overflow == 0 && cols <= length && lastRow <= uint(length-cols)
}
