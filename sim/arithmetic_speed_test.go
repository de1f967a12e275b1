package sim_test

import (
	"fmt"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

// BenchmarkArithmetic runs one layer under each unit's arithmetic, beside exact sums.
func BenchmarkArithmetic(b *testing.B) {
	for _, rows := range []int{1, 256} {
		g, feed := npu.NewGraph("layer"), npu.Feed{"x": ref.Randn(2, rows, 2048)}
		g.Output("y", npu.MatMul(g.Input("x", npu.F32, rows, 2048), g.Const("w", ref.Randn(1, 2048, 2048))))
		for _, c := range []struct {
			board  string
			scheme quant.Scheme
			bits   int
		}{{"systolic", quant.W4A8, 0}, {"systolic", quant.W4A8, 24}, {"systolic", quant.W4A16, 0}, {"pccx-v002", quant.W4A8, 0}, {"pccx-v001", quant.W4A16, 0}} {
			b.Run(fmt.Sprintf("rows=%d/%s/%v/bits=%d", rows, c.board, c.scheme, c.bits), func(b *testing.B) {
				d := must(devices.Get(c.board))
				if c.bits > 0 {
					d.Units["array"].Matrix.AccumulatorBits = c.bits
				}
				p := must(compiler.Compile(must(quant.Quantize(g, c.scheme)), d))
				must(sim.Run(p, feed)) // packs the weights
				for b.Loop() {
					must(sim.Run(p, feed))
				}
			})
		}
	}
}
