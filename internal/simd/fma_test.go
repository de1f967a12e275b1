package simd

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestFMARoundsOnce(t *testing.T) {
	r, twice := rand.New(rand.NewPCG(1, 2)), 0
	for range 50000 {
		// The product is a hair from half a unit in the last place of z, which may be subnormal.
		exponent, hair := r.IntN(200)-149, math.Ldexp(float64(1+r.IntN(3)), -23)
		z := float32(math.Ldexp(float64(r.IntN(1<<25)-1<<24), exponent))
		x, y := float32(math.Ldexp(1+hair, exponent/2)), float32(math.Ldexp(1-hair, exponent-exponent/2-1))
		exact := new(big.Float).SetPrec(400).Add(big.NewFloat(float64(x)*float64(y)), big.NewFloat(float64(z)))
		want, _ := exact.Float32()
		if got := fma(x, y, z); got != want {
			t.Fatalf("%x * %x + %x is %x, not %x", x, y, z, want, got)
		}
		if float32(math.FMA(float64(x), float64(y), float64(z))) != want {
			twice++
		}
	}
	if twice == 0 {
		t.Error("no case told one rounding from two")
	}
}
