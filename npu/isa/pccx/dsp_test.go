package pccx

import (
	"math/rand/v2"
	"testing"
)

func TestPackingMatchesTheRTLVectors(t *testing.T) {
	for _, c := range []struct {
		hi, lo, x int8
		a, p      int64
	}{{3, -2, 5, 0x05FFFFE, 0x000001DFFFF6}, {-8, -8, -128, 0x6FFFFF8, 0x000080000400}, {-8, 7, 127, 0x7000007, 0xFFFF81000379}} {
		a := packWeights(c.hi, c.lo)
		if p := multiplyAdd(0, a, c.x); a&(1<<portABits-1) != c.a || p&(1<<portPBits-1) != c.p {
			t.Errorf("%+v: A is %#x and P %#x", c, a, p)
		}
	}
}

// Repeating one product is the worst case, so this covers every run of operands.
func TestPackedProductsEqualPlainOnesUpToTheDrain(t *testing.T) {
	wrongAtDrain := 0
	for operands := range 1 << 16 {
		wHi, wLo, x := int8(operands>>12)-8, int8(operands>>8&15)-8, int8(operands)
		a, p := packWeights(wHi, wLo), int64(0)
		for n := int32(1); n <= drainInterval; n++ {
			p = multiplyAdd(p, a, x)
			if hi, lo := unpackSums(p); hi == n*int32(wHi)*int32(x) && lo == n*int32(wLo)*int32(x) {
				continue
			}
			if wrongAtDrain++; n < drainInterval || x != -128 {
				t.Fatalf("%d products of (%d, %d) by %d unpack wrongly", n, wHi, wLo, x)
			}
		}
	}
	// Quantizing never gives -128. With it, a weight of -8 comes to 2^20 on the last product.
	if wrongAtDrain != 31 {
		t.Errorf("%d operands fail at the drain with -128, want 31", wrongAtDrain)
	}
}

func TestLongRowsAreDrained(t *testing.T) {
	const k = 5000
	random, x, pairs := rand.New(rand.NewPCG(1, 2)), make([]int8, k), make([]int64, 2*k)
	var got, want [3]int32
	for i := range x {
		w := [3]int8{-8, 7, int8(random.IntN(16) - 8)}
		x[i], pairs[2*i], pairs[2*i+1] = -127, packWeights(w[0], w[1]), packWeights(w[2], 0)
		for j := range want {
			want[j] += int32(w[j]) * int32(x[i])
		}
	}
	if packedProduct(got[:], x, pairs, make([]int64, 2)); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
