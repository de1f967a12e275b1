package ref

import (
	"flag"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"npulab/internal/simd"
	"npulab/npu"
)

var everyFloat = flag.Bool("everyfloat", false, "try the quick functions on every float32 from 2^-27 to 32, which takes minutes")

func TestCurvesKeepTheDefinedBits(t *testing.T) {
	first, end, stride := uint64(0), uint64(1<<31), uint64(9973)
	if *everyFloat {
		first, end, stride = uint64(math.Float32bits(0x1p-27)), uint64(math.Float32bits(32)), 1
	}
	xs, ys := make([]float32, chunk), make([]float32, chunk)
	for _, name := range []string{"Exp", "Sigmoid", "Tanh", "Erf", "Gelu", "GeluTanh", "Silu"} {
		op := npu.LookupOp(name)
		define := op.Unary
		for bits := first; bits < end; {
			for i := 0; i < len(xs); i, bits = i+2, bits+stride {
				xs[i], xs[i+1] = math.Float32frombits(uint32(bits)), -math.Float32frombits(uint32(bits))
			}
			op.Apply(npu.Elements{DType: npu.F32, Data: simd.Bytes(ys)}, npu.Elements{DType: npu.F32, Data: simd.Bytes(xs)})
			for i, x := range xs {
				if want := float32(define(float64(x))); math.Float32bits(ys[i]) != math.Float32bits(want) && !(ys[i] != ys[i] && want != want) {
					t.Fatalf("%s(%v) = %v, want %v", name, x, ys[i], want)
				}
			}
		}
	}
}

// F64 takes none of the quick paths, and rounding its result gives the definition.
func TestFloat32PathsKeepTheDefinedBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	awkward := []float64{0, math.Copysign(0, -1), 1e-42, 3e38, math.Inf(1), math.Inf(-1), math.NaN()}
	for trial := range 20 {
		g := npu.NewGraph("g")
		draw := func(shape ...int) *npu.Value {
			values := Randn(random.Int(), shape...).Float64s()
			for range len(values) * (trial % 4) / 100 {
				values[random.IntN(len(values))] = awkward[random.IntN(len(awkward))]
			}
			x, _ := npu.FromValues(npu.F32, values, shape...)
			return g.Const("", x)
		}
		m, n := 1+random.IntN(70), 1+random.IntN(70)
		x, y := draw(m, n), npu.Transpose(draw(n, m))
		for name, f := range map[string]func(x, y *npu.Value) *npu.Value{
			"Add": npu.Add, "Sub": npu.Sub, "Mul": npu.Mul, "Div": npu.Div, "Max": npu.Max, "Min": npu.Min,
			"Relu":  func(x, _ *npu.Value) *npu.Value { return npu.ReLU(x) },
			"Pow":   func(x, _ *npu.Value) *npu.Value { return npu.Pow(x, g.Scalar(x.DType(), 2)) },
			"Where": func(x, y *npu.Value) *npu.Value { return npu.Where(npu.Cast(npu.ReLU(x), npu.Bool), x, y) },
			"rows":  func(x, _ *npu.Value) *npu.Value { return npu.ReduceMax(x, 1) },
			"cols":  func(_, y *npu.Value) *npu.Value { return npu.ReduceMin(y, 1) },
		} {
			got, _ := Eval(f(x, y))
			want, _ := Eval(npu.Cast(f(npu.Cast(x, npu.F64), npu.Cast(y, npu.F64)), npu.F32))
			if c := Compare(got, want); !c.Identical {
				t.Errorf("%s on %dx%d:\n%v", name, m, n, c)
			}
		}
	}
}

func TestIntegerDotIsExactPastFloat32(t *testing.T) {
	const k = 5001
	g := npu.NewGraph("g")
	x := npu.Broadcast(g.Scalar(npu.I8, 127), 1, k)
	if got, err := Eval(npu.Dot(x, npu.Transpose(x), nil, 0)); err != nil || got.Float64s()[0] != 127*127*k {
		t.Errorf("got %v, %v", got, err)
	}
}

func linear(w *npu.Tensor) *npu.Graph {
	g := npu.NewGraph("linear")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 1, 512), npu.Transpose(npu.Cast(g.Const("w", w), npu.F32))))
	return g
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestWeightsArePreparedOnceAndThenFreed(t *testing.T) {
	feed := npu.Feed{"x": Randn(1, 1, 512)}
	w, _ := Randn(2, 4096, 512).Cast(npu.BF16)
	first, err := Run(linear(w), feed)
	if err != nil {
		t.Fatal(err)
	}
	var again npu.Feed
	if bytes := allocated(func() { again, _ = Run(linear(w), feed) }); bytes > 1<<20 || !Compare(again["y"], first["y"]).Identical {
		t.Errorf("a second graph on the same weights allocated %d bytes, and gave\n%v", bytes, Compare(again["y"], first["y"]))
	}
	other, _ := Randn(3, 4096, 512).Cast(npu.BF16)
	if y, _ := Run(linear(other), feed); Compare(y["y"], first["y"]).Cosine > 0.5 {
		t.Error("other weights gave the same result")
	}
	for tries := 0; cachedBytes.Load() >= 4*4096*512; tries++ {
		if tries == 500 {
			t.Fatalf("%d bytes stay cached for weights that are gone", cachedBytes.Load())
		}
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
	}
}

func TestPatchesAndBroadcastsAreNotStored(t *testing.T) {
	g := npu.NewGraph("g")
	x := g.Input("x", npu.F32, 1, 16, 128, 128) // 1 MiB, and 49 MiB as patches
	g.Output("conv", npu.Conv(x, g.Const("w", Randn(1, 16, 16, 7, 7)), nil, npu.Window{Pads: []int{3, 3, 3, 3}}))
	g.Output("sum", npu.ReduceSum(npu.Broadcast(x, 49, 16, 128, 128), 0))
	feed := npu.Feed{"x": Randn(2, 1, 16, 128, 128)}
	var err error
	if bytes := allocated(func() { _, err = Run(g, feed) }); err != nil || bytes > 24<<20 {
		t.Errorf("%d bytes were allocated (%v)", bytes, err)
	}
}

func TestLaterRunsLeaveResultsAloneAndSeeNewOutputs(t *testing.T) {
	g := npu.NewGraph("g")
	x := g.Input("x", npu.F32, 64, 64)
	g.Output("y", npu.Neg(npu.Neg(x)))
	a, b := Randn(1, 64, 64), Randn(2, 64, 64)
	first, _ := Run(g, npu.Feed{"x": a})
	second, _ := Run(g, npu.Feed{"x": b})
	g.Output("y", npu.Neg(x))
	third, _ := Run(g, npu.Feed{"x": b})
	if !Compare(first["y"], a).Identical || !Compare(second["y"], b).Identical || Compare(third["y"], b).Cosine > -0.99 {
		t.Error("a result is wrong")
	}
}

func TestMaxSeesEveryPlaceOfARow(t *testing.T) {
	for n := 1; n <= 130; n++ {
		for place := range n {
			row, g := make([]float64, n), npu.NewGraph("")
			row[place] = 1
			x, _ := npu.FromValues(npu.F32, row, n)
			got, err := Eval(npu.ReduceMax(g.Const("row", x)))
			if err != nil || got.Float64s()[0] != 1 {
				t.Fatalf("a 1 at place %d of %d gives %v, %v", place, n, got, err)
			}
		}
	}
}
