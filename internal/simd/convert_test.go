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
	steps := append([]float32(nil), floats...)
	RoundToSteps(steps)
	for i, x := range floats {
		if RoundToSteps(floats[i : i+1]); math.Float32bits(steps[i]) != math.Float32bits(floats[i]) {
			t.Fatalf("%v rounds to %v, want %v", x, steps[i], floats[i])
		}
	}
}
