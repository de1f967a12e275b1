package quant_test

import (
	"math"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// small declares weights that keep a signal's size over k inputs.
func small(g *npu.Graph, seed, k int, shape ...int) *npu.Value {
	return g.Const("w", ref.Mul(ref.Randn(seed, shape...), 1/math.Sqrt(float64(k))))
}

func TestQronosCancelsEarlierErrors(t *testing.T) {
	mlp := npu.NewGraph("residual")
	x := mlp.Input("x", npu.F32, 256, 32)
	for i := range 4 {
		x = npu.Add(x, npu.MatMul(npu.ReLU(npu.MatMul(x, small(mlp, i, 32, 32, 96))), small(mlp, 10+i, 96, 96, 32)))
	}
	mlp.Output("y", x)

	cnn := npu.NewGraph("separable")
	x = cnn.Input("x", npu.F32, 1, 8, 16, 16)
	for i := range 3 {
		y := npu.ReLU(npu.Conv(x, small(cnn, i, 8, 24, 8, 1, 1), nil, npu.Window{}))
		y = npu.Conv(y, small(cnn, 10+i, 9, 24, 1, 3, 3), nil, npu.Window{Groups: 24, Pads: []int{1, 1, 1, 1}})
		x = npu.Add(npu.Conv(y, small(cnn, 20+i, 24, 8, 24, 1, 1), nil, npu.Window{}), x)
	}
	cnn.Output("y", x)

	for _, g := range []*npu.Graph{mlp, cnn} {
		shape := g.Inputs()[0].Shape()
		data, unseen := quant.Calibrate(npu.Feed{"x": ref.Randn(50, append([]int{16}, shape...)...)}), npu.Feed{"x": ref.Randn(51, shape...)}
		gptq, qronos := sqnr(must(quant.Quantize(g, quant.W4A8, quant.GPTQ(), data)), g, unseen), sqnr(must(quant.Quantize(g, quant.W4A8, quant.Qronos(), data)), g, unseen)
		if t.Logf("%s: GPTQ gives %.1f dB, and Qronos %.1f", g.Name(), gptq, qronos); !(qronos > gptq+1) {
			t.Error("want a gain of 1 dB")
		}
	}
}

// A least-squares fit to as many rows as inputs would reproduce their noise.
func TestQronosDoesNotFitNoise(t *testing.T) {
	g := npu.NewGraph("few rows")
	x := g.Input("x", npu.F32, 64, 128)
	for i := range 4 {
		x = npu.Add(x, npu.MatMul(npu.ReLU(npu.MatMul(x, small(g, i, 128, 128, 128))), small(g, 10+i, 128, 128, 128)))
	}
	g.Output("y", x)
	data, unseen := quant.Calibrate(npu.Feed{"x": ref.Randn(50, 4, 64, 128)}), npu.Feed{"x": ref.Randn(51, 64, 128)}
	gptq, qronos := sqnr(must(quant.Quantize(g, quant.W4A8, quant.GPTQ(), data)), g, unseen), sqnr(must(quant.Quantize(g, quant.W4A8, quant.Qronos(), data)), g, unseen)
	if !(qronos > gptq) {
		t.Errorf("GPTQ gives %.1f dB, and Qronos %.1f", gptq, qronos)
	}
}

func TestBiasCorrectionRemovesTheMeanError(t *testing.T) {
	bias := func(x *npu.Value, shape ...int) *npu.Value { return x.Graph().Const("b", ref.Randn(3, shape...)) }
	for _, test := range []struct {
		form
		over []int // the axes other than the outputs'
		adds int
	}{
		{form{"no bias", npu.Shape{50, 40}, npu.Shape{40, 130}, npu.MatMul}, []int{0}, 1},
		{form{"a bias", npu.Shape{50, 40}, npu.Shape{40, 6}, func(x, w *npu.Value) *npu.Value { return npu.Add(bias(x, 6), npu.MatMul(x, w)) }}, []int{0}, 2},
		{form{"weights first", npu.Shape{2, 40, 25}, npu.Shape{6, 40}, weightsFirst}, []int{0, 2}, 1},
		{form{"depthwise", npu.Shape{1, 6, 9, 9}, npu.Shape{6, 1, 3, 3}, conv(npu.Window{Groups: 6, Pads: []int{1, 1, 1, 1}})}, []int{0, 2, 3}, -1},
	} {
		g := npu.NewGraph(test.name)
		g.Output("y", test.apply(g.Input("x", npu.F32, test.x...), g.Const("w", ref.Randn(1, test.w...))))
		feed := npu.Feed{"x": ref.Add(ref.Randn(2, test.x...), 3)}
		meanError := func(q *npu.Graph) float64 {
			return ref.Max(ref.Abs(ref.Mean(ref.Sub(must(ref.Run(q, feed))["y"], must(ref.Run(g, feed))["y"]), test.over...))).Float64s()[0]
		}
		q := must(quant.Quantize(g, quant.W4A16, quant.BiasCorrection(), quant.Hadamard(), quant.Calibrate(feed)))
		if before, after := meanError(must(quant.Quantize(g, quant.W4A16, quant.Hadamard()))), meanError(q); !(after < before/100) {
			t.Errorf("%s: the mean error goes from %g to %g", test.name, before, after)
		}
		if adds := len(nodesOf(q, "Add")); test.adds >= 0 && adds != test.adds {
			t.Errorf("%s: there are %d additions, want %d", test.name, adds, test.adds)
		}
	}
}
