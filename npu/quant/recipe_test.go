package quant_test

import (
	"math"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// The channels of a mobile network's depthwise input can differ a hundredfold.
func TestDefaultKeepsWeakChannels(t *testing.T) {
	gains := make([]float32, 16)
	for c := range gains {
		gains[c] = float32(math.Pow(100, float64(c)/15))
	}
	g := npu.NewGraph("uneven")
	gain := g.Const("gain", f32(gains, 16, 1, 1))
	w := npu.Div(g.Const("w", ref.Randn(1, 16, 1, 3, 3)), npu.Reshape(gain, 16, 1, 1, 1))
	g.Output("y", npu.Conv(npu.ReLU(npu.Mul(g.Input("x", npu.F32, 1, 16, 12, 12), gain)), w, nil, npu.Window{Groups: 16}))
	data, unseen := quant.Calibrate(samplesFor(g, 2, 16)), samplesFor(g, 3, 1)
	for i, opts := range [][]quant.Option{nil, {data}, {data, quant.MinMax()}} {
		if got := sqnr(must(quant.Quantize(g, quant.W8A8, opts...)), g, unseen); !(got > 35) {
			t.Errorf("recipe %d gives %.1f dB", i, got)
		}
	}
	if got := sqnr(must(quant.Quantize(g, quant.W8A8, quant.Round())), g, unseen); got > 20 {
		t.Errorf("rounding gives %.1f dB, so the case is too easy", got)
	}
}

// With whole numbers from -55 to 200 and weights that reach 127, nothing is lost, so the result must be exact.
func TestPaddingReadsAsTheZeroPoint(t *testing.T) {
	g := npu.NewGraph("padded")
	g.Output("y", npu.Conv(g.Input("x", npu.F32, 1, 1, 4), g.Const("w", f32([]float32{127, -3, 40}, 1, 1, 3)), nil, npu.Window{Pads: []int{2, 1}}))
	feed := npu.Feed{"x": f32([]float32{200, -55, 7, 90}, 1, 1, 4)}
	for _, opts := range [][]quant.Option{{quant.ZeroPoints()}, {quant.ZeroPoints(), quant.MinMax(), quant.Calibrate(feed)}} {
		if got := sqnr(must(quant.Quantize(g, quant.W8A8, opts...)), g, feed); got < 120 {
			t.Errorf("with %d options: %.1f dB", len(opts), got)
		}
	}
}

func TestSmallLayersGet8BitsWithin6AWeight(t *testing.T) {
	g := npu.NewGraph("mlp")
	x := g.Input("x", npu.F32, 1, 128)
	for i, n := range []int{100, 120, 8} {
		x = npu.MatMul(x, g.Const("w", ref.Randn(i, x.Shape()[1], n)))
	}
	g.Output("y", x)
	plan := must(quant.Prepare(g, quant.W4A8))
	if l := plan.Layers(); l[0].Bits != 4 || l[1].Bits != 4 || l[2].Bits != 8 || plan.BitsPerWeight() > 6 || !strings.Contains(plan.Recipe(), "8 bits in 1 small layer") {
		t.Errorf("the plan is\n%v", plan)
	}
}

// A first layer is trained for its input's range, whether that is a unit or a byte.
func TestNoiseImagesStandInForData(t *testing.T) {
	for gain, want := range map[float64]string{1: "unit range", 255: "byte range"} {
		g := npu.NewGraph("net")
		x := npu.Conv(g.Input("x", npu.F32, 1, 3, 24, 24), npu.Mul(g.Const("w", ref.Randn(1, 16, 3, 3, 3)), g.Scalar(npu.F32, 1/gain)), nil, npu.Window{})
		g.Output("y", npu.Conv(npu.ReLU(x), npu.Mul(g.Const("w", ref.Randn(2, 128, 16, 3, 3)), g.Scalar(npu.F32, 0.1)), nil, npu.Window{}))
		pixels := make([]float32, 3*24*24) // two shaded bands, which are nothing like noise
		for i := range pixels {
			pixels[i] = float32(gain * (0.2 + 0.4*float64(i/24%24/12) + 0.01*float64(i%24) + 0.05*float64(i/576)))
		}
		photo, plan := npu.Feed{"x": f32(pixels, 1, 3, 24, 24)}, must(quant.Prepare(g, quant.W4A8))
		without := sqnr(must(quant.Quantize(g, quant.W4A8, quant.ClipSearch(), quant.ZeroPoints())), g, photo)
		if got := sqnr(must(plan.Apply(g)), g, photo); got < without+6 || !strings.Contains(plan.Recipe(), want) {
			t.Errorf("%s gives %.1f dB, and searched scales alone %.1f", plan.Recipe(), got, without)
		}
	}
}

// Rows whose sizes differ ten-thousandfold cannot share a scale.
func TestDataRuleOutIntegersThatLoseTooMuch(t *testing.T) {
	g := npu.NewGraph("net")
	h := npu.MatMul(g.Input("x", npu.F32, 1, 32), g.Const("w", ref.Randn(1, 32, 32)))
	g.Output("y", npu.Div(h, npu.ReduceAbsMax(h, 1)))
	for loud, want := range map[float32]bool{1: true, 1e4: false} {
		values := ref.Randn(2, 512, 32).Float32s()
		for i := len(values) - 32; i < len(values); i++ {
			values[i] *= loud
		}
		plan := must(quant.Prepare(g, quant.W8A8, quant.Calibrate(npu.Feed{"x": f32(values, 512, 32)})))
		if got := sqnr(must(plan.Apply(g)), g, samplesFor(g, 3, 1)); got < 30 || strings.Contains(plan.Recipe(), "integer activations") != want {
			t.Errorf("with a row %g times the rest, %s gives %.1f dB", loud, plan.Recipe(), got)
		}
	}
}

func TestABlackImageGivesExactZeros(t *testing.T) {
	g := npu.NewGraph("two layers")
	x := npu.Conv(g.Input("x", npu.F32, 1, 8, 6, 6), g.Const("w1", ref.Randn(1, 16, 8, 3, 3)), nil, npu.Window{Pads: []int{1, 1, 1, 1}})
	g.Output("y", npu.Conv(npu.ReLU(x), g.Const("w2", ref.Randn(2, 8, 16, 3, 3)), nil, npu.Window{}))
	for _, scheme := range []quant.Scheme{quant.W8A8, quant.W4A8} {
		y := must(ref.Run(must(quant.Quantize(g, scheme)), npu.Feed{"x": must(npu.Zeros(npu.F32, 1, 8, 6, 6))}))["y"]
		if peak := ref.Item(ref.Max(ref.Abs(y))); peak != 0 {
			t.Errorf("%v reaches %v", scheme, peak)
		}
	}
}

// Each layer shrinks its inputs, as after PyTorch's initialization, so large pixels would suit the later ones.
func TestAShrinkingNetworkIsNotTakenToWantBytes(t *testing.T) {
	g := npu.NewGraph("untrained")
	x := g.Input("x", npu.F32, 1, 3, 32, 32)
	for i := range 8 {
		channels := x.Shape()[1]
		w := ref.Mul(ref.Randn(i, 16, channels, 3, 3), 1/math.Sqrt(float64(27*channels)))
		x = npu.ReLU(npu.Conv(x, g.Const("", w), nil, npu.Window{}))
	}
	g.Output("y", x)
	if recipe := must(quant.Prepare(g, quant.W4A8)).Recipe(); !strings.Contains(recipe, "unit range") {
		t.Error(recipe)
	}
}

func TestFixedRangesCoverSamplesThatTheWeightsAreNotFittedTo(t *testing.T) {
	g := npu.NewGraph("wide") // its output is so large that only eight samples are fitted to
	y := npu.Conv(g.Input("x", npu.F32, 1, 1, 512, 512), g.Const("w", ref.Randn(1, 64, 1, 1, 1)), nil, npu.Window{})
	g.Output("y", npu.Slice(y, 1, 0, 1, 1))
	last := npu.Feed{"x": ref.Mul(ref.Randn(3, 1, 1, 512, 512), 100)}
	q := must(quant.Quantize(g, quant.W8A8, quant.Calibrate(npu.Feed{"x": ref.Randn(2, 8, 1, 512, 512)}, last), quant.MinMax()))
	if db := sqnr(q, g, last); !(db > 30) {
		t.Errorf("the last sample has %.1f dB", db)
	}
}

func TestATaggerWithTwoLabelsIsNoLanguageModel(t *testing.T) {
	g := npu.NewGraph("tagger")
	rows := func(name string, n int) *npu.Value {
		return npu.Gather(g.ShapeOnly(name+"/table", npu.F32, n, 32), g.Input(name, npu.I64, 1, 8), 0)
	}
	g.Output("logits", npu.MatMul(npu.Add(rows("input_ids", 100), rows("token_type_ids", 2)), g.ShapeOnly("w", npu.F32, 32, 2)))
	if recipe := must(quant.Prepare(g, quant.W8A8)).Recipe(); !strings.Contains(recipe, "integer activations") {
		t.Error(recipe)
	}
}
