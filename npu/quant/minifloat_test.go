package quant_test

import (
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// everyKindOfLayer has a stem, convolutions whose channels do and do not fill blocks, and weights on each side of a MatMul.
func everyKindOfLayer() (*npu.Graph, npu.Feed) {
	g, padded := npu.NewGraph("layers"), npu.Window{Pads: []int{1, 1, 1, 1}}
	x := g.Input("x", npu.F32, 2, 3, 5, 5)
	for i, shape := range [][]int{{64, 3, 3, 3}, {40, 64, 3, 3}, {64, 40, 1, 1}, {8, 32, 3, 3}} {
		window := padded
		window.Groups = x.Shape()[1] / shape[1]
		x = npu.ReLU(npu.Conv(x, g.Const("", ref.Randn(i, shape...)), nil, window))
	}
	x = npu.MatMul(npu.Reshape(x, 2, 8, 49), g.Const("right", ref.Randn(5, 49, 33)))
	g.Output("y", npu.MatMul(g.Const("left", ref.Randn(6, 20, 8)), x))
	return g, npu.Feed{"x": ref.Randn(7, 2, 3, 5, 5)}
}

func TestMinifloatSchemesOnEveryKindOfLayer(t *testing.T) {
	g, feed := everyKindOfLayer()
	want := must(ref.Run(g, feed))["y"]
	for scheme, c := range map[quant.Scheme]struct {
		elements    npu.DType
		scaled      int
		least, most float64
	}{quant.FP8: {npu.E4M3, 0, 19, 30}, quant.MXFP8: {npu.E4M3, 5, 18, 30}, quant.MXFP4: {npu.E2M1, 5, 6, 16}} {
		q, scaled := must(quant.Quantize(g, scheme, quant.Round())), 0
		for _, v := range must(q.Primitives()).Nodes() {
			if p := v.Product(); v.Op().Kind == npu.KindDot && p.B.Type != c.elements {
				t.Errorf("%v has the product %v", scheme, p)
			} else if p.A.Scale == npu.E8M0 && p.A.Type == c.elements {
				scaled++
			}
		}
		if sqnr := ref.Compare(must(ref.Run(q, feed))["y"], want).SQNR; scaled != c.scaled || sqnr < c.least || sqnr > c.most {
			t.Errorf("%v has %d products of two MX operands, and gives %.1f dB", scheme, scaled, sqnr)
		}
	}
}

// npu.Microscale is held to gfloat.
func TestPlainMXWeightsAreTheStandardOnes(t *testing.T) {
	g := npu.NewGraph("layer")
	w := g.Const("w", ref.Mul(ref.Randn(1, 70, 9), ref.Exp(ref.Mul(ref.Randn(2, 70, 1), 3))))
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 1, 70), w))
	for scheme, dtype := range map[quant.Scheme]npu.DType{quant.MXFP8: npu.E4M3, quant.MXFP4: npu.E2M1} {
		plan := must(quant.Prepare(g, scheme, quant.Round()))
		nodes := must(plan.Apply(g)).Nodes()
		in := nodes[slices.IndexFunc(nodes, func(v *npu.Value) bool { return v.Op().Name == "QMatMul" })].Inputs()
		elements, scales := npu.Microscale(npu.Transpose(w), dtype, npu.MXBlock)
		for i, want := range []*npu.Value{elements, scales} {
			if c := ref.Compare(in[2+i].Data(), must(ref.Eval(npu.Transpose(want)))); !c.Identical {
				t.Errorf("%v:\n%v", scheme, c)
			}
		}
		if want := int64(dtype.Bytes(70*9) + 3*9); plan.Bytes() != want {
			t.Errorf("%v takes %d bytes, not %d", scheme, plan.Bytes(), want)
		}
	}
}

func TestUnclippedBlocksKeepTheirPeaks(t *testing.T) {
	g := npu.NewGraph("blocks")
	x := g.Const("x", ref.Randn(1, 500, npu.MXBlock))
	worst := func(elements, scales *npu.Value) float64 {
		miss := npu.Sub(npu.Mul(npu.Cast(elements, npu.F32), npu.Cast(scales, npu.F32)), x)
		return ref.Item(must(ref.Eval(npu.ReduceMax(npu.Div(npu.ReduceAbsMax(miss, 1), npu.ReduceAbsMax(x, 1))))))
	}
	if standard, unclipped := worst(npu.Microscale(x, npu.E4M3, npu.MXBlock)), worst(npu.MicroscaleUnclipped(x, npu.E4M3, npu.MXBlock)); standard < 0.11 || unclipped > 1.0/16 {
		t.Errorf("the worst error is %.3f of a block's peak, and %.3f unclipped", standard, unclipped)
	}
}

// weightError is that of a layer on correlated inputs, with exact activations.
func weightError(t *testing.T, scheme quant.Scheme, opts ...quant.Option) (sqnr float64, weights *npu.Tensor) {
	t.Helper()
	x := ref.Add(ref.MatMul(ref.Randn(1, 512, 12), ref.Randn(2, 12, 64)), ref.Mul(ref.Randn(3, 512, 64), 0.2))
	g, w := npu.NewGraph("layer"), ref.Randn(4, 64, 40)
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 512, 64), g.Const("w", w)))
	nodes := must(quant.Quantize(g, scheme, append(opts, quant.Calibrate(npu.Feed{"x": x}))...)).Nodes()
	layer := nodes[slices.IndexFunc(nodes, func(v *npu.Value) bool { return v.Op().Name == "QMatMul" })]
	in := layer.Inputs()
	y := npu.QMatMul(layer.Graph().Const("", x), nil, in[2], in[3], layer.Attrs().Int("group"))
	for len(in[2].Inputs()) > 0 {
		in[2] = in[2].Inputs()[0]
	}
	return ref.Compare(must(ref.Eval(y)), ref.MatMul(x, w)).SQNR, in[2].Data()
}

func TestMethodsWorkOnMinifloats(t *testing.T) {
	for _, scheme := range []quant.Scheme{quant.FP8, quant.MXFP8, quant.MXFP4} {
		plain, _ := weightError(t, scheme, quant.Round())
		clipped, _ := weightError(t, scheme, quant.ClipSearch())
		fitted, _ := weightError(t, scheme, quant.ClipSearch(), quant.GPTQ())
		if !(clipped > plain && fitted > clipped+3) {
			t.Errorf("%v gives %.1f dB, %.1f with searched scales, and %.1f with GPTQ", scheme, plain, clipped, fitted)
		}
	}
}

func TestGPTQKeepsASparsityAndMakesUpForIt(t *testing.T) {
	for _, scheme := range []quant.Scheme{quant.W8A8, quant.W4A8, quant.MXFP8} {
		plain, rounded := weightError(t, scheme, quant.Round(), quant.Sparse(2, 4))
		fitted, moved := weightError(t, scheme, quant.GPTQ(), quant.Sparse(2, 4))
		if !(fitted > plain+3) {
			t.Errorf("%v gives %.1f dB, and %.1f with GPTQ", scheme, plain, fitted)
		}
		for _, w := range []*npu.Tensor{rounded, moved} {
			kept := ref.Sum(ref.Reshape(ref.Abs(ref.Sign(ref.AsType(w, npu.F32))), 16, 4, 40), 1).Float64s()
			if most := slices.Max(kept); most != 2 {
				t.Errorf("%v keeps up to %v of 4 weights", scheme, most)
			}
		}
	}
}

func TestFormatsRefuseWhatTheyCannotHold(t *testing.T) {
	for want, err := range map[string]error{
		"for other scales, choose fp8": quant.Check(quant.MXFP4, quant.PerTensor()),
		"for fixed ones, choose fp8":   quant.Check(quant.MXFP8, quant.MinMax()),
		"no digits by clipping":        quant.Check(quant.FP8, quant.MSE()),
		"zero points":                  quant.Check(quant.FP8, quant.ZeroPoints()),
		"5:4 is not one":               quant.Check(quant.None, quant.Sparse(5, 4)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
