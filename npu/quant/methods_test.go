package quant_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// lopsided gives rows like a transformer's: correlated, with every 16th channel far above the rest.
func lopsided(seed int, rows, channels int) *npu.Tensor {
	g := npu.NewGraph("")
	common := npu.MatMul(g.Const("", ref.Randn(seed, rows, 8)), g.Const("", ref.Randn(99, 8, channels)))
	gains := slices.Repeat([]float32{1}, channels)
	for c := 0; c < channels; c += 16 {
		gains[c] = 30
	}
	return must(ref.Eval(npu.Mul(npu.Add(common, g.Const("", ref.Randn(seed+100, rows, channels))), g.Const("", f32(gains, channels)))))
}

func sqnr(q, g *npu.Graph, feed npu.Feed) float64 {
	return ref.Compare(must(ref.Run(q, feed))["y"], must(ref.Run(g, feed))["y"]).SQNR
}

func TestEachMethodGainsOnUnseenData(t *testing.T) {
	g := linear(ref.Randn(1, 256, 150), 64)
	data, unseen := quant.Calibrate(npu.Feed{"x": lopsided(2, 2048, 256)}), npu.Feed{"x": lopsided(3, 64, 256)}
	score := func(scheme quant.Scheme, opts ...quant.Option) float64 {
		return sqnr(must(quant.Quantize(g, scheme, opts...)), g, unseen)
	}
	for name, test := range map[string]struct {
		scheme quant.Scheme
		opts   []quant.Option
		gain   float64
	}{
		"clip without data": {quant.W4A8, []quant.Option{quant.ClipSearch()}, 1},
		"clip":              {quant.W4A8, []quant.Option{quant.ClipSearch(), data}, 3},
		"SmoothQuant":       {quant.W8A8, []quant.Option{quant.SmoothQuant(0.5), data}, 5},
		"AWQ":               {quant.W4A8, []quant.Option{quant.AWQ(), data}, 3},
		"GPTQ":              {quant.W4A8, []quant.Option{quant.GPTQ(), data}, 2},
		"Hadamard":          {quant.W8A8, []quant.Option{quant.Hadamard()}, 1},
		"all":               {quant.W4A16, []quant.Option{quant.AWQ(), quant.Hadamard(), quant.ClipSearch(), quant.GPTQ(), data}, 15},
	} {
		if plain, got := score(test.scheme, quant.Round()), score(test.scheme, test.opts...); !(got > plain+test.gain) {
			t.Errorf("%s gives %.1f dB, and rounding %.1f; want a gain of %g", name, got, plain, test.gain)
		}
	}
}

// A wrong basis or layout anywhere would leave no signal at all.
func TestMethodsComposeOnEveryFormOfLayer(t *testing.T) {
	methods := []quant.Option{quant.ClipSearch(), quant.SmoothQuant(0.5), quant.AWQ(), quant.GPTQ(), quant.Hadamard(), quant.MSE(), quant.PerTensor(), quant.Qronos(), quant.BiasCorrection(),
		quant.ZeroPoints(), quant.Equalize()}
	rotatable := []form{
		{"rotated conv", npu.Shape{2, 16, 5, 4}, npu.Shape{6, 8, 2, 3}, conv(npu.Window{Groups: 2, Pads: []int{1, 0, 0, 1}})},
		{"rotated left weights", npu.Shape{3, 24, 5}, npu.Shape{3, 7, 24}, weightsFirst},
		{"rotated vector", npu.Shape{16}, npu.Shape{16, 131}, npu.MatMul},
	}
	for i, f := range slices.Concat(forms, rotatable) {
		g := npu.NewGraph(f.name)
		g.Output("y", f.apply(g.Input("x", npu.F32, f.x...), g.Const("w", ref.Randn(1, f.w...))))
		feed := npu.Feed{"x": ref.Randn(2, f.x...)}
		for subset := i % 59; subset < 1<<len(methods); subset += 59 {
			opts := []quant.Option{quant.Calibrate(feed)}
			for bit, method := range methods {
				if subset>>bit&1 == 1 {
					opts = append(opts, method)
				}
			}
			for scheme, least := range map[quant.Scheme]float64{quant.W8A8: 30, quant.W4A8: 7} {
				if got := sqnr(must(quant.Quantize(g, scheme, opts...)), g, feed); !(got > least) {
					t.Errorf("%s, %v, methods %011b: %.1f dB", f.name, scheme, subset, got)
				}
			}
		}
	}
}

func TestGPTQSeesAConvolutionsPatches(t *testing.T) {
	g := npu.NewGraph("blurred")
	smooth := npu.AveragePool(g.Input("x", npu.F32, 1, 4, 24, 24), []int{9, 9}, npu.Window{})
	g.Output("y", npu.Conv(smooth, g.Const("w", ref.Randn(1, 16, 2, 3, 4)), nil, npu.Window{Groups: 2, Strides: []int{2, 1}}))
	unseen := npu.Feed{"x": ref.Randn(2, 1, 4, 24, 24)}
	plain := sqnr(must(quant.Quantize(g, quant.W4A8, quant.Round())), g, unseen)
	if got := sqnr(must(quant.Quantize(g, quant.W4A8, quant.GPTQ(), quant.Calibrate(npu.Feed{"x": ref.Randn(3, 20, 4, 24, 24)}))), g, unseen); got < plain+3 {
		t.Errorf("GPTQ gives %.1f dB, and rounding %.1f", got, plain)
	}
}

func TestStaticRanges(t *testing.T) {
	values := ref.Randn(1, 400000, 1).Float32s()
	values[7] = 20
	g, data := linear(ref.Randn(1, 1, 1), 100000), quant.Calibrate(npu.Feed{"x": f32(values, len(values), 1)})
	for name, test := range map[string]struct {
		option    quant.Option
		low, high float64
	}{
		"min-max": {quant.MinMax(), 19.99, 20.01},
		"99%":     {quant.Percentile(99), 2.55, 2.62}, // 2.576 for a normal distribution
		// The error is 400000·(limit/127)²/12 + (20-limit)², which is least at 6.5.
		"MSE": {quant.MSE(), 6.2, 6.9},
	} {
		limit := 127 * nodesOf(must(quant.Quantize(g, quant.W8A8, quant.Round(), data, test.option)), "Quantize")[0].Inputs()[1].Data().Float64s()[0]
		if limit < test.low || limit > test.high {
			t.Errorf("%s: the range is ±%g, want %g to %g", name, limit, test.low, test.high)
		}
	}
	if q := must(quant.Quantize(g, quant.W8A8, data, quant.ClipSearch())); len(nodesOf(q, "ReduceAbsMax")) != 1 {
		t.Errorf("a method's data fixed the scales:\n%v", q)
	}
}

// Each layer's range must be the one that a whole run gives, though calibration stops at every layer.
func TestCalibrationResumesWhereItStopped(t *testing.T) {
	g := npu.NewGraph("residual")
	x, tied := g.Input("x", npu.F32, 3, 8), g.Const("tied", ref.Randn(9, 8, 8))
	first := npu.MatMul(x, tied)
	x = first
	for i := range 3 {
		g.Output(string(rune('a'+i)), x)
		x = npu.Add(npu.Add(x, first), npu.Tanh(npu.MatMul(x, g.Const("w", ref.Randn(i, 8, 8)))))
	}
	g.Output("y", npu.MatMul(npu.Tanh(x), tied))
	feeds := []npu.Feed{{"x": ref.Randn(4, 3, 8)}, {"x": ref.Randn(5, 3, 8)}}
	scales := nodesOf(must(quant.Quantize(g, quant.W8A8, quant.Round(), quant.Calibrate(feeds...))), "Quantize")[1:]
	for i, name := range []string{"a", "b", "c"} {
		peak := 0.0
		for _, feed := range feeds {
			for _, v := range must(ref.Run(g, feed))[name].Float64s() {
				peak = max(peak, math.Abs(v))
			}
		}
		if got := scales[i].Inputs()[1].Data().Float64s()[0]; got != float64(float32(peak/127)) {
			t.Errorf("layer %s has the scale %g, want %g", name, got, peak/127)
		}
	}
}

func TestBadSettings(t *testing.T) {
	g := linear(ref.Randn(1, 2, 1), 1)
	data := quant.Calibrate(npu.Feed{"x": ref.Randn(1, 1, 2)})
	for want, opts := range map[string][]quant.Option{
		"GPTQ needs sample inputs":       {quant.GPTQ()},
		"activation scale needs sample":  {quant.MSE()},
		"mixed precision needs sample":   {quant.MixedPrecision(20)},
		"from 0 to 1, not NaN":           {quant.SmoothQuant(math.NaN()), data},
		"such as 99.99, not 0.999":       {quant.Percentile(0.999), data},
		"cannot have 3 bits":             {quant.LayerBits("*", 3)},
		"embeddings cannot have 16 bits": {quant.EmbeddingBits(16)},
		`matches "fx"`:                   {quant.LayerBits("fx", 8)},
		"both groups and one scale":      {quant.PerTensor(), quant.GroupSize(8)},
		"short of 200 dB":                {quant.MixedPrecision(200), quant.LayerBits("fc", 4), data},
		"overflow float32":               {quant.GPTQ(), quant.Calibrate(npu.Feed{"x": f32([]float32{1e30, 1e30}, 1, 2)})},
	} {
		if _, err := quant.Quantize(g, quant.W4A8, opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestMethodsSurviveZeros(t *testing.T) {
	all := []quant.Option{quant.SmoothQuant(0.5), quant.AWQ(), quant.ClipSearch(), quant.Qronos(), quant.BiasCorrection()}
	zeros, feed := must(npu.Zeros(npu.F32, 8, 8)), npu.Feed{"x": ref.Randn(2, 8, 8)}
	g := linear(ref.Randn(1, 8, 8), 8)
	if got := sqnr(must(quant.Quantize(g, quant.W8A8, append(all, quant.Calibrate(npu.Feed{"x": zeros}))...)), g, feed); !(got > 30) {
		t.Errorf("calibrated on zeros: %.1f dB", got)
	}
	y := must(ref.Run(must(quant.Quantize(linear(zeros, 8), quant.W4A8, append(all, quant.Calibrate(feed))...)), feed))["y"]
	if !slices.Equal(y.Float64s(), zeros.Float64s()) {
		t.Errorf("weights of zeros give %v", y)
	}
}
