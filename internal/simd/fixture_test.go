package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func (p path) String() string { return [...]string{"twin", "avx2", "vnni"}[p] }

// eachPath calls f with each path of this processor forced in turn.
func eachPath(f func()) {
	defer func(p path) { active = p }(active)
	for active = twin; active <= bestPath(); active++ {
		f()
	}
}

// An allocator places a matrix whose elements have the given size in bytes.
type allocator func(rows, cols, size int) (first unsafe.Pointer, stride int)

type matrix[T any] struct {
	data               []T
	rows, cols, stride int
}

func newMatrix[T any](alloc allocator, rows, cols int, value func() T) matrix[T] {
	first, stride := alloc(rows, cols, int(unsafe.Sizeof(*new(T))))
	m := matrix[T]{unsafe.Slice((*T)(first), (rows-1)*stride+cols), rows, cols, stride}
	for i := range rows {
		for j := range cols {
			m.row(i)[j] = value()
		}
	}
	return m
}

func (m matrix[T]) row(i int) []T { return m.data[i*m.stride:][:m.cols] }

// fixture checks products on every path against their definitions.
type fixture struct {
	*rand.Rand
	t                  *testing.T
	alloc              allocator
	activation, weight func() int8 // a 4-bit weight is the top half of one
	float              func() float32
	scratch            Scratch // shared, so that it holds stale values
	guards             [][]byte
}

const guardByte = 0x5a

func newFixture(t *testing.T) *fixture {
	f := &fixture{Rand: rand.New(rand.NewPCG(1, 2)), t: t}
	f.alloc = f.guarded
	f.activation = func() int8 { return int8(f.Int()) }
	f.weight = f.activation
	f.float = func() float32 { return float32(f.NormFloat64()) }
	return f
}

// guarded picks an alignment and a stride, and puts guards around each row.
func (f *fixture) guarded(rows, cols, size int) (unsafe.Pointer, int) {
	const margin = 256
	start, stride := margin+f.IntN(64)*size, cols+f.IntN(2)*f.IntN(20)
	mem := slices.Repeat([]byte{guardByte}, start+rows*stride*size+margin)
	from := 0
	for i := range rows {
		row := start + i*stride*size
		f.guards = append(f.guards, mem[from:row])
		from = row + cols*size
	}
	f.guards = append(f.guards, mem[from:])
	return unsafe.Pointer(&mem[start]), stride
}

// weights draws whole blocks, padding included, and decodes them by the
// formulas that define Weights.
func (f *fixture) weights(bits, k, n int) (Weights, func(k, n int) int32) {
	panels := newMatrix(f.alloc, ceilDiv(n, 16), ceilDiv(k, 32/bits)*64, func() byte {
		if bits == 4 {
			return byte(f.weight())&0xf0 | byte(f.weight())>>4
		}
		return byte(f.weight())
	})
	w := Weights{Bits: bits, K: k, N: n, PanelStride: panels.stride, Data: panels.data}
	return w, func(k, n int) int32 { return int32(element(w, k, n)) }
}

func element(w Weights, k, n int) int8 {
	b := int8(w.Data[n/16*w.PanelStride+k/(32/w.Bits)*64+n%16*4+k%4])
	switch {
	case w.Bits == 8:
		return b
	case k%8 < 4:
		return b << 4 >> 4
	default:
		return b >> 4
	}
}

func (f *fixture) checkAll(m, k, n, group int) {
	f.checkPacked(4, m, k, n, group)
	f.checkPacked(8, m, k, n, group)
	f.checkFloat(m, k, n)
}

func (f *fixture) checkPacked(bits, m, k, n, group int) {
	name := fmt.Sprintf("%d bits, %dx%dx%d, group %d", bits, m, k, n, group)
	f.guards = nil
	a := newMatrix(f.alloc, m, k, f.activation)
	w, weight := f.weights(bits, k, n)
	scales := newMatrix(f.alloc, (k-1)/group+1, n, f.float)
	dot := func(i, j, lo, hi int) (sum int32) {
		for p := lo; p < hi; p++ {
			sum += int32(a.row(i)[p]) * weight(p, j)
		}
		return sum
	}
	checkProduct(f, "MatMulInt: "+name, newMatrix(f.alloc, m, n, f.Int32),
		func(i, j int, c int32) int32 { return c + dot(i, j, 0, k) },
		func(c []int32, ldc int) { MatMulInt(c, ldc, a.data, a.stride, m, w, &f.scratch) })
	checkProduct(f, "MatMulScaled: "+name, newMatrix(f.alloc, m, n, f.float),
		func(i, j int, c float32) float32 {
			for g := range scales.rows {
				c += float32(float32(dot(i, j, g*group, min((g+1)*group, k))) * scales.row(g)[j])
			}
			return c
		},
		func(c []float32, ldc int) {
			MatMulScaled(c, ldc, a.data, a.stride, m, w, scales.data, scales.stride, group, &f.scratch)
		})
}

func (f *fixture) checkFloat(m, k, n int) {
	f.guards = nil
	a, b := newMatrix(f.alloc, m, k, f.float), newMatrix(f.alloc, k, n, f.float)
	checkProduct(f, fmt.Sprintf("MatMulF32: %dx%dx%d", m, k, n), newMatrix(f.alloc, m, n, f.float),
		func(i, j int, c float32) float32 {
			for p, x := range a.row(i) {
				c = fma(x, b.row(p)[j], c)
			}
			return c
		},
		func(c []float32, ldc int) { MatMulF32(c, ldc, a.data, a.stride, b.data, b.stride, m, n, k) })
}

func checkProduct[T int32 | float32](f *fixture, name string, c matrix[T], define func(i, j int, c T) T, run func(c []T, ldc int)) {
	var before, want []T
	for i := range c.rows {
		for j, v := range c.row(i) {
			before, want = append(before, v), append(want, define(i, j, v))
		}
	}
	eachPath(func() {
		for i := range c.rows {
			copy(c.row(i), before[i*c.cols:])
		}
		run(c.data, c.stride)
		for i := range c.rows {
			for j, got := range c.row(i) {
				if want := want[i*c.cols+j]; !sameBits(got, want) {
					f.t.Fatalf("%s on %v: c[%d,%d] = %v, want %v", name, active, i, j, got, want)
				}
			}
		}
		for _, guard := range f.guards {
			if slices.ContainsFunc(guard, func(b byte) bool { return b != guardByte }) {
				f.t.Fatalf("%s on %v wrote outside a row", name, active)
			}
		}
	})
}

// sameBits tells the two zeros apart, but not one NaN from another.
func sameBits[T int32 | float32](x, y T) bool {
	return *(*uint32)(unsafe.Pointer(&x)) == *(*uint32)(unsafe.Pointer(&y)) ||
		math.IsNaN(float64(x)) && math.IsNaN(float64(y))
}
