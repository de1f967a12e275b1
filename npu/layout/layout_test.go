package layout

import (
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
)

// contents reads a view of the tensor 0, 1, 2, ... in row-major order.
func contents(t *testing.T, l Layout, stored int) []float64 {
	t.Helper()
	counting := make([]float64, stored)
	for i := range counting {
		counting[i] = float64(i)
	}
	source, _ := npu.FromValues(npu.I32, counting, stored)
	result, _ := npu.Zeros(npu.I32, l.Shape()...)
	if lo, hi := l.Span(); lo < 0 || hi > stored {
		t.Fatalf("%v spans %d to %d of %d", l, lo, hi, stored)
	}
	from, to := Whole(source.Bytes(), npu.I32, l), Whole(result.Bytes(), npu.I32, Dense(l.Shape()...))
	new(Copier).Copy(&to, &from)
	return result.Float64s()
}

func TestViews(t *testing.T) {
	ok := func(l Layout, expressible bool) Layout {
		if !expressible {
			t.Fatalf("no layout, from %v", l)
		}
		return l
	}
	padded := ok(Dense(4).Pad(0, 1, 1, -1))
	transposed := Dense(2, 3).Transpose([]int{1, 0})
	for _, c := range []struct {
		view   Layout
		stored int
		want   []float64
	}{
		{transposed, 6, []float64{0, 3, 1, 4, 2, 5}},
		{ok(transposed.Reshape(6)), 6, []float64{0, 3, 1, 4, 2, 5}},
		{Dense(2, 1).Broadcast([]int{2, 2, 2}), 2, []float64{0, 0, 1, 1, 0, 0, 1, 1}},
		{ok(padded.Unfold(0, 2, 3, 3, 1)), 4, []float64{-1, 0, 1, 2, 3, -1}},
		{ok(ok(Dense(4).Unfold(0, 2, 2, 1, 2)).Pad(1, 0, 1, 9)), 4, []float64{0, 2, 9, 1, 3, 9}},
		{ok(padded.Pad(0, 1, 0, -1)), 4, []float64{-1, -1, 0, 1, 2, 3, -1}},
	} {
		if got := contents(t, c.view, c.stored); !slices.Equal(got, c.want) {
			t.Errorf("%v holds %v, want %v", c.view, got, c.want)
		}
	}
	if _, expressible := transposed.Reshape(2, 3); expressible {
		t.Error("a reshape cut a digit unevenly")
	}
	if _, expressible := padded.Pad(0, 1, 1, 5); expressible {
		t.Error("a layout has two fills")
	}
}

func TestRuns(t *testing.T) {
	windows, _ := Dense(100).Unfold(0, 98, 3, 1, 1)
	for _, c := range []struct {
		layout        Layout
		extent        []int
		elements, run int
	}{
		{Dense(8, 16), []int{4, 16}, 64, 64},
		{Dense(8, 16), []int{4, 5}, 20, 5},
		{Dense(8, 16), []int{8, 1}, 8, 1},
		{Dense(8, 16).Transpose([]int{1, 0}), []int{5, 4}, 20, 5},
		{Dense(1, 16).Broadcast([]int{8, 16}), []int{8, 16}, 16, 16},
		{windows, []int{10, 3}, 30, 10},
		{Panels(4, 1, 256, 64, 256), []int{1, 128, 32}, 128 * 32, 128 * 16},
		{Panels(4, 1, 256, 64, 128), []int{1, 128, 32}, 128 * 32, 128 * 32},
	} {
		if elements, run := c.layout.Runs(c.extent); elements != c.elements || run != c.run {
			t.Errorf("%v of %v: %d elements in runs of %d, want %d and %d", c.extent, c.layout, elements, run, c.elements, c.run)
		}
	}
}

// The digits of Panels must describe the very bytes that the SIMD package packs.
func TestPanelsAgreeWithPacking(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i, dtype := range []npu.DType{npu.I4, npu.I8, npu.I4, npu.I8} {
		values := make([]float64, 2*19*37)
		for i := range values {
			values[i] = float64(r.IntN(16) - 8)
		}
		plain, _ := npu.FromValues(dtype, values, 2, 19, 37)
		l := Panels(dtype.Bits(), 2, 19, 37, []int{19, 8}[i/2])
		_, length := l.Span()
		packed := make([]byte, dtype.Bytes(length))
		PackPanels(packed, l, dtype, plain.Bytes())
		back, _ := npu.Zeros(dtype, 2, 19, 37)
		from, to := Whole(packed, dtype, l), Whole(back.Bytes(), dtype, Dense(2, 19, 37))
		if new(Copier).Copy(&to, &from); !from.Panels || !slices.Equal(back.Float64s(), values) {
			t.Errorf("%v weights do not read back", dtype)
		}
	}
}
