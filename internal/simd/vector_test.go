package simd

import (
	"fmt"
	"math"
	"testing"
)

func TestMatMulPanel(t *testing.T) {
	f := newFixture(t)
	for m := 1; m <= 14; m++ {
		for n := PanelWidth; n <= MaxPanel; n += PanelWidth {
			k := []int{1, 7, 130, 520}[f.IntN(4)]
			a, b := newMatrix(f.alloc, 1, 200, f.float).data, newMatrix(f.alloc, 1, k*n, f.float).data
			rows, columns := f.Perm(100)[:m], make([]int, k)
			for i := range columns {
				columns[i] = f.IntN(100)
			}
			checkProduct(f, fmt.Sprint(m, n, k), newMatrix(f.alloc, m, n, f.float), func(i, j int, _ float32) (c float32) {
				for p, column := range columns {
					c = fma(a[rows[i]+column], b[p*n+j], c)
				}
				return c
			}, func(c []float32, ldc int) { MatMulPanel(c, ldc, a, rows, columns, b, n) })
		}
	}
}

func TestMatMulPanelRefusesStrayOffsets(t *testing.T) {
	for _, offsets := range [][2]int{{-1, 1}, {1, -1}, {4, 0}, {2, 2}, {1, math.MaxInt}} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("the offsets %v were taken", offsets)
				}
			}()
			MatMulPanel(make([]float32, 16), 16, make([]float32, 4), offsets[:1], offsets[1:], make([]float32, 16), 16)
		}()
	}
}

var awkward = []float64{0, math.Copysign(0, -1), 1, -1, 1.0 / 3, 1e-42, 3e38, math.Inf(1), math.Inf(-1), math.NaN()}

func TestBinary(t *testing.T) {
	f := newFixture(t)
	value := func() float32 { return float32(awkward[f.IntN(len(awkward))]) }
	for op := Add; op <= MulAdd; op++ {
		for _, n := range []int{1, 8, 13, 2003} {
			x, y := newMatrix(f.alloc, 1, n, value).data, newMatrix(f.alloc, 1, n, value).data
			checkProduct(f, fmt.Sprint("operation ", op), newMatrix(f.alloc, 1, n, f.float), func(_, i int, c float32) float32 {
				x, y := float64(x[i]), float64(y[i])
				return float32([]float64{x + y, x - y, x * y, x / y, max(x, y), min(x, y), float64(c) + float64(float32(x*y)), float64(fma(float32(x), float32(y), c))}[op])
			}, func(c []float32, _ int) { op.Apply(c, x, y) })
		}
	}
}

func TestCurve(t *testing.T) {
	f, calls := newFixture(t), 0
	curve := NewCurve(func(x float64) float64 { calls++; return math.Tanh(x) }, -8, 8)
	x := newMatrix(f.alloc, 1, 50_011, func() float32 { return 3 * f.float() }).data
	for i, v := range awkward {
		x[i] = float32(v)
	}
	checkProduct(f, "tanh", newMatrix(f.alloc, 1, len(x), f.float),
		func(_, i int, _ float32) float32 { return float32(math.Tanh(float64(x[i]))) },
		func(c []float32, _ int) { calls = 0; curve.Apply(c, x) })
	if bestPath() != twin && calls > len(x)/5 {
		t.Errorf("the function was called %d times for %d values", calls, len(x))
	}
}

func TestFillAndAbsMax(t *testing.T) {
	f := newFixture(t)
	for n := 1; n <= 40; n++ {
		checkProduct(f, "fill", newMatrix(f.alloc, 1, n, f.float), func(int, int, float32) float32 { return -2.5 }, func(c []float32, _ int) { Fill(c, -2.5) })
		x, want := newMatrix(f.alloc, 1, n, f.float).data, 0.0
		x[f.IntN(n)] = float32(awkward[n%len(awkward)])
		for _, v := range x {
			want = max(want, math.Abs(float64(v)))
		}
		checkProduct(f, "the largest magnitude", newMatrix(f.alloc, 1, 1, f.float),
			func(int, int, float32) float32 { return float32(want) }, func(c []float32, _ int) { c[0] = AbsMax(x) })
	}
}
