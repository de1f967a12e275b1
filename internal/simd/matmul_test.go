package simd

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestProductsMatchTheirDefinitions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		bits, m, k, n, group := 4<<r.IntN(2), 1+r.IntN(5), 1+r.IntN(40), 1+r.IntN(40), 1+r.IntN(20)
		a, b, scales := make([]int8, m*k), make([]int8, k*n), make([]float32, k*n)
		af := make([]float32, m*k)
		for i := range a {
			a[i], af[i] = int8(r.Int()), r.Float32()
		}
		for i := range b {
			b[i], scales[i] = int8(r.Int())>>(8-bits), r.Float32()
		}
		wantI, wantS, wantF := make([]int32, m*n), make([]float32, m*n), make([]float32, m*n)
		for at := range wantI {
			i, j, sum := at/n, at%n, int32(0)
			for p := range k {
				sum += int32(a[i*k+p]) * int32(b[p*n+j])
				wantF[at] += float32(af[i*k+p] * scales[p*n+j])
				if (p+1)%group == 0 || p == k-1 {
					wantI[at] += sum
					wantS[at] += float32(float32(sum) * scales[p/group*n+j])
					sum = 0
				}
			}
		}
		w := Pack(nil, bits, k, n, b, n)
		gotI, gotS, gotF := make([]int32, m*n), make([]float32, m*n), make([]float32, m*n)
		MatMulInt(gotI, n, a, k, m, w, new(Scratch))
		MatMulScaled(gotS, n, a, k, m, w, scales, n, group, new(Scratch))
		MatMulF32(gotF, n, af, k, scales, n, m, n, k)
		if !slices.Equal(gotI, wantI) || !slices.Equal(gotS, wantS) || !slices.Equal(gotF, wantF) {
			t.Fatalf("wrong product: %d bits, %dx%dx%d, group %d", bits, m, k, n, group)
		}
	}
}
