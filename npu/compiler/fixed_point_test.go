package compiler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

// region builds floats between integers, with random scales and zero points.
type region struct {
	*rand.Rand
	g    *npu.Graph
	feed npu.Feed
	// byChannel gives each channel of the result a scale.
	byChannel bool
}

func (r *region) number(x float64) *npu.Value { return r.g.Scalar(npu.F32, x) }

func (r *region) integers(dtype npu.DType, shape ...int) *npu.Value {
	name := "x" + strings.Repeat("'", len(r.feed))
	r.feed[name] = anyIntegers(r.IntN(1000), dtype, shape...)
	return r.g.Input(name, dtype, shape...)
}

func (r *region) reals(shape ...int) *npu.Value {
	return npu.DequantizeLinear(r.integers(npu.I8, shape...), r.number(0.01+0.05*r.Float64()), r.number(float64(r.IntN(256)-128)))
}

func (r *region) constant(scale float64, shape ...int) *npu.Value {
	return r.g.Const("", ref.Mul(ref.Randn(r.IntN(1000), shape...), scale))
}

func (r *region) weights(dtype npu.DType, shape ...int) *npu.Value {
	return r.g.Const("", anyIntegers(r.IntN(1000), dtype, shape...))
}

// quantize fits a format to most of y's values, so that both of its ends are reached.
func (r *region) quantize(y *npu.Value) *npu.Value {
	r.g.Output("y", y)
	values := must(ref.Run(r.g, r.feed))["y"].Float64s()
	least, largest := min(0, 0.9*slices.Min(values)), max(0, 0.9*slices.Max(values))
	scale := (largest - least) / 255
	scales := r.number(scale)
	if r.byChannel {
		scales = r.g.Const("", ref.Mul(ref.Add(ref.Rand(1, y.Shape()[1], 1, 1), 0.5), scale))
	}
	return npu.QuantizeLinear(y, scales, r.number(math.Round(-128-least/scale)), npu.I8)
}

var padded = npu.Window{Pads: []int{1, 1, 1, 1}}

var regions = map[string]func(r *region) *npu.Value{
	"rescale":  func(r *region) *npu.Value { return r.reals(7, 90) },
	"add":      func(r *region) *npu.Value { return npu.ReLU(npu.Add(r.reals(7, 90), r.reals(90))) },
	"subtract": func(r *region) *npu.Value { return npu.Sub(npu.Sub(r.constant(1, 90), r.reals(7, 90)), r.reals(7, 1)) },
	"multiply": func(r *region) *npu.Value { return npu.Mul(r.reals(1, 8, 9, 9), r.reals(1, 8, 1, 1)) },
	"batch norm": func(r *region) *npu.Value {
		y := npu.Add(npu.Div(r.reals(1, 8, 9, 9), r.constant(1, 8, 1, 1)), r.constant(1, 8, 1, 1))
		return npu.Slice(npu.Reshape(npu.Transpose(y, 0, 2, 3, 1), 9, -1), 1, 3, 40, 1)
	},
	"hard swish": func(r *region) *npu.Value {
		x := r.reals(7, 90)
		return npu.Mul(x, npu.Min(npu.ReLU(npu.Add(x, r.number(3))), r.number(6)))
	},
	"gelu": func(r *region) *npu.Value { return npu.GELU(npu.Transpose(r.reals(7, 90))) },
	"max pool": func(r *region) *npu.Value {
		return npu.MaxPool(npu.Pad(r.reals(1, 4, 9, 9), 0, 0, 0, 1, 0, 0, 0, 0, 1), []int{3, 3}, padded)
	},
	"average pool": func(r *region) *npu.Value { return npu.AveragePool(r.reals(1, 4, 9, 9), []int{3, 3}, padded) },
	"mean":         func(r *region) *npu.Value { return npu.ReduceMean(r.reals(1, 200, 7, 7), 2, 3) },
	"concat": func(r *region) *npu.Value {
		return npu.Concat(1, r.reals(5, 30), npu.Tanh(r.reals(5, 20)), r.constant(1, 5, 2))
	},
	"softmax": func(r *region) *npu.Value { return npu.Softmax(r.reals(9, 197), -1) },
	"softmax of wide scores": func(r *region) *npu.Value {
		return npu.Softmax(npu.Mul(r.reals(60, 10), r.number(60)), 0)
	},
	"layer norm": func(r *region) *npu.Value {
		return npu.LayerNorm(r.reals(9, 96), r.constant(1, 96), r.constant(1, 96), 1e-5)
	},
	"rms norm": func(r *region) *npu.Value { return npu.RMSNorm(r.reals(9, 96), nil, 0.5) },
	"convolution": func(r *region) *npu.Value {
		y := npu.QConv(r.integers(npu.I8, 1, 6, 9, 9), r.number(0.02), r.weights(npu.I8, 12, 3, 3, 3), r.constant(0.01, 12, 1), r.constant(1, 12), npu.Window{Groups: 2}, 0)
		r.byChannel = r.IntN(2) == 0
		return npu.Min(npu.ReLU(y), r.number(6))
	},
	"convolution with zero points": func(r *region) *npu.Value {
		x := affine.Tensor{Values: r.integers(npu.I8, 1, 6, 9, 9), Zero: npu.Reshape(r.g.Scalar(npu.I32, -77), 1, 1, 1, 1)}
		sums := must(affine.Conv(x, affine.Tensor{Values: r.weights(npu.I4, 10, 6, 3, 3)}, padded))
		return npu.Add(affine.Rescaled(sums, r.constant(0.001, 10, 1, 1)), r.constant(1, 10, 1, 1))
	},
	"dead channels": func(r *region) *npu.Value { // Their biases are far beyond i32 in the sums' steps.
		scales := r.g.Const("", must(npu.FromValues(npu.F32, []float64{1e-3, 1e-14, 0, 1e-3}, 1, 4)))
		return npu.Add(npu.QMatMul(r.integers(npu.I8, 50, 40), r.number(0.02), r.weights(npu.I8, 40, 4), scales, 0), r.constant(1, 4))
	},
	"product and residual": func(r *region) *npu.Value {
		return npu.Add(npu.QMatMul(r.integers(npu.I8, 2, 9, 40), r.number(0.02), r.weights(npu.I8, 40, 30), r.constant(0.002, 1, 30), 0), r.reals(2, 9, 30))
	},
	"16-bit activations": func(r *region) *npu.Value {
		return npu.Add(npu.QMatMul(r.integers(npu.I16, 9, 40), r.number(1e-4), r.weights(npu.I8, 40, 30), r.constant(0.002, 1, 30), 0), r.constant(1, 30))
	},
}

func quantizedRegion(name string, seed int) (*npu.Graph, npu.Feed) {
	r := &region{synth.Rand(seed), npu.NewGraph(name), npu.Feed{}, false}
	r.g.Output("y", r.quantize(regions[name](r)))
	return r.g, r.feed
}

func count(g *npu.Graph, op string) (n int) {
	for _, v := range g.Nodes() {
		if v.Op().Name == op {
			n++
		}
	}
	return n
}

// staysNear requires a program to give its own graph's bits, which are the model's but for a few that are one step off.
func staysNear(t *testing.T, p *program.Program, feed npu.Feed) *sim.Profile {
	t.Helper()
	result := runsAs(t, p, p.Graph, feed)
	got, want := result.Outputs["y"].Float64s(), must(ref.Run(p.Model, feed))["y"].Float64s()
	var worst, total float64
	for i := range got {
		worst, total = max(worst, math.Abs(got[i]-want[i])), total+math.Abs(got[i]-want[i])
	}
	if share := total / float64(len(got)); worst > 1 || share > 0.08 {
		t.Errorf("on %s, %.1f%% of the results differ from those of floats, by up to %v steps", p.Device.Name, 100*share, worst)
	}
	return result.Profile
}

func TestFixedPointLeavesNothingToTheHost(t *testing.T) {
	for name := range regions {
		t.Run(name, func(t *testing.T) {
			for seed := range 6 {
				g, feed := quantizedRegion(name, seed)
				d := microNPU()
				output := d.Units["output"].Vector
				if output.Requantization = []npu.Requantization{"", npu.SingleRounding, npu.ShortRounding}[seed%3]; seed >= 3 {
					output.PostProcessing, output.MaxPostSteps = true, 8
				}
				if profile := staysNear(t, must(compiler.Compile(g, d)), feed); profile.Time.HostCycles != 0 {
					t.Fatalf("seed %d:\n%v", seed, profile)
				}
			}
		})
	}
}

func TestFixedPointBesideFloats(t *testing.T) {
	for name := range regions {
		t.Run(name, func(t *testing.T) {
			g, feed := quantizedRegion(name, 7)
			for _, device := range []string{"xczu7ev", "ascend-a2", "ascend-950"} {
				staysNear(t, must(compiler.Compile(g, board(device))), feed)
			}
			// With no unit that requantizes, or without the pass, no value changes.
			runsAs(t, must(compiler.Compile(g, board("systolic"))), g, feed)
			runsAs(t, must(compiler.Compile(g, microNPU(), compiler.Without("fixed-point"))), g, feed)
		})
	}
}

func TestFixedPointGoesToONNXAndBack(t *testing.T) {
	for _, name := range []string{"add", "convolution", "layer norm"} {
		g, feed := quantizedRegion(name, 1)
		p, path := must(compiler.Compile(g, microNPU())), filepath.Join(t.TempDir(), "fixed.onnx")
		if err := models.Save(path, p.Graph); err != nil {
			t.Fatal(err)
		}
		runsAs(t, p, must(models.Load(path)), feed)
	}
}

func TestEqualScalesAroundMovesCostNothing(t *testing.T) {
	r := &region{synth.Rand(1), npu.NewGraph("moves"), npu.Feed{}, false}
	dequantized := func() *npu.Value {
		return npu.DequantizeLinear(r.integers(npu.I8, 1, 4, 8, 8), r.number(0.3), r.number(5))
	}
	y := npu.Transpose(npu.MaxPool(npu.Concat(1, dequantized(), dequantized()), []int{2, 2}, npu.Window{}))
	r.g.Output("y", npu.QuantizeLinear(y, r.number(0.3), r.number(5), npu.I8))
	p := must(compiler.Compile(r.g, board("systolic")))
	if runsAs(t, p, r.g, r.feed); slices.ContainsFunc(p.Graph.Nodes(), func(v *npu.Value) bool { return v.Op().Kind == npu.KindElementwise }) {
		t.Errorf("it computes:\n%v", p.Graph)
	}
}

func TestTheDeviceChoosesTheRounding(t *testing.T) {
	// 5 / 4 is 2.5 / 2, so rounding twice gives 2.
	g, feed := npu.NewGraph("rounding"), npu.Feed{"x": must(npu.FromValues(npu.I32, []float64{5}, 1))}
	g.Output("y", affine.Scaled(g.Input("x", npu.I32, 1), npu.DoubleRounding, []float64{0.25}))
	for rounding, want := range map[npu.Requantization]float64{"": 2, npu.DoubleRounding: 2, npu.SingleRounding: 1} {
		d := microNPU()
		d.Units["output"].Vector.Requantization, d.Units["output"].Vector.Cycles = rounding, devices.Costs{"Requantize": 1}
		p := must(compiler.Compile(g, d))
		if got := runsAs(t, p, p.Graph, feed); got.Outputs["y"].Float64s()[0] != want || got.Profile.Time.HostCycles != 0 {
			t.Errorf("%q gives %v, with %d cycles on the host", rounding, got.Outputs["y"], got.Profile.Time.HostCycles)
		}
	}
	d := microNPU()
	d.Units["output"].Vector.Requantization = "singel"
	if _, err := compiler.Compile(g, d); err == nil || !strings.Contains(err.Error(), `did you mean "single"`) {
		t.Errorf("error = %v", err)
	}
}

func TestFixedPointStillFailsARunThatSaturates(t *testing.T) {
	g := npu.NewGraph("saturating")
	number := func(x float64) *npu.Value { return g.Scalar(npu.F32, x) }
	w := g.Const("w", must(npu.FromValues(npu.I8, slices.Repeat([]float64{100, -100}, 32), 32, 2)))
	y := npu.ReLU(npu.QMatMul(g.Input("x", npu.I8, 40, 32), number(1), w, npu.Broadcast(number(1), 1, 2), 0))
	g.Output("y", g.Apply("QuantizeLinear", npu.Attrs{"to": npu.I8, "calibrated_peak": 255.0, "calibrated_floor": 1.0}, y, number(256), number(-128)))
	p := must(compiler.Compile(g, microNPU()))
	readsBack(t, p, nil)
	// The negative sums are as large as the positive, but ReLU was meant to drop them.
	for input, fails := range map[float64]bool{20: false, 100: true} {
		_, err := sim.Run(p, npu.Feed{"x": must(npu.FromValues(npu.I8, slices.Repeat([]float64{input}, 40*32), 40, 32))})
		if fails != (err != nil) || fails && !strings.Contains(err.Error(), "4.9 times its calibrated range") || count(p.Graph, "QuantizeLinear") != 0 {
			t.Errorf("inputs of %v: %v", input, err)
		}
	}
}

// Random graphs have views, broadcasts and shared values in the places that the regions above do not.
func TestRandomGraphsInFixedPoint(t *testing.T) {
	all := append(leanNPUs(), microNPU(), board("xczu7ev"), board("ascend-a2"), board("ascend-950"), board("npu3720"))
	for seed := range 250 {
		r := synth.Rand(seed)
		g, feed := synth.Graph(r)
		g, err := quant.Quantize(g, []quant.Scheme{quant.W8A8, quant.W4A8, quant.W8A16}[seed%3],
			quant.Calibrate(feed), quant.IntegerActivations(), quant.ZeroPoints(), quant.ActivationProducts())
		if err != nil || count(g, "DequantizeLinear") == 0 {
			continue
		}
		want, err := ref.Run(g, feed)
		if err != nil {
			continue
		}
		d := all[seed%len(all)]
		t.Run(fmt.Sprint(seed, " on ", d.Name), func(t *testing.T) {
			p, err := compiler.Compile(g, d, compiler.Without(synth.SomePasses(r)...), compiler.VerifyEach())
			if err != nil {
				t.Fatal(err)
			}
			if _, err := sim.Run(p, feed); err != nil {
				t.Fatal(err)
			}
			for name, got := range runsAs(t, p, p.Graph, feed).Outputs {
				if c := ref.Compare(got, want[name]); c.SQNR < 25 {
					t.Errorf("output %s: %.1f dB %s", name, c.SQNR, c.Problem)
				}
			}
		})
	}
}
