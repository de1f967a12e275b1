package kernels

import (
	"npulab/npu"
	"npulab/npu/tl"
)

// Staging says where [NormedLinear] keeps what it needs again. The best choice depends on the device and the sizes.
type Staging struct {
	// Rows names a memory for the quantized rows. With none, they stay where the matrix unit reads them.
	Rows string
	// Weights, if set, names a memory that takes whole columns of the weights and their scales, so that more arrive while the rows are quantized.
	Weights string
	// Keep holds the rows on chip until their largest elements are known, and does not load them again.
	Keep bool
	// Reciprocal multiplies by the reciprocal of a row's step, for a vector unit that is slow to divide.
	Reciprocal bool
}

// NormedLinear is RMSNorm, a quantization of each row to I8, and a product with integer weights in groups.
// It takes x, a gain, the weights and their scales. Each program quantizes its rows for a panel of the columns.
func NormedLinear(group int, how Staging) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x, gain, w, scales := k.Input("x").Axes(2), k.Input("gain"), k.Input("w"), k.Input("scales")
		y := k.Output("y", npu.F32, x.Dim(0), w.Dim(1))
		i := k.Program(x.Dim(0), k.Block("BM", 8))
		panel := k.Program(w.Dim(1), k.Block("BP", 256))
		depth, chunk := x.Dim(1), k.Block("BC", 256)
		gained := func(p tl.Range) *tl.Tile { return x.Load(i, p).Cast(npu.F32).Mul(gain.Load(p)) }

		var kept, q *tl.Tile
		peak := k.Zeros(npu.F32, i, 1)
		for p := range k.Loop(depth, chunk) {
			v := gained(p)
			kept, peak = v.Joined(p), peak.Maximum(v.AbsMax())
		}
		if how.Keep {
			gained = func(p tl.Range) *tl.Tile { return kept.Slice(p) }
		}
		step := peak.Div(127).Maximum(0x1p-126)
		quantize := func(v *tl.Tile) *tl.Tile { return v.Quantize(step) }
		if inverse := step.Reciprocal(); how.Reciprocal {
			quantize = func(v *tl.Tile) *tl.Tile { return v.Mul(inverse).Round().Cast(npu.I8) }
		}
		for p := range k.Loop(depth, chunk) {
			q = quantize(gained(p)).Joined(p).In(how.Rows)
		}

		// A row's norm would divide its elements and its step alike, so only the result needs it. The product can start without.
		squares := k.Zeros(npu.F32, i, 1)
		for p := range k.Loop(depth, chunk) {
			v := x.Load(i, p).Cast(npu.F32)
			squares = squares.Add(v.Mul(v).Sum())
		}
		scale := step.Div(squares.Div(depth).Add(1e-5).Sqrt())

		for j := range k.LoopFrom(panel.Start(), panel.End(), k.Block("BN", 64)) {
			weights, steps := rowsOf(w, j, how.Weights), rowsOf(scales, j, how.Weights)
			acc := k.Zeros(npu.F32, i, j)
			for p := range k.Loop(depth, k.Block("BK", 2*group)) {
				acc = acc.Add(tl.DotScaled(q.Slice(p), nil, weights(p), steps(p.Div(group)), group))
			}
			y.Store(acc.Mul(scale), i, j)
		}
	}
}

// rowsOf gives blocks of rows of some columns: straight from the tensor, or from a copy of those columns in a memory.
func rowsOf(t *tl.Tensor, columns tl.Range, memory string) func(tl.Range) *tl.Tile {
	if memory == "" {
		return func(rows tl.Range) *tl.Tile { return t.Load(rows, columns) }
	}
	whole := t.Load(tl.All, columns).In(memory)
	return func(rows tl.Range) *tl.Tile { return whole.Slice(rows, tl.All) }
}
