package simd

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

const benchSide, benchGroup = 4096, 128

func randomInts(n, bits int) []int8 {
	r, values := rand.New(rand.NewPCG(uint64(n), 1)), make([]int8, n)
	for i := range values {
		values[i] = int8(r.Int()) >> (8 - bits)
	}
	return values
}

func randomFloats(n int) []float32 {
	r, values := rand.New(rand.NewPCG(uint64(n), 2)), make([]float32, n)
	for i := range values {
		values[i] = r.Float32() - 0.5
	}
	return values
}

// measure times op, which does macs multiply-adds, and returns its seconds.
func measure(b *testing.B, macs int, op func()) float64 {
	for b.Loop() {
		op()
	}
	seconds := b.Elapsed().Seconds() / float64(b.N)
	b.ReportMetric(float64(macs)/seconds/1e9, "GMAC/s")
	return seconds
}

// benchPaths times op on each path, after a peer if there is one.
func benchPaths(b *testing.B, macs int, op func(), peerName string, peer func()) {
	var peerSeconds float64
	if peer != nil {
		b.Run(peerName, func(b *testing.B) { peerSeconds = measure(b, macs, peer) })
	}
	eachPath(func() {
		b.Run(active.String(), func(b *testing.B) {
			if seconds := measure(b, macs, op); peerSeconds > 0 {
				b.ReportMetric(peerSeconds/seconds, "x-"+peerName)
			}
		})
	})
}

// plainGEMV is W4A8 as one would first write it. Each output has a row of
// nibbles, two to a byte, and a row of scales.
func plainGEMV(c []float32, a []int8, nibbles []byte, scales []float32, group int) {
	groups := len(a) / group
	for j := range c {
		for g := range groups {
			sum := plainDot(a[g*group:][:group], nibbles[(j*groups+g)*group/2:][:group/2])
			c[j] += float32(float32(sum) * scales[j*groups+g])
		}
	}
}

// Inlined, this loop loses registers to its caller and is slower.
//
//go:noinline
func plainDot(a []int8, nibbles []byte) (sum int32) {
	for p, pair := range nibbles {
		sum += int32(a[2*p])*int32(int8(pair<<4)>>4) + int32(a[2*p+1])*int32(int8(pair)>>4)
	}
	return sum
}

func BenchmarkW4A8GEMV(b *testing.B) {
	const k, n, groups = benchSide, benchSide, benchSide / benchGroup
	a, values, scales := randomInts(k, 8), randomInts(k*n, 4), randomFloats(groups*n)
	w := Pack(nil, 4, k, n, values, n)
	nibbles, plainScales := make([]byte, k*n/2), make([]float32, len(scales))
	for j := range n {
		for p := range k {
			nibbles[(j*k+p)/2] |= byte(values[p*n+j]) & 0xf << (p % 2 * 4)
		}
		for g := range groups {
			plainScales[j*groups+g] = scales[g*n+j]
		}
	}
	got, want := make([]float32, n), make([]float32, n)
	var s Scratch
	packed := func() { MatMulScaled(got, n, a, k, 1, w, scales, n, benchGroup, &s) }
	plain := func() { plainGEMV(want, a, nibbles, plainScales, benchGroup) }
	packed()
	plain()
	if !slices.Equal(got, want) {
		b.Fatal("the plain loop computes something else")
	}
	benchPaths(b, k*n, packed, "plain", plain)
}

func benchScaled(b *testing.B, m, k, n int) {
	a, w := randomInts(m*k, 8), Pack(nil, 4, k, n, randomInts(k*n, 4), n)
	c, scales := make([]float32, m*n), randomFloats(ceilDiv(k, benchGroup)*n)
	var s Scratch
	benchPaths(b, m*k*n, func() { MatMulScaled(c, n, a, k, m, w, scales, n, benchGroup, &s) }, "", nil)
}

func BenchmarkW4A8Rows128(b *testing.B) { benchScaled(b, 128, benchSide, benchSide) }

func benchSizes(b *testing.B, sizes [][3]int, bench func(b *testing.B, m, k, n int)) {
	for _, s := range sizes {
		b.Run(fmt.Sprintf("%dx%dx%d", s[0], s[1], s[2]), func(b *testing.B) { bench(b, s[0], s[1], s[2]) })
	}
}

func BenchmarkW4A8Tiles(b *testing.B) {
	benchSizes(b, [][3]int{{1, 8, 1}, {16, 32, 16}, {32, 128, 32}, {256, 4096, 512}}, benchScaled)
}

func BenchmarkW8A8(b *testing.B) {
	benchSizes(b, [][3]int{{1, benchSide, benchSide}, {128, benchSide, benchSide}}, func(b *testing.B, m, k, n int) {
		a, w, c := randomInts(m*k, 8), Pack(nil, 8, k, n, randomInts(k*n, 8), n), make([]int32, m*n)
		var s Scratch
		benchPaths(b, m*k*n, func() { MatMulInt(c, n, a, k, m, w, &s) }, "", nil)
	})
}

// Gonum uses every core, so compare with -cpu 1.
func BenchmarkF32(b *testing.B) {
	sizes := [][3]int{{16, 16, 16}, {768, 768, 768}, {1, benchSide, benchSide}, {16, 2048, 2048}, {128, 2048, 2048}}
	benchSizes(b, sizes, func(b *testing.B, m, k, n int) {
		x, y, c := randomFloats(m*k), randomFloats(k*n), make([]float32, m*n)
		benchPaths(b, m*k*n, func() { MatMulF32(c, n, x, k, y, n, m, n, k) }, "gonum", func() {
			gonum.Implementation{}.Sgemm(blas.NoTrans, blas.NoTrans, m, n, k, 1, x, k, y, n, 1, c, n)
		})
	})
}

func BenchmarkPack(b *testing.B) {
	for _, bits := range []int{4, 8} {
		b.Run(fmt.Sprint(bits, "bits"), func(b *testing.B) {
			values := randomInts(benchSide*benchSide, bits)
			b.SetBytes(int64(len(values)))
			var w Weights
			for b.Loop() {
				w = Pack(w.Data, bits, benchSide, benchSide, values, benchSide)
			}
		})
	}
}
