package ref_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func threeLayers(second *npu.Tensor) *npu.Graph {
	g := npu.NewGraph("net")
	x := g.ApplyNamed("squash", "Tanh", nil, g.Input("x", npu.F32, 8, 32))
	for i, w := range []*npu.Tensor{ref.Randn(1, 32, 32), second, ref.Randn(3, 32, 32)} {
		x = g.ApplyNamed(fmt.Sprint("fc", i+1), "MatMul", nil, x, npu.Transpose(g.Const("", w)))
		x = g.ApplyNamed(fmt.Sprint("act", i+1), "Relu", nil, x)
	}
	g.Output("y", x)
	return g
}

func TestCompareLayers(t *testing.T) {
	w, feed := ref.Randn(2, 32, 32), npu.Feed{"x": ref.Randn(4, 8, 32)}
	g := threeLayers(w)
	q := must(quant.Quantize(g, quant.W4A8))
	compiled := must(compiler.Compile(q, must(devices.Get("pccx-v002")))).Graph
	for name, test := range map[string]struct {
		got     *npu.Graph
		minSQNR float64
		first   string
	}{
		"itself":          {g, math.Inf(1), ""},
		"a wrong channel": {threeLayers(ref.Replace(w, 0, 7)), 30, "fc2"},
		"a NaN":           {threeLayers(ref.Replace(w, math.NaN(), 7, 0)), 30, "fc2"},
		"w4a8":            {q, 30, "fc1"},
		"w8a8":            {must(quant.Quantize(g, quant.W8A8)), 30, ""},
		"compiled":        {compiled, 30, "fc1"},
	} {
		r, first := must(ref.CompareLayers(test.got, g, feed, ref.MinSQNR(test.minSQNR))), ""
		if r.First != nil {
			first = r.First.Source.Name
		}
		if first != test.first || len(r.Layers) != 7 || len(r.Unmatched) > 0 || !strings.Contains(string(must(r.MIMEBundle())["text/html"]), "act3") {
			t.Errorf("%s: want %q to be first in\n%v", name, test.first, r)
		}
		if name == "a wrong channel" && (r.First.Comparison.Worst()[1] != 7 || !strings.HasPrefix(r.String(), `The first layer below 30 dB is "fc2" (MatMul)`)) {
			t.Errorf("channel 7 of fc2 is not blamed in\n%v", r)
		}
	}
	if r := must(ref.CompareLayers(compiled, q, feed, ref.MinSQNR(90))); r.First == nil || r.First.Source.Name != "fc1" || r.First.Comparison.SQNR < 40 {
		t.Errorf("the device's bf16 sums do not show at fc1 in\n%v", r)
	}
	if len(g.Outputs()) != 1 {
		t.Error("the graph was changed")
	}
}

func TestCompareLayersOfOtherGraphs(t *testing.T) {
	g, feed := threeLayers(ref.Randn(2, 32, 32)), npu.Feed{"x": ref.Randn(4, 8, 32)}
	oneLayer := func(name string) *npu.Graph {
		g := npu.NewGraph("other")
		g.Output("y", g.ApplyNamed(name, "Tanh", nil, g.Input("x", npu.F32, 8, 32)))
		return g
	}
	if r := must(ref.CompareLayers(oneLayer("squash"), g, feed)); !slices.Contains(r.Unmatched, npu.Source{Name: "fc2", Type: "MatMul"}) || !strings.Contains(r.String(), "6 operator(s) have no match") {
		t.Errorf("the missing layers are not reported in\n%v", r)
	}
	for want, got := range map[string]*npu.Graph{"no operator of the same name": oneLayer("unlike"), "the graph is nil": nil} {
		if _, err := ref.CompareLayers(got, g, feed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
