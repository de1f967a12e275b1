package quant_test

import (
	"fmt"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// mobileBlock has each kind of operator that lies between the layers of a vision model.
func mobileBlock() *npu.Graph {
	g, same := npu.NewGraph("block"), npu.Window{Pads: []int{1, 1, 1, 1}}
	seed := 0
	layer := func(x *npu.Value, outputs, kernel, groups int) *npu.Value {
		seed, same.Groups = seed+2, groups
		window, inputs := same, x.Shape()[1]/groups
		if kernel == 1 {
			window.Pads = nil
		}
		w := npu.Div(g.Const("w", ref.Randn(seed, outputs, inputs, kernel, kernel)), npu.Sqrt(g.Scalar(npu.F32, float64(inputs*kernel*kernel))))
		return npu.Conv(x, w, g.Const("b", ref.Randn(seed+1, outputs)), window)
	}
	x := npu.MaxPool(npu.ReLU(layer(g.Input("x", npu.F32, 1, 4, 9, 9), 8, 3, 1)), []int{2, 2}, npu.Window{Pads: []int{1, 1, 0, 0}})
	y := layer(npu.ReLU(layer(x, 16, 1, 1)), 16, 3, 16)
	y = npu.Add(layer(npu.Mul(y, npu.Sigmoid(y)), 8, 1, 1), x)
	y = npu.Pad(npu.Concat(1, y, npu.AveragePool(x, []int{1, 1}, npu.Window{})), 0, 0, 0, 1, 0, 0, 0, 0, 1)
	g.Output("y", layer(y, 5, 3, 1))
	return g
}

// attention has a causal mask if masked is set.
func attention(masked bool) *npu.Graph {
	g := npu.NewGraph("attention")
	x := g.Input("x", npu.F32, 1, 8, 32)
	project := func(x *npu.Value, seed int) *npu.Value {
		return npu.Add(npu.MatMul(x, npu.Mul(g.Const("w", ref.Randn(seed, 32, 32)), g.Scalar(npu.F32, 0.18))), g.Const("b", ref.Randn(seed+10, 32)))
	}
	heads := func(seed int, perm ...int) *npu.Value {
		return npu.Transpose(npu.Reshape(project(x, seed), 8, 2, 16), perm...)
	}
	scores := npu.Mul(npu.MatMul(heads(1, 1, 0, 2), heads(2, 1, 2, 0)), g.Scalar(npu.F32, 0.125))
	if masked {
		mask := make([]float32, 64)
		for i := range mask {
			if i%8 > i/8 {
				mask[i] = -1e9
			}
		}
		scores = npu.Add(scores, g.Const("mask", f32(mask, 8, 8)))
	}
	mixed := npu.MatMul(npu.Softmax(scores, -1), heads(3, 1, 0, 2))
	g.Output("y", project(npu.Reshape(npu.Transpose(mixed, 1, 0, 2), 1, 8, 32), 4))
	return g
}

func samplesFor(g *npu.Graph, seed, n int) npu.Feed {
	return npu.Feed{"x": ref.Randn(seed, append([]int{n}, g.Inputs()[0].Shape()[1:]...)...)}
}

func TestIntegerActivationsRoundOnlyWhatIsStored(t *testing.T) {
	g := mobileBlock()
	for _, opt := range []quant.Option{quant.Calibrate(samplesFor(g, 1, 64)), quant.ForTiming()} {
		q := must(quant.Quantize(g, quant.W8A8, quant.IntegerActivations(), opt))
		var rounded []string
		for _, v := range nodesOf(q, "QuantizeLinear") {
			rounded = append(rounded, v.Inputs()[0].Op().Name)
		}
		// A ReLU is part of its layer's rounding, x·sigmoid(x) is one table, and the parts of a Concat are rounded once.
		if want := []string{"Input", "Relu", "Relu", "QConv", "Mul", "QConv", "Add", "AveragePool"}; !slices.Equal(rounded, want) {
			t.Errorf("the results of %v are rounded, want %v", rounded, want)
		}
		for _, v := range slices.Concat(nodesOf(q, "MaxPool"), nodesOf(q, "Concat"), nodesOf(q, "Pad")) {
			if v.DType() != npu.I8 {
				t.Errorf("%v is not on integers", v)
			}
		}
	}
	if err := quant.Check(quant.W8A8, quant.IntegerActivations(), quant.Dynamic()); err == nil {
		t.Error("dynamic scales were accepted")
	}
}

func TestEachFormOfActivationsStaysClose(t *testing.T) {
	for _, g := range []*npu.Graph{mobileBlock(), attention(false), attention(true)} {
		data, unseen := quant.Calibrate(samplesFor(g, 1, 64)), samplesFor(g, 2, 1)
		for name, opts := range map[string][]quant.Option{
			"no data": nil, "data": {data}, "static": {data, quant.MinMax()}, "integers": {data, quant.IntegerActivations()},
			"integers by MSE": {data, quant.IntegerActivations(), quant.MSE()}, "symmetric integers": {data, quant.IntegerActivations(), quant.Round()},
		} {
			for scheme, least := range map[quant.Scheme]float64{quant.W8A8: 28, quant.W8A16: 38} {
				if got := sqnr(must(quant.Quantize(g, scheme, opts...)), g, unseen); !(got > least) {
					t.Errorf("%s in %v, %s: %.1f dB", g.Name(), scheme, name, got)
				}
			}
		}
	}
}

func TestAttentionMultipliesIntegers(t *testing.T) {
	g := attention(false)
	for _, opt := range []quant.Option{nil, quant.ForTiming()} {
		products := nodesOf(must(quant.Quantize(g, quant.W8A8, opt)), "MatMul")
		if len(products) != 2 || products[0].DType() != npu.I32 || products[1].DType() != npu.I32 {
			t.Errorf("the products of activations are %v", products)
		}
	}
}

func TestTimingHasTheFormThatDataGive(t *testing.T) {
	g := mobileBlock()
	varying := func(q *npu.Graph) (ops []string) {
		for _, v := range q.Nodes() {
			if !v.IsConstant() {
				ops = append(ops, fmt.Sprint(v.Op().Name, v.DType(), v.Shape()))
			}
		}
		return ops
	}
	timed := must(quant.Quantize(g, quant.W4A8, quant.ForTiming()))
	if got, want := varying(timed), varying(must(quant.Quantize(g, quant.W4A8, quant.Calibrate(samplesFor(g, 1, 64))))); !slices.Equal(got, want) {
		t.Errorf("timing has\n%v\nand data give\n%v", got, want)
	}
	if _, err := ref.Run(timed, samplesFor(g, 2, 1)); err == nil {
		t.Error("scales that were never calibrated gave values")
	}
}
