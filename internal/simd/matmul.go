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

// MatMulInt16 is [MatMulInt] for 16-bit activations, with exact 64-bit sums.
func MatMulInt16(c []int64, ldc int, a []int16, lda, m int, w Weights, s *Scratch) {
	// An element is 256*high + low + 128, with both in int8. A row of ones gives the last term.
	const band, depth = 32, 1 << 16 // so many products of int8 stay in int32
	for lo := 0; lo < w.K; lo += depth {
		part := w
		part.K, part.Data = min(depth, w.K-lo), w.Data[w.blocks(lo)*blockBytes:]
		k, n, most := part.K, w.N, 2*min(band, m)+1
		bytes, sums := make([]int8, most*k), make([]int32, most*n)
		for p := range k {
			bytes[p] = 1
		}
		for top := 0; top < m; top += band {
			rows := min(band, m-top)
			for i := range rows {
				high, low := bytes[(2*i+1)*k:][:k], bytes[(2*i+2)*k:][:k]
				for p, x := range a[(top+i)*lda+lo:][:k] {
					high[p], low[p] = int8(x>>8), int8(x^0x80)
				}
			}
			clear(sums)
			MatMulInt(sums, n, bytes, k, 2*rows+1, part, s)
			for i := range rows {
				out, high, low := c[(top+i)*ldc:][:n], sums[(2*i+1)*n:][:n], sums[(2*i+2)*n:][:n]
				for j, ones := range sums[:n] {
					out[j] += 256*int64(high[j]) + int64(low[j]) + 128*int64(ones)
				}
			}
		}
	}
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
