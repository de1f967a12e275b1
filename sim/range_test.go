package sim_test

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/precision"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

// graphOf builds a graph with the one input x.
func graphOf(x *npu.Tensor, build func(x *npu.Value, c func(any) *npu.Value) *npu.Value) (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("net")
	constant := func(value any) *npu.Value { return g.Const("", ref.AsType(value, npu.F32)) }
	g.Output("y", build(g.Input("x", x.DType(), x.Shape()...), constant))
	return g, npu.Feed{"x": x}
}

func layer(name string, x, w *npu.Value) *npu.Value {
	return x.Graph().ApplyNamed(name, "MatMul", nil, x, w)
}

func TestSensitiveChainsKeepTheirMeaning(t *testing.T) {
	type constant = func(any) *npu.Value
	mask := ref.Array([][]float32{{1, 1, 1, 0}, {0, 0, 0, 0}})
	for name, c := range map[string]struct {
		x     *npu.Tensor
		build func(*npu.Value, constant) *npu.Value
	}{
		"a mask times the lowest float": {mask, func(x *npu.Value, c constant) *npu.Value {
			return npu.Softmax(npu.Add(c(ref.Randn(1, 2, 4)), npu.Mul(npu.Sub(c(1), x), c(-math.MaxFloat32))), -1)
		}},
		"a mask among the weights": {ref.Randn(1, 2, 4), func(x *npu.Value, c constant) *npu.Value {
			return npu.Softmax(npu.Add(x, c(ref.Mul(ref.Sub(1, mask), -1e30))), -1)
		}},
		"a masked maximum": {mask, func(x *npu.Value, c constant) *npu.Value {
			return npu.Tanh(npu.Div(npu.ReduceMax(npu.Where(npu.Cast(x, npu.Bool), x, c(-1e9)), -1), c(1e9)))
		}},
		"an RMS norm of large values": {ref.Mul(ref.Randn(1, 4, 64), 300), func(x *npu.Value, c constant) *npu.Value {
			return npu.Div(x, npu.Sqrt(npu.Add(npu.ReduceMean(npu.Pow(x, c(2)), -1), c(1e-6))))
		}},
		"an RMS norm of small values": {ref.Mul(ref.Randn(1, 4, 64), 1e-6), func(x *npu.Value, c constant) *npu.Value {
			return npu.Mul(x, npu.Reciprocal(npu.Sqrt(npu.ReduceMean(npu.Mul(x, x), -1))))
		}},
		"normalizing a row of zeros": {mask, func(x *npu.Value, c constant) *npu.Value {
			return npu.Div(x, npu.Max(npu.Sqrt(npu.ReduceSum(npu.Mul(x, x), -1)), c(1e-12)))
		}},
		"the logarithm of a softmax": {ref.Mul(ref.Randn(1, 4, 16), 8), func(x *npu.Value, _ constant) *npu.Value { return npu.Log(npu.Softmax(x, -1)) }},
		"a sigmoid that is written out": {ref.Mul(ref.Randn(1, 16), 30), func(x *npu.Value, c constant) *npu.Value {
			return npu.Reciprocal(npu.Add(npu.Exp(npu.Neg(x)), c(1)))
		}},
		"angles from positions": {ref.Reshape(ref.Arange(3000, 3008), 8, 1), func(x *npu.Value, c constant) *npu.Value {
			angles := npu.MatMul(npu.Cast(x, npu.F32), c([][]float64{{1, 0.5, 0.1}}))
			return npu.Sin(npu.Concat(1, angles, angles))
		}},
		"a phase that accumulates": {ref.Full(440.0, 6000), func(x *npu.Value, c constant) *npu.Value {
			return npu.Sin(x.Graph().Apply("CumSum", npu.Attrs{"axis": 0}, npu.Div(x, c(3820))))
		}},
		"angles from a table and a base": {ref.Full(10000.0, 1, 1), func(x *npu.Value, c constant) *npu.Value {
			angles := npu.Mul(c(ref.Reshape(ref.Arange(4000, 4008), 8, 1)), npu.Exp(npu.Mul(npu.Log(x), c([]float64{-0.01, -0.1}))))
			return npu.Cos(npu.Gather(angles, x.Graph().Const("", ref.Arange(4)), 0))
		}},
		"Fourier features": {ref.Mul(ref.Rand(1, 8, 24), 1000), func(x *npu.Value, c constant) *npu.Value {
			return npu.Sin(npu.MatMul(x, c(ref.Randn(2, 24, 8))))
		}},
		"an id that is compared": {ref.Arange(30000.0, 30008.0), func(x *npu.Value, c constant) *npu.Value {
			return npu.Where(npu.Equal(npu.Abs(x), c(30001)), c(1), c(2))
		}},
		"quantizing to 16 bits": {ref.Array([]float32{0.25, 3.2767, 100}), func(x *npu.Value, c constant) *npu.Value {
			return npu.Cast(npu.Min(npu.Floor(npu.Div(x, c(1e-4))), c(32767)), npu.I16)
		}},
		"a difference of large integers": {ref.Arange(100_001, 100_005), func(x *npu.Value, c constant) *npu.Value {
			return npu.Sub(npu.Mul(npu.Cast(x, npu.F32), c(2)), npu.Mul(c(4), c(50_000)))
		}},
	} {
		g, feed := graphOf(c.x, c.build)
		want := must(ref.Run(g, feed))["y"]
		for _, board := range []string{"npu3720", "pccx-v002", "ascend-a2"} {
			q := g
			if board == "pccx-v002" {
				q = must(quant.Quantize(g, quant.W4A8))
			}
			p := must(compiler.Compile(q, must(devices.Get(board))))
			r, err := sim.Run(p, feed)
			if err != nil {
				t.Errorf("%s on %s: %v", name, board, err)
			} else if diff := ref.Compare(r.Outputs["y"], want); !(diff.SQNR > 40) || board == "npu3720" && !(diff.SQNR > 60) {
				t.Errorf("%s on %s:\n%v\n%v", name, board, diff, p.Graph)
			}
		}
		half := must(precision.Convert(g, npu.F16))
		if diff := ref.Compare(must(ref.Run(half, feed))["y"], want); !(diff.SQNR > 60) {
			t.Errorf("%s, converted to f16:\n%v\n%v", name, diff, half)
		}
	}
}

// bothFail requires the same error of both back ends, after the program has been saved and loaded.
func bothFail(t *testing.T, p *program.Program, feed npu.Feed, words ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.npu")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	p = must(program.Load(path))
	_, simErr := sim.Run(p, feed)
	_, refErr := ref.Run(p.Graph, feed)
	for _, err := range []error{simErr, refErr} {
		for _, word := range append(words, "--allow-overflow") {
			if err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("got %v, want %q", err, word)
			}
		}
	}
	agree(t, p, feed)
}

func TestARangeFaultNamesItsOperatorAndTheCureWorks(t *testing.T) {
	npu3720 := must(devices.Get("npu3720"))
	for says, scales := range map[string][2]float64{
		"it reaches 1e+06, and f16 ends":  {1, 1e6}, // among the weights
		"f16 ends at 65504":               {300, 300},
		"it reaches only":                 {1e-3, 1e-4},
		"it reaches only 1e-09, and f16 ": {1, 1e-9},
	} {
		g, feed := graphOf(ref.Randn(1, 4, 16), func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
			return layer("second", layer("first", x, c(ref.Mul(ref.Eye(16), scales[0]))), c(ref.Mul(ref.Eye(16), scales[1])))
		})
		bothFail(t, must(compiler.Compile(g, npu3720)), feed, `node "second" (MatMul)`, says, `--keep-f32 "second"`)
		cured := must(sim.Run(must(compiler.Compile(g, npu3720, compiler.KeepF32("sec*"))), feed))
		if diff := ref.Compare(cured.Outputs["y"], must(ref.Run(g, feed))["y"]); !(diff.SQNR > 55) {
			t.Errorf("%s:\n%v", says, diff)
		}
		a2, half := must(devices.Get("ascend-a2")), must(precision.Convert(g, npu.F16))
		bothFail(t, must(compiler.Compile(half, a2)), feed, says, `--keep-f32 "second"`, "--dtype")
		cured = must(sim.Run(must(compiler.Compile(half, a2, compiler.KeepF32("second"))), feed))
		if diff := ref.Compare(cured.Outputs["y"], must(ref.Run(g, feed))["y"]); !(diff.SQNR > 55) {
			t.Errorf("%s, with --dtype:\n%v", says, diff)
		}
		if _, err := compiler.Compile(g, npu3720, compiler.KeepF32("secnd")); err == nil || !strings.Contains(err.Error(), `"second"`) {
			t.Errorf("a misspelt name gives %v", err)
		}
	}
}

func TestALargeValueInTheOutputHidesNoOverflow(t *testing.T) {
	g, feed := graphOf(ref.Mul(ref.Randn(1, 8, 256), 1e4), func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
		return npu.Concat(1, c(ref.Full(640, 8, 40)), npu.Tanh(npu.Mul(layer("fc", x, c(ref.Randn(2, 256, 16))), c(1e-6))))
	})
	bothFail(t, must(compiler.Compile(g, must(devices.Get("npu3720")))), feed, `node "fc"`, "f16 ends at")
}

func TestLabelsThatRoundingFlipsAreNoFault(t *testing.T) {
	g, feed := graphOf(ref.Randn(1, 2000, 256), func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
		state := npu.Mul(npu.Slice(x, 1, 0, 1, 1), c(0))
		return npu.ArgMax(npu.Add(layer("fc", x, c(ref.Mul(ref.Randn(2, 256, 100), 0.05))), state), 1)
	})
	if r := must(sim.Run(must(compiler.Compile(g, must(devices.Get("npu3720")))), feed)); ref.AllClose(r.Outputs["y"], must(ref.Run(g, feed))["y"]) {
		t.Error("no label was flipped")
	}
}

func TestHarmlessOverflowsPass(t *testing.T) {
	weights := ref.Replace(ref.Randn(2, 16, 8), 1e6, "0, :")
	for name, build := range map[string]func(*npu.Value, func(any) *npu.Value) *npu.Value{
		"before a tanh": func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
			return npu.Tanh(npu.Mul(npu.Mul(x, c(6e4)), c(6e4)))
		},
		"in the weights of a dead input": func(x *npu.Value, c func(any) *npu.Value) *npu.Value { return layer("fc", x, c(weights)) },
		"in the model's own cast": func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
			return npu.ReLU(npu.Cast(npu.Mul(x, c(1e9)), npu.F16))
		},
	} {
		g, feed := graphOf(ref.Replace(ref.Randn(1, 4, 16), 0, ":, 0"), build)
		r, err := sim.Run(must(compiler.Compile(g, must(devices.Get("npu3720")))), feed)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := ref.Compare(r.Outputs["y"], must(ref.Run(g, feed))["y"]); !(diff.SQNR > 55) {
			t.Errorf("%s:\n%v", name, diff)
		}
	}
}

func TestARecipeThatCannotHoldTheInputFails(t *testing.T) {
	x := ref.Randn(1, 8, 64)
	g, _ := graphOf(x, func(x *npu.Value, c func(any) *npu.Value) *npu.Value { return layer("fc", x, c(ref.Randn(2, 64, 4))) })
	calibration := quant.Calibrate(npu.Feed{"x": ref.Randn(3, 64, 64)})
	for _, recipe := range [][]quant.Option{{calibration}, {calibration, quant.Percentile(90)}} {
		p := must(compiler.Compile(must(quant.Quantize(g, quant.W8A8, recipe...)), must(devices.Get("xc7z020"))))
		bothFail(t, p, npu.Feed{"x": ref.Mul(x, 255)}, `node "fc"`, "saturate", "--activations dynamic")
		bothFail(t, p, npu.Feed{"x": ref.Replace(x, 1e4, "0, 0")}, `node "fc"`, "times its calibrated range")
		bothFail(t, p, npu.Feed{"x": ref.Replace(x, math.NaN(), "0, 0")}, `node "fc"`, "NaN")
		bothFail(t, p, npu.Feed{"x": ref.Div(x, 255)}, `node "fc"`, "next to nothing")
		if _, err := sim.Run(p, npu.Feed{"x": ref.Mul(x, 1.2)}); err != nil {
			t.Errorf("a little saturation gives %v", err)
		}
	}

	halves, large := must(quant.Quantize(g, quant.W4A16)), npu.Feed{"x": ref.Mul(x, 1e5)}
	bothFail(t, must(compiler.Compile(halves, must(devices.Get("systolic")))), large, `node "fc"`, "--quant")
	for board, kept := range map[string][]string{"pccx-v001": nil, "systolic": {"fc"}} { // the first multiplies bf16
		got := must(sim.Run(must(compiler.Compile(halves, must(devices.Get(board)), compiler.KeepF32(kept...))), large))
		if diff := ref.Compare(got.Outputs["y"], must(ref.Run(g, large))["y"]); !(diff.SQNR > 15) {
			t.Errorf("on %s:\n%v", board, diff)
		}
	}
}

// The float layer gives 1.6e35. The quantized one overflows, since it sums before it scales.
func TestAQuantizedLayerDoesNotOverflowSilently(t *testing.T) {
	for scheme, sizes := range map[quant.Scheme][2]float64{quant.W4A8: {1e-3, 1e37}, quant.W8A8: {1e-3, 1e37}, quant.W4A16: {1e37, 1e-3}} {
		g, feed := graphOf(ref.Full(sizes[0], 2, 16), func(x *npu.Value, c func(any) *npu.Value) *npu.Value {
			if scheme == quant.W4A16 {
				return layer("fc", npu.Cast(x, npu.BF16), npu.Cast(c(ref.Full(sizes[1], 16, 4)), npu.BF16))
			}
			return layer("fc", x, c(ref.Full(sizes[1], 16, 4)))
		})
		p := must(compiler.Compile(must(quant.Quantize(g, scheme)), must(devices.Get("systolic"))))
		bothFail(t, p, feed, `node "fc"`, "quantized form overflows", "--layer-bits")
		if _, err := sim.Run(p, npu.Feed{"x": ref.Full(math.NaN(), 2, 16)}); err != nil {
			t.Errorf("%v: a NaN in the input is blamed on the layer: %v", scheme, err)
		}
	}
}

func TestThirtyTwoBitSumsDoNotWrap(t *testing.T) {
	const k = 150_528
	g, feed := graphOf(ref.Ones(1, k), func(x *npu.Value, c func(any) *npu.Value) *npu.Value { return layer("fc", x, c(ref.Ones(k, 2))) })
	hostOnly := must(devices.Get("systolic"))
	delete(hostOnly.Units, "array")
	q := must(quant.Quantize(g, quant.W8A8))
	for _, d := range []*devices.Device{must(devices.Get("xc7z020")), hostOnly} {
		bothFail(t, must(compiler.Compile(q, d)), feed, `node "fc"`, "overflow the accumulator", "--group")
	}
	if y := must(ref.Run(must(quant.Quantize(g, quant.W8A8, quant.GroupSize(1024))), feed))["y"]; !ref.AllClose(y, k) {
		t.Errorf("in groups it gives %v", y)
	}
}

func TestAnInputThatItsTypeCannotHoldIsRefused(t *testing.T) {
	for _, c := range []struct {
		dtype npu.DType
		x     *npu.Tensor
	}{{npu.F16, ref.Full(1e6, 2)}, {npu.F16, ref.Full(1e-9, 2)}, {npu.F64, ref.Array([]int64{1<<53 + 1, 0})}, {npu.U64, ref.Array([]int64{-1, 0})}} {
		g, _ := graphOf(ref.AsType(c.x, c.dtype), func(x *npu.Value, _ func(any) *npu.Value) *npu.Value { return npu.Abs(x) })
		if _, err := ref.Run(g, npu.Feed{"x": c.x}); err == nil || !strings.Contains(err.Error(), "cannot hold") {
			t.Errorf("%v as %v: %v", c.x, c.dtype, err)
		}
	}
}
