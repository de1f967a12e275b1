package quant_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// Each expert's inputs lie near a space of its own. Calibration gives the first many rows, the second one row that is repeated, and the third none.
func TestGPTQFitsEachExpertAsFarAsItsRowsGo(t *testing.T) {
	const rows, k = 256, 64
	g := npu.NewGraph("experts")
	x := g.Input("x", npu.F32, 1, 2, rows, k)
	x = g.Within(npu.Source{Name: "act", Type: "Activation"}, func() *npu.Value { return npu.Neg(x) })
	g.Output("y", npu.MatMul(x, npu.Experts(g.Const("w", ref.Randn(1, 3, k, 40)), g.Input("ids", npu.I32, 1, 2))))
	inputs := func(expert, seed, n int) *npu.Tensor {
		some := ref.Add(ref.MatMul(ref.Randn(seed, n, 12), ref.Randn(10+expert, 12, k)), ref.Mul(ref.Randn(seed+1, n, k), 0.2))
		return must(ref.Eval(npu.Broadcast(npu.NewGraph("").Const("", some), 1, 1, rows, k)))
	}
	feed := func(a, b *npu.Tensor, ids ...float64) npu.Feed {
		h := npu.NewGraph("")
		return npu.Feed{"x": must(ref.Eval(npu.Concat(1, h.Const("", a), h.Const("", b)))), "ids": must(npu.FromValues(npu.I32, ids, 1, 2))}
	}
	fitted := must(quant.Quantize(g, quant.W4A16, quant.GPTQ(), quant.Calibrate(feed(inputs(0, 20, rows), inputs(1, 30, 1), 0, 1))))
	rounded := must(quant.Quantize(g, quant.W4A16, quant.Round()))
	for expert, least := range []float64{5, -0.3, -0.3} {
		fresh := feed(inputs(expert, 40, rows), inputs(expert, 50, rows), float64(expert), float64(expert))
		sqnr := func(q *npu.Graph) float64 {
			return ref.Compare(must(ref.Run(q, fresh))["y"], must(ref.Run(g, fresh))["y"]).SQNR
		}
		if gain := sqnr(fitted) - sqnr(rounded); !(gain > least) {
			t.Errorf("expert %d gains %.1f dB on rounding", expert, gain)
		}
	}
}
