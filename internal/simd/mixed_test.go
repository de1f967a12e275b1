package simd

import (
	"fmt"
	"testing"
)

func TestMatMulMixedFollowsItsDefinition(t *testing.T) {
	f := newFixture(t)
	for range 60 {
		bits, m, k, n := 4<<f.IntN(2), 1+f.IntN(2)*f.IntN(80), 1+f.IntN(200), 1+f.IntN(100)
		group := []int{0, 3, 32, 100, 1000}[f.IntN(5)]
		f.guards = nil
		a := newMatrix(f.alloc, m, k, f.float)
		w, weight := f.weights(bits, k, n)
		scales := newMatrix(f.alloc, (k-1)/max(group, 1)+1, n, f.float)
		dot := func(sum float32, i, j, lo, hi int) float32 {
			for p := lo; p < hi; p++ {
				sum = fma(a.row(i)[p], float32(weight(p, j)), sum)
			}
			return sum
		}
		checkProduct(f, fmt.Sprintf("%d bits, %dx%dx%d, group %d", bits, m, k, n, group), newMatrix(f.alloc, m, n, f.float),
			func(i, j int, c float32) float32 {
				if group == 0 {
					return dot(c, i, j, 0, k)
				}
				for p := 0; p < k; p += group {
					c += float32(dot(0, i, j, p, min(p+group, k)) * scales.row(p / group)[j])
				}
				return c
			},
			func(c []float32, ldc int) {
				MatMulMixed(c, ldc, a.data, a.stride, m, w, scales.data, scales.stride, group)
			})
	}
}

func BenchmarkW4A16GEMV(b *testing.B) {
	const size, group = 4096, 128
	w := Pack(nil, 4, size, size, make([]int8, size*size), size)
	a, c, scales := make([]float32, size), make([]float32, size), make([]float32, size*size/group)
	eachPath(func() {
		b.Run(active.String(), func(b *testing.B) {
			for b.Loop() {
				MatMulMixed(c, size, a, size, 1, w, scales, size, group)
			}
		})
	})
}
