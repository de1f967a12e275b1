package ref_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
)

func tensor(t testing.TB, dtype npu.DType, values []float64, shape ...int) *npu.Tensor {
	t.Helper()
	x, err := npu.FromValues(dtype, values, shape...)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

// These values are worked by hand from the rules in the package comment.
func TestBitExactRules(t *testing.T) {
	g := npu.NewGraph("rules")
	c := func(dtype npu.DType, shape npu.Shape, values ...float64) *npu.Value {
		return g.Const("", tensor(t, dtype, values, shape...))
	}
	const big, tiny = 1 << 24, 1.0 / (1 << 12)
	negativeZero := math.Copysign(0, -1)
	type s = npu.Shape
	for name, test := range map[string]struct {
		v    *npu.Value
		want []float64
	}{
		"a sum rounds at every step":  {npu.ReduceSum(c(npu.F32, s{2, 3}, big, 1, 1, 1, 1, big), 1), []float64{big, big + 2}},
		"a longer sum has lanes":      {npu.ReduceSum(npu.Pad(c(npu.F32, s{4}, 1, big, 1, -big), 0, 0, 28)), []float64{2}},
		"a short sum runs in order":   {npu.ReduceSum(c(npu.F32, s{2, 2}, 1, big, 1, -big)), []float64{0}},
		"f16 is summed in f32":        {npu.ReduceSum(c(npu.F16, s{3}, 2048, 1, 1)), []float64{2050}},
		"an integer sum wraps":        {npu.ReduceSum(c(npu.I8, s{2}, 100, 100)), []float64{-56}},
		"the identity is not rounded": {npu.ReduceMax(c(npu.I8, s{2}, -5, -3)), []float64{-3}},
		"a product is fused": {
			npu.Dot(c(npu.F32, s{1, 2}, -1, 1+tiny), c(npu.F32, s{2, 1}, 1, 1+tiny), nil, 0), []float64{2*tiny + tiny*tiny}},
		"a product starts from +0": {npu.Dot(c(npu.F32, s{1, 1}, negativeZero), c(npu.F32, s{1, 1}, 1), nil, 0), []float64{0}},
		"groups add in order": {
			npu.Dot(c(npu.I8, s{1, 5}, 1, 1, 2, 1, -1), c(npu.I4, s{5, 1}, 7, -6, 1, -1, 1), c(npu.F32, s{3, 1}, big, 1, big), 2), []float64{0}},
		"Pad rounds its value":    {npu.Pad(c(npu.I4, s{2}, -8, 7), 2.9, 1, 2), []float64{2, -8, 7, 2, 2}},
		"Transpose moves nibbles": {npu.Transpose(c(npu.I4, s{3, 3}, -8, 1, 2, 3, -4, 5, 6, 7, -1)), []float64{-8, 3, 6, 1, -4, 7, 2, 5, -1}},
		"Unfold":                  {npu.Unfold(c(npu.F16, s{6}, 0, 1, 2, 3, 4, 5), 0, 2, 2, 3), []float64{0, 3, 2, 5}},
		"both sides broadcast":    {npu.Sub(c(npu.I32, s{2, 1}, 10, 20), c(npu.I32, s{3}, 1, 2, 3)), []float64{9, 8, 7, 19, 18, 17}},
		"Quantize ties to even":   {npu.Quantize(c(npu.F32, s{4}, 1, 3, -999, 999), g.Scalar(npu.F32, 2)), []float64{0, 2, -127, 127}},
	} {
		got, err := ref.Eval(test.v)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if want := tensor(t, test.v.DType(), test.want, test.v.Shape()...); !slices.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("%s: got %v, want %v", name, got.Float64s(), test.want)
		}
	}
}

func TestViewsKeepBits(t *testing.T) {
	signallingNaN, one := []byte{1, 0, 0x80, 0x7f}, []byte{0, 0, 0x80, 0x3f}
	x, _ := npu.FromBytes(npu.F32, slices.Concat(one, signallingNaN, one, one), 2, 2)
	got, err := ref.Eval(npu.Transpose(npu.NewGraph("g").Const("x", x)))
	if err != nil || !slices.Equal(got.Bytes(), slices.Concat(one, one, signallingNaN, one)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestErrors(t *testing.T) {
	g := npu.NewGraph("g")
	x := g.Input("x", npu.F32, 2)
	one := g.Scalar(npu.F32, 1)
	for want, v := range map[string]*npu.Value{
		`depends on the input "x"`:            npu.Add(x, one),
		`"w" has a shape but no values`:       npu.Neg(g.ShapeOnly("w", npu.F32, 2)),
		`(Pad): a tensor of f32[`:             npu.Pad(npu.Reshape(one, 1, 1), 0, 0, 0, 1<<20, 1<<20),
		"elements of [2] do not fill shape [": npu.Reshape(x, 3),
		"no value":                            nil,
	} {
		if _, err := ref.Eval(v); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
	if _, err := ref.Run(nil, nil); err == nil {
		t.Error("a nil graph ran")
	}
}

func TestCancel(t *testing.T) {
	g := npu.NewGraph("g")
	g.Output("y", npu.Neg(g.Input("x", npu.F32, 2)))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ref.Run(g, npu.Feed{"x": ref.Randn(1, 2)}, ref.WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the context's", err)
	}
}

func TestEvalCostFollowsTheAncestors(t *testing.T) {
	allocations := func(others int) float64 {
		g := npu.NewGraph("g")
		w := g.Const("w", ref.Randn(1, 4, 4))
		for range others {
			npu.Neg(w)
		}
		v := npu.Transpose(w)
		return testing.AllocsPerRun(5, func() { _, _ = ref.Eval(v) })
	}
	if small, large := allocations(0), allocations(1000); large > small+5 {
		t.Errorf("%v allocations in a large graph, %v in a small one", large, small)
	}
}

func BenchmarkTransposeWeights(b *testing.B) {
	for _, dtype := range []npu.DType{npu.F32, npu.F16, npu.I8, npu.I4} {
		b.Run(dtype.String(), func(b *testing.B) {
			w, _ := ref.Randn(1, 4096, 4096).Cast(dtype)
			v := npu.Transpose(npu.NewGraph("g").Const("w", w))
			for b.Loop() {
				if _, err := ref.Eval(v); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
