package simd

import (
	"math"
	"testing"
)

// One element at a time takes the Go twin, and a whole array the assembly.
func TestConversionsAgreeWithTheirTwins(t *testing.T) {
	var halves []uint16
	var floats []float32
	for high := range uint32(1 << 16) {
		halves = append(halves, uint16(high))
		for _, low := range []uint32{0, 1, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001} { // the ties of both formats, and beside them
			floats = append(floats, math.Float32frombits(high<<16|low))
		}
	}
	for _, h := range []Half{F16, BF16} {
		wide, narrow := make([]float32, len(halves)), make([]uint16, len(floats))
		h.Widen(wide, halves)
		h.Narrow(narrow, floats)
		for i, got := range wide {
			if h.Widen(wide[i:i+1], halves[i:]); math.Float32bits(got) != math.Float32bits(wide[i]) {
				t.Fatalf("format %d widens %#x to %v, want %v", h, halves[i], got, wide[i])
			}
		}
		for i, got := range narrow {
			if h.Narrow(narrow[i:i+1], floats[i:]); got != narrow[i] {
				t.Fatalf("format %d narrows %v to %#x, want %#x", h, floats[i], got, narrow[i])
			}
		}
	}
	doubles, singles := make([]float64, len(floats)), make([]float32, len(floats))
	ToFloat64(doubles, floats)
	for i, got := range doubles {
		if math.Float64bits(got) != math.Float64bits(float64(floats[i])) {
			t.Fatalf("%v widens to %v", floats[i], got)
		}
		doubles[i] = math.Float64frombits(math.Float64bits(got) + uint64(1<<28+i%3-1)) // a tie, or beside one
	}
	ToFloat32(singles, doubles)
	for i, got := range singles {
		if math.Float32bits(got) != math.Float32bits(float32(doubles[i])) {
			t.Fatalf("%v narrows to %v", doubles[i], got)
		}
	}
	bytes := make([]int8, len(floats))
	NarrowToBytes(bytes, floats)
	for i, got := range bytes {
		want := int8(0)
		if low := math.Mod(math.Trunc(float64(floats[i])), 256); !math.IsNaN(low) {
			want = int8(int(low))
		}
		if NarrowToBytes(bytes[i:i+1], floats[i:]); got != want || bytes[i] != want {
			t.Fatalf("%v narrows to %d and %d, want %d", floats[i], got, bytes[i], want)
		}
	}
	steps := append([]float32(nil), floats...)
	RoundToSteps(steps)
	for i, x := range floats {
		if RoundToSteps(floats[i : i+1]); math.Float32bits(steps[i]) != math.Float32bits(floats[i]) {
			t.Fatalf("%v rounds to %v, want %v", x, steps[i], floats[i])
		}
	}
}
