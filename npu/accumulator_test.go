package npu

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"npulab/internal/simd"
)

func TestRoundAgreesWithBigFloat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for dtype, precision := range map[DType]uint{BF16: 8, F16: 11, F32: 24} {
		for mode, peer := range map[Rounding]big.RoundingMode{NearestEven: big.ToNearestEven, NearestAway: big.ToNearestAway, TowardZero: big.ToZero} {
			for range 3000 {
				x := float32(random.IntN(1<<14)-1<<13) / 64 // many are ties
				want, _ := new(big.Float).SetMode(peer).SetPrec(precision).SetFloat64(float64(x)).Float32()
				rules, y := Accumulator{Result: dtype, Rounding: mode, Stepwise: true}, []float32{0}
				if rules.AddGroup(y, []float32{x}, 1); rules.Round(x) != want || y[0] != want {
					t.Fatalf("%v to %v, %v: got %v and %v, want %v", x, dtype, peer, rules.Round(x), y[0], want)
				}
			}
		}
	}
	if got := (Accumulator{Result: F16, Rounding: TowardZero}).Round(-1e6); got != -65504 {
		t.Errorf("truncating -1e6 to f16 gives %v", got)
	}
}

func TestAccumulateAtTheLimits(t *testing.T) {
	for _, c := range []struct {
		rules              Accumulator
		sum, product, want int64
		overflows          bool
	}{
		{Accumulator{Bits: 16}, 32766, 1, 32767, false},
		{Accumulator{Bits: 16}, 32767, 1, -32768, true},
		{Accumulator{Bits: 16}, -32767, -1, -32768, false},
		{Accumulator{Bits: 16, Saturates: true}, -32767, -2, -32768, true},
		{Accumulator{Bits: 32, Saturates: true}, math.MaxInt32, 5, math.MaxInt32, true},
	} {
		if got, overflows := c.rules.Accumulate(c.sum, c.product); got != c.want || overflows != c.overflows {
			t.Errorf("%+v: got %d, %v", c, got, overflows)
		}
	}
	// 1,024 products of -8 and -128 come to 2^20, one more than 21 bits hold.
	if p := (Product{Accumulator: Accumulator{Bits: 21}}).Of(I8, I4); p.Within(1023).Bits != 0 || p.Within(1024).Bits != 21 {
		t.Error("21 bits should hold 1,023 products, and not 1,024")
	}
}

func TestQuantizeIsTheOperator(t *testing.T) {
	random, x, q := rand.New(rand.NewPCG(3, 4)), make([]float32, 500), make([]int8, 500)
	for _, size := range []float64{0, 1e-40, 1e-3, 1, 1e30} {
		for i := range x {
			x[i] = float32(float64(random.IntN(509)-254) * size)
		}
		scale := simd.Quantize(q, x)
		for i := range x {
			if want := LookupOp("Quantize").Binary(float64(x[i]), float64(scale)); float64(q[i]) != want {
				t.Fatalf("%v in steps of %v is %d, want %v", x[i], scale, q[i], want)
			}
		}
	}
}
