package ref

import (
	"math"
	"math/rand/v2"
	"testing"

	"npulab/internal/simd"
	"npulab/npu"
)

// The first operand takes every 16-bit value.
func TestQuickHalvesGiveTheDefinitionsValues(t *testing.T) {
	random, w := rand.New(rand.NewPCG(1, 2)), new(workspace)
	check := func(name string, from, to npu.DType) {
		op := npu.LookupOp(name)
		in := []strided{{dtype: from}, {dtype: from}}[:op.Arity()]
		for first := 0; first < 1<<16; first += chunk {
			x, y := make([]byte, from.Bytes(chunk)), make([]byte, from.Bytes(chunk))
			for i := range simd.As[uint16](x) {
				simd.As[uint16](x)[i], simd.As[uint16](y)[i] = uint16(first+i), uint16(random.Uint32())
			}
			var values [2][chunk]float64
			for i, f := range []chunkFunction{operatorFunction(op, to, in), operatorFunction(op.Plain(), to, in)} {
				out := make([]byte, to.Bytes(chunk))
				f(out, [3][]byte{x, y}, w)
				to.Decode(values[i][:], out, 0)
			}
			for i, got := range values[0] {
				if want := values[1][i]; math.Float64bits(got) != math.Float64bits(want) && !(math.IsNaN(got) && math.IsNaN(want)) {
					t.Fatalf("%s from %v to %v, element %d: %v, want %v", name, from, to, first+i, got, want)
				}
			}
		}
	}
	for _, half := range []npu.DType{npu.F16, npu.BF16} {
		for _, name := range []string{"Add", "Sub", "Mul", "Div", "Max", "Min", "Relu", "Exp", "Tanh", "Silu", "Gelu", "GeluTanh"} {
			check(name, half, half)
		}
		check("Cast", half, npu.F32)
		check("Cast", npu.F32, half)
	}
	check("Cast", npu.F16, npu.BF16)
}
