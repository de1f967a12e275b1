package kernels

import (
	"npulab/npu"
	"npulab/npu/tl"
)

// NormedLinear is RMSNorm, a quantization of each row to I8, and a product with integer weights in groups.
// It takes x, a gain, the weights and their scales. Each program keeps its quantized rows for a panel of
// the columns: in the named memory, or if that is empty where the matrix unit reads them.
func NormedLinear(group int, memory string) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x, gain, w, scales := k.Input("x").Axes(2), k.Input("gain"), k.Input("w"), k.Input("scales")
		y := k.Output("y", npu.F32, x.Dim(0), w.Dim(1))
		i := k.Program(x.Dim(0), k.Block("BM", 8))
		panel := k.Program(w.Dim(1), k.Block("BP", 256))
		depth, chunk := x.Dim(1), k.Block("BC", 256)

		squares, peak := k.Zeros(npu.F32, i, 1), k.Zeros(npu.F32, i, 1)
		for p := range k.Loop(depth, chunk) {
			v := x.Load(i, p).Cast(npu.F32)
			squares, peak = squares.Add(v.Mul(v).Sum()), peak.Maximum(v.Mul(gain.Load(p)).AbsMax())
		}
		// A row's norm would divide its elements and its step alike, so only the result needs it.
		step := peak.Div(127).Maximum(0x1p-126)
		var q *tl.Tile
		for p := range k.Loop(depth, chunk) {
			q = x.Load(i, p).Cast(npu.F32).Mul(gain.Load(p)).Quantize(step).Joined(p).In(memory)
		}
		step = step.Div(squares.Div(depth).Add(1e-5).Sqrt())

		for j := range k.LoopFrom(panel.Start(), panel.End(), k.Block("BN", 64)) {
			acc := k.Zeros(npu.F32, i, j)
			for p := range k.Loop(depth, k.Block("BK", 2*group)) {
				acc = acc.Add(tl.DotScaled(q.Slice(p), nil, w.Load(p, j), scales.Load(p.Div(group), j), group))
			}
			y.Store(acc.Mul(step), i, j)
		}
	}
}
