package simd

import (
	"math"
	"strings"
	"testing"
)

func TestEveryTileShape(t *testing.T) {
	t.Logf("the best path here is %v", bestPath())
	f := newFixture(t)
	for m := 1; m <= 13; m++ {
		for n := 1; n <= 81; n++ {
			f.checkAll(m, 1+f.IntN(40), n, 8*(1+f.IntN(3)))
		}
	}
}

func TestEveryDepthAndGroup(t *testing.T) {
	f := newFixture(t)
	for k := 1; k <= 140; k++ {
		for _, group := range []int{1, 3, 4, 8, 12, 32, 40, 128, k, k + 1, math.MaxInt} {
			f.checkPacked(4<<f.IntN(2), 1+f.IntN(7), k, 1+f.IntN(70), group)
		}
	}
}

// These sizes cross the limits at which the work is cut up to suit the caches.
func TestLargeProducts(t *testing.T) {
	f := newFixture(t)
	f.checkAll(133, 4099, 3, 128)
	f.checkAll(1, 1000, 1100, 96)
	f.checkFloat(7, 300, 333)
	f.checkFloat(771, 260, 70)
}

// Extremes are where a 16-bit step would saturate.
func TestExtremeIntegers(t *testing.T) {
	f := newFixture(t)
	for _, a := range []int8{-128, 127} {
		for _, w := range []int8{-128, 127} {
			f.activation, f.weight = func() int8 { return a }, func() int8 { return w }
			for _, m := range []int{1, 7} {
				f.checkPacked(4, m, 600, 65, 256)
				f.checkPacked(8, m, 600, 65, 256)
			}
			f.checkPacked(8, 1, 300_000, 2, 300_000) // wraps int32
		}
	}
}

func TestSpecialFloats(t *testing.T) {
	f := newFixture(t)
	special := []float64{0, math.Copysign(0, -1), 1, -1, 1e-42, 1e-20, 3e38, math.Inf(1), math.Inf(-1), math.NaN()}
	f.float = func() float32 { return float32(special[f.IntN(len(special))]) }
	for k := 1; k <= 9; k++ {
		f.checkAll(9, k, 70, 8)
	}
}

func TestEmptyProductsChangeNothing(t *testing.T) {
	for _, size := range [][3]int{{0, 2, 2}, {2, 0, 2}, {2, 2, 0}} {
		m, k, n := size[0], size[1], size[2]
		a, ones := []int8{1, 1, 1, 1}, []float32{1, 1, 1, 1}
		w := Pack(nil, 4, k, n, a, 2)
		var ints [4]int32
		var floats [4]float32
		MatMulInt(ints[:], 2, a, 2, m, w, nil)
		MatMulScaled(floats[:], 2, a, 2, m, w, ones, 2, 8, nil)
		MatMulF32(floats[:], 2, ones, 2, ones, 2, m, n, k)
		if ints != [4]int32{} || floats != [4]float32{} {
			t.Errorf("%v: got %v and %v", size, ints, floats)
		}
	}
}

func TestBadArgumentsPanic(t *testing.T) {
	a, ints, floats := make([]int8, 16), make([]int32, 16), make([]float32, 16)
	w := Pack(nil, 8, 4, 4, a, 4)
	cut := w
	cut.Data = w.Data[:63]
	for want, call := range map[string]func(){
		"a has 15":          func() { MatMulInt(ints, 4, a[:15], 4, 4, w, nil) },
		"c has 15":          func() { MatMulInt(ints[:15], 4, a, 4, 4, w, nil) },
		"63 bytes":          func() { MatMulInt(ints, 4, a, 4, 4, cut, nil) },
		"stride -4":         func() { MatMulInt(ints, -4, a, 4, 4, w, nil) },
		"hold 5 x 4":        func() { MatMulInt(ints, 4, a, math.MaxInt/2+1, 5, w, nil) }, // the offset wraps to 0
		"bits, not 0":       func() { MatMulInt(ints, 4, a, 4, 4, Weights{}, nil) },
		"scales has 7":      func() { MatMulScaled(floats, 4, a, 4, 4, w, floats[:7], 4, 3, nil) },
		"1 row, not 0":      func() { MatMulScaled(floats, 4, a, 4, 4, w, floats, 4, 0, nil) },
		"b has 15":          func() { MatMulF32(floats, 4, floats, 4, floats[:15], 4, 4, 4, 4) },
		"src has 15":        func() { Pack(nil, 4, 4, 4, a[:15], 4) },
		"or 8 bits, not 16": func() { Pack(nil, 16, 4, 4, a, 4) },
	} {
		if got, _ := ending(call).panicked.(string); !strings.Contains(got, want) {
			t.Errorf("got panic %q, want one with %q", got, want)
		}
	}
}

func TestProductsDoNotAllocate(t *testing.T) {
	const m, k, n = 25, 301, 70
	a, b := make([]int8, m*k), make([]float32, k*n)
	ints, floats := make([]int32, m*n), make([]float32, m*n)
	var s Scratch
	for _, bits := range []int{4, 8} {
		w := Pack(nil, bits, k, n, make([]int8, k*n), n)
		eachPath(func() {
			allocs := testing.AllocsPerRun(2, func() {
				MatMulInt(ints, n, a, k, m, w, &s)
				MatMulScaled(floats, n, a, k, m, w, b, n, 32, &s)
				MatMulF32(floats, n, b, k, b, n, m, n, k)
			})
			if allocs != 0 {
				t.Errorf("%d bits on %v: %v allocations", bits, active, allocs)
			}
		})
	}
}
