package simd

import "testing"

func TestPackFollowsTheLayout(t *testing.T) {
	f := newFixture(t)
	dst := make([]byte, 1<<14)
	for range 300 {
		bits, k, n := 4<<f.IntN(2), 1+f.IntN(150), 1+f.IntN(70)
		src := newMatrix(f.alloc, k, n, func() int8 { return f.weight() >> (8 - bits) })
		w := Pack(dst, bits, k, n, src.data, src.stride)
		w.check()
		if &w.Data[0] != &dst[0] {
			t.Fatal("dst was not reused")
		}
		for i := range k {
			for j, want := range src.row(i) {
				if got := element(w, i, j); got != want {
					t.Fatalf("%d bits, %dx%d: element (%d,%d) = %d, want %d", bits, k, n, i, j, got, want)
				}
			}
		}
	}
}
