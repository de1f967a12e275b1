package kernels

import (
	"npulab/npu"
	"npulab/npu/tl"
)

// TopKGating routes each row of logits to its best experts. It gives their weights, which add up to 1, and their numbers.
func TopKGating(chosen int) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		logits := k.Input("logits").Axes(2)
		weights := k.Output("weights", logits.DType(), logits.Dim(0), chosen)
		experts := k.Output("experts", npu.I32, logits.Dim(0), chosen)
		i := k.Program(logits.Dim(0), k.Block("BM", 16))

		x := logits.Load(i, tl.All).Cast(npu.F32)
		e := x.Sub(x.Max()).Exp()
		best, numbers := e.Div(e.Sum()).TopK(chosen)
		weights.Store(best.Div(best.Sum()), i, tl.All)
		experts.Store(numbers, i, tl.All)
	}
}
