package sim_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/test/synth"
)

// extremeIntegers draws from a signed type's whole range, and often from its ends.
func extremeIntegers(r *rand.Rand, dtype npu.DType, shape ...int) *npu.Tensor {
	values, half := make([]float64, npu.Shape(shape).Len()), 1<<(dtype.Bits()-1)
	for i := range values {
		values[i] = float64([]int{-half, half - 1, r.IntN(2*half) - half}[r.IntN(3)])
	}
	return must(npu.FromValues(dtype, values, shape...))
}

func with16BitPairs(bits int) *devices.Device {
	d := must(devices.Get("systolic"))
	m := d.Units["array"].Matrix
	m.AccumulatorBits, m.Types = bits, append(m.Types, devices.MatrixType{A: npu.I16, B: npu.I8})
	return d
}

func TestProductsOf16BitActivationsAreExact(t *testing.T) {
	for seed, size := range [][3]int{{1, 1, 1}, {70, 1300, 37}, {2, 70000, 3}, {5, 33, 130}} {
		r, m, k, n := synth.Rand(seed), size[0], size[1], size[2]
		x, w := extremeIntegers(r, npu.I16, m, k), extremeIntegers(r, []npu.DType{npu.I4, npu.I8}[seed%2], k, n)
		g := npu.NewGraph("sums")
		in, weights := g.Input("x", npu.I16, m, k), g.Const("w", w)
		g.Output("y", npu.MatMul(in, weights))
		g.Output("grouped", npu.QMatMul(in, nil, weights, g.Const("scales", ref.Randn(1, (k+23)/24, n)), 24))
		got := agree(t, must(compiler.Compile(g, with16BitPairs(48))), npu.Feed{"x": x}).Outputs["y"]
		want := ref.MatMul(ref.AsType(x, npu.I64), ref.AsType(w, npu.I64))
		if got.DType() != npu.I64 || !slices.Equal(got.Float64s(), want.Float64s()) {
			t.Errorf("%v: got %v, want %v", size, got, want)
		}
	}
}

func TestConvolutionsOf16BitActivations(t *testing.T) {
	r := synth.Rand(1)
	x, window := extremeIntegers(r, npu.I16, 1, 4, 9, 9), npu.Window{Pads: []int{1, 1, 1, 1}, Groups: 2}
	w, g := extremeIntegers(r, npu.I8, 6, 2, 3, 3), npu.NewGraph("conv")
	in, weights := g.Input("x", npu.I16, x.Shape()...), g.Const("w", w)
	g.Output("y", npu.Conv(in, weights, nil, window))
	g.Output("scaled", npu.QConv(in, nil, npu.Transpose(weights, 0, 2, 3, 1), g.Const("scales", ref.Randn(1, 6, 1)), nil, window, 0))
	g.Output("float", npu.Conv(npu.Cast(in, npu.F32), npu.Cast(weights, npu.F32), nil, window))
	for bits, exact := range map[int]bool{0: true, 20: false} {
		out := agree(t, must(compiler.Compile(g, with16BitPairs(bits), compiler.AllowOverflow())), npu.Feed{"x": x}).Outputs
		if cmp := ref.Compare(ref.AsType(out["y"], npu.F32), out["float"]); (cmp.SQNR > 50) != exact {
			t.Errorf("with %d bits: %v", bits, cmp)
		}
	}
}
