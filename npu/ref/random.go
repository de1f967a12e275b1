package ref

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"

	"npulab/npu"
)

// Randn returns an F32 tensor of standard normal values. A seed gives the same
// bits on every machine and Go version.
func Randn(seed int, shape ...int) *npu.Tensor {
	t := call("Randn").zeros(npu.F32, shape)
	// PCG's stream is fixed by its definition; rand's NormFloat64 and math.Log
	// may differ between machines. In this file, a conversion around a product
	// keeps it from being fused with a sum.
	source := seeded(seed)
	uniform := func() float64 { return float64(int64(source.Uint64())>>11) / (1 << 52) }
	for rest := floats(t.Bytes()); len(rest) > 0; {
		// Marsaglia's polar method.
		x, y := uniform(), uniform()
		s := float64(x*x) + float64(y*y)
		if s == 0 || s >= 1 {
			continue
		}
		scale := math.Sqrt(-2 * portableLog(s) / s)
		rest = rest[copy(rest, []float32{float32(x * scale), float32(y * scale)}):]
	}
	return t
}

func seeded(seed int) *rand.PCG { return rand.NewPCG(uint64(seed), 0x9e3779b97f4a7c15) }

// Rand returns an F32 tensor of values spread evenly over [0, 1).
func Rand(seed int, shape ...int) *npu.Tensor {
	t, source := call("Rand").zeros(npu.F32, shape), seeded(seed)
	for i := range t.Len() {
		floats(t.Bytes())[i] = float32(source.Uint64()>>40) / (1 << 24)
	}
	return t
}

// RandInt returns an I64 tensor of integers from low up to, but not including, high.
func RandInt(seed, low, high int, shape ...int) *npu.Tensor {
	const c call = "RandInt"
	if low >= high {
		c.fail("there is no integer from %d up to %d", low, high)
	}
	t, source := c.zeros(npu.I64, shape), seeded(seed)
	for i := range t.Len() {
		offset, _ := bits.Mul64(source.Uint64(), uint64(high-low))
		binary.LittleEndian.PutUint64(t.Bytes()[8*i:], uint64(low)+offset)
	}
	return t
}

// portableLog sums the series of 2·atanh((m-1)/(m+1)), to well below float32's precision.
func portableLog(x float64) float64 {
	m, exponent := math.Frexp(x)
	z := (m - 1) / (m + 1)
	sum := 0.0
	for odd := 19.0; odd > 0; odd -= 2 {
		sum = float64(sum*(z*z)) + 1/odd
	}
	return float64(2*z*sum) + float64(float64(exponent)*math.Ln2)
}
