package quant_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func nodesOf(g *npu.Graph, op string) []*npu.Value {
	return slices.DeleteFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name != op })
}

// form is one way to write a layer.
type form struct {
	name  string
	x, w  npu.Shape
	apply func(x, w *npu.Value) *npu.Value
}

func weightsFirst(x, w *npu.Value) *npu.Value { return npu.MatMul(w, x) }

func conv(window npu.Window) func(x, w *npu.Value) *npu.Value {
	return func(x, w *npu.Value) *npu.Value {
		bias := must(ref.Randn(3, w.Shape()[0]).Cast(w.DType()))
		return npu.Conv(x, w, w.Graph().Const("bias", bias), window)
	}
}

var forms = []form{
	{"matrices", npu.Shape{5, 300}, npu.Shape{300, 7}, npu.MatMul},
	{"batched activations", npu.Shape{2, 3, 5, 31}, npu.Shape{31, 7}, npu.MatMul},
	{"batched weights", npu.Shape{5, 131}, npu.Shape{3, 131, 7}, npu.MatMul},
	{"vector activations", npu.Shape{31}, npu.Shape{2, 31, 17}, npu.MatMul},
	{"vector weights", npu.Shape{9, 5, 31}, npu.Shape{31}, npu.MatMul},
	{"left weights", npu.Shape{2, 131, 5}, npu.Shape{7, 131}, weightsFirst},
	{"left batched weights", npu.Shape{31, 5}, npu.Shape{3, 7, 31}, weightsFirst},
	{"left weights, vector activations", npu.Shape{31}, npu.Shape{2, 17, 31}, weightsFirst},
	{"left vector weights", npu.Shape{3, 31, 15}, npu.Shape{31}, weightsFirst},
	{"computed weights", npu.Shape{5, 31}, npu.Shape{7, 31}, func(x, w *npu.Value) *npu.Value { return npu.MatMul(x, npu.Neg(npu.Transpose(w))) }},
	{"conv", npu.Shape{2, 17, 7, 6}, npu.Shape{5, 17, 3, 3}, conv(npu.Window{Strides: []int{2, 1}, Pads: []int{0, 1, 1, 2}})},
	{"grouped conv", npu.Shape{3, 6, 11}, npu.Shape{4, 3, 3}, conv(npu.Window{Groups: 2, Dilations: []int{2}})},
	{"depthwise conv", npu.Shape{1, 5, 6, 6}, npu.Shape{5, 1, 3, 3}, conv(npu.Window{Groups: 5})},
}

func TestEveryFormOfLayerStaysClose(t *testing.T) {
	// Rounding normal weights leaves about 6 dB a bit, less what the peak takes.
	leastSQNR := map[quant.Scheme]float64{quant.W8A8: 33, quant.W4A8: 15, quant.W8A16: 33}
	for _, f := range forms {
		for _, dtype := range []npu.DType{npu.F32, npu.F16, npu.BF16} {
			g := npu.NewGraph(f.name)
			g.Output("y", f.apply(g.Input("x", dtype, f.x...), g.Const("w", must(ref.Randn(1, f.w...).Cast(dtype)))))
			text, feed := g.String(), npu.Feed{"x": ref.Randn(2, f.x...)}
			want := must(ref.Run(g, feed))["y"]
			for scheme, least := range leastSQNR {
				for i, opt := range []quant.Option{nil, quant.Calibrate(feed), quant.GroupSize(8), quant.GroupSize(0), quant.Round()} {
					q := must(quant.Quantize(g, scheme, opt))
					got := must(ref.Run(q, feed))["y"]
					layers := len(nodesOf(q, "QMatMul")) + len(nodesOf(q, "QConv"))
					if c := ref.Compare(got, want); c.SQNR < least || got.DType() != dtype || layers != 1 {
						t.Errorf("%v, option %d:\n%v\n%v", scheme, i, q, c)
					}
				}
			}
			if g.String() != text {
				t.Errorf("the input graph changed to\n%v", g)
			}
		}
	}
}

func TestShapesOnlyWeightsGiveTheSameGraph(t *testing.T) {
	values := regexp.MustCompile(`Const\(.*\)`)
	text := func(g *npu.Graph) string { return values.ReplaceAllString(g.String(), "Const") }
	for _, f := range forms {
		full, bare := npu.NewGraph("g"), npu.NewGraph("g")
		full.Output("y", f.apply(full.Input("x", npu.F32, f.x...), full.Const("w", ref.Randn(1, f.w...))))
		bare.Output("y", f.apply(bare.Input("x", npu.F32, f.x...), bare.ShapeOnly("w", npu.F32, f.w...)))
		for _, opt := range []quant.Option{quant.Round(), quant.Dynamic(), quant.ForTiming()} {
			if got, want := must(quant.Quantize(bare, quant.W4A8, opt)), must(quant.Quantize(full, quant.W4A8, opt)); text(got) != text(want) {
				t.Errorf("%s:\n%v\nwant\n%v", f.name, got, want)
			}
		}
	}
}

func linear(w *npu.Tensor, rows int) *npu.Graph {
	g := npu.NewGraph("net")
	x := g.Input("x", npu.F32, rows, w.Shape()[0])
	g.Output("y", g.Within(npu.Source{Name: "fc", Type: "Gemm"}, func() *npu.Value { return npu.MatMul(x, g.Const("w", w)) }))
	return g
}

func f32(values []float32, shape ...int) *npu.Tensor { return must(npu.FromFloat32s(values, shape...)) }

func TestRoundingByHand(t *testing.T) {
	w := f32([]float32{
		14, 0,
		-5, 0,
		3.1, 0,
		-0.875, 7,
		0.4, 0.5,
	}, 5, 2)
	in := nodesOf(must(quant.Quantize(linear(w, 1), quant.W4A8, quant.Round(), quant.GroupSize(3))), "QMatMul")[0].Inputs()
	if got, want := in[2].Data(), []float64{7, 0, -2, 0, 2, 0, -7, 7, 3, 0}; got.DType() != npu.I4 || !slices.Equal(got.Float64s(), want) {
		t.Errorf("weights = %v, want %v", got, want)
	}
	if got, want := in[3].Data().Float64s(), []float64{2, 0x1p-126, 0.125, 1}; !slices.Equal(got, want) {
		t.Errorf("scales = %v, want %v", got, want)
	}
}

func TestDefaultGroups(t *testing.T) {
	for scheme, want := range map[quant.Scheme]string{quant.W4A8: "i4 [3x2] 128", quant.W8A8: "i8 [1x2] 0"} {
		v := nodesOf(must(quant.Quantize(linear(ref.Randn(1, 257, 2), 1), scheme)), "QMatMul")[0]
		if got := fmt.Sprint(v.Inputs()[2].DType(), v.Inputs()[3].Shape(), v.Attrs().Int("group")); got != want {
			t.Errorf("%v: weights, scales and group are %s, want %s", scheme, got, want)
		}
	}
}

func TestEachTokenAndSampleHasItsOwnScale(t *testing.T) {
	values := []float32{127e6, 1e6, 127e-6, 1e-6, 0, 0}
	w := f32([]float32{127, 127}, 2)
	for name, layer := range map[string]func(x, w *npu.Value) *npu.Value{
		"MatMul":       npu.MatMul,
		"left weights": func(x, w *npu.Value) *npu.Value { return npu.MatMul(w, npu.Transpose(x)) },
		"Conv": func(x, w *npu.Value) *npu.Value {
			return npu.Conv(npu.Reshape(x, 3, 1, 2), npu.Reshape(w, 1, 1, 2), nil, npu.Window{})
		},
	} {
		g := npu.NewGraph(name)
		g.Output("y", layer(g.Input("x", npu.F32, 3, 2), g.Const("w", w)))
		y := must(ref.Run(must(quant.Quantize(g, quant.W8A8, quant.Round())), npu.Feed{"x": f32(values, 3, 2)}))["y"].Float64s()
		for i, want := range []float64{127 * 128e6, 127 * 128e-6, 0} {
			if !(math.Abs(y[i]-want) <= 1e-6*want) {
				t.Errorf("%s: y[%d] = %g, want %g", name, i, y[i], want)
			}
		}
	}
}

func TestSharingAndAttribution(t *testing.T) {
	g := npu.NewGraph("attention")
	x, w := g.Input("x", npu.F32, 4, 4), g.Const("w", ref.Randn(1, 4, 4))
	layer := func(name string, x, w *npu.Value) *npu.Value {
		return g.Within(npu.Source{Name: name, Type: "Gemm"}, func() *npu.Value { return npu.MatMul(x, w) })
	}
	scores := layer("scores", layer("q", x, w), layer("k", x, layer("folded", w, w)))
	g.Output("y", layer("tied", scores, w))
	q := must(quant.Quantize(g, quant.W8A8, quant.Round()))

	sources := func(op string) (names []string) {
		for _, v := range nodesOf(q, op) {
			names = append(names, v.Source().Name+":"+v.Source().Type)
		}
		return names
	}
	for op, want := range map[string][]string{
		"Quantize":     {"q/quantize:Quantize", "tied/quantize:Quantize"},
		"ReduceAbsMax": {"q/quantize:Quantize", "tied/quantize:Quantize"},
		"QMatMul":      {"q:Gemm", "k:Gemm", "tied:Gemm"},
		"MatMul":       {"scores:Gemm"},
	} {
		if got := sources(op); !slices.Equal(got, want) {
			t.Errorf("%s nodes come from %v, want %v", op, got, want)
		}
	}
	if layers := nodesOf(q, "QMatMul"); layers[0].Inputs()[2] != layers[2].Inputs()[2] {
		t.Error("tied weights are stored twice")
	}
}

func TestCalibrationSeesEverySample(t *testing.T) {
	g := linear(ref.Randn(1, 1, 1), 2)
	for name, feeds := range map[string][]npu.Feed{
		"one":                {{"x": f32([]float32{1, -254}, 2, 1)}},
		"several feeds":      {{"x": f32([]float32{1, 254}, 2, 1)}, {"x": f32([]float32{1, 2}, 2, 1)}},
		"a longer axis":      {{"any name": f32([]float32{1, 2, 254, 3, 4, 5}, 6, 1)}},
		"a short last batch": {{"x": f32([]float32{1, 2, 3, 4, -254}, 5, 1)}},
		"a new axis":         {{"x": f32([]float32{1, 2, 3, 254}, 2, 2, 1)}},
	} {
		q := must(quant.Quantize(g, quant.W8A8, quant.Round(), quant.Calibrate(feeds...)))
		if scale := nodesOf(q, "Quantize")[0].Inputs()[1]; scale.Data() == nil || !slices.Equal(scale.Data().Float64s(), []float64{2}) {
			t.Errorf("%s: the scale is %v, want 2", name, scale)
		}
	}
	q := must(quant.Quantize(g, quant.W8A8, quant.Round(), quant.Calibrate(npu.Feed{"x": must(npu.Zeros(npu.F32, 2, 1))})))
	if len(nodesOf(q, "ReduceAbsMax")) != 1 {
		t.Errorf("a scale was fixed from zeros:\n%v", q)
	}
}

func TestErrors(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(-1))
	good := linear(ref.Randn(1, 2, 1), 1)
	two := npu.NewGraph("two")
	two.Output("y", npu.Add(two.Input("a", npu.F32, 1), two.Input("b", npu.F32, 1)))
	for _, test := range []struct {
		g    *npu.Graph
		opt  quant.Option
		want string
	}{
		{nil, nil, "nil"},
		{linear(f32([]float32{nan, 1}, 2, 1), 1), nil, `node "fc" (Gemm): its weights "w": NaN and infinity`},
		{linear(f32([]float32{1, inf}, 2, 1), 1), nil, `node "fc" (Gemm): its weights "w": NaN and infinity`},
		{good, quant.GroupSize(-1), "group size of -1"},
		{good, quant.Calibrate(), "no calibration data"},
		{good, quant.Calibrate(nil), `calibration: input "x" (f32[1x2]) is missing`},
		{good, quant.Calibrate(npu.Feed{"x": ref.Randn(1, 4, 3)}), "must have shape [1x2], but the data has shape [4x3]"},
		{good, quant.Calibrate(npu.Feed{"x": ref.Randn(1, 0, 1, 2)}), "the data has shape [0x1x2]"},
		{good, quant.Calibrate(npu.Feed{"x": f32([]float32{1, nan}, 1, 2)}), `node "fc" (Gemm): its input reaches NaN`},
		{two, quant.Calibrate(npu.Feed{"a": ref.Randn(1, 3), "b": ref.Randn(1, 4)}), `"a" holds 3 samples, but "b" holds 4`},
	} {
		if _, err := quant.Quantize(test.g, quant.W4A8, test.opt); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("error = %v, want %q", err, test.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := quant.Quantize(good, quant.W4A8, quant.WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the context's", err)
	}
}

func TestParseScheme(t *testing.T) {
	for _, scheme := range []quant.Scheme{quant.None, quant.W8A8, quant.W4A8, quant.W4A16} {
		if got, err := quant.ParseScheme(strings.ToUpper(scheme.String())); got != scheme || err != nil {
			t.Errorf("%v parses as %v, %v", scheme, got, err)
		}
	}
	for name, want := range map[string]string{"w48": `did you mean "w4a8"`, "int8": "choose from none, w8a8, w4a8"} {
		if _, err := quant.ParseScheme(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", name, err, want)
		}
	}
}
