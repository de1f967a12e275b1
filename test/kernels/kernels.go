// Package kernels holds the examples of the tile language, for tests and benchmarks.
package kernels

import (
	"math"

	"npulab/npu"
	"npulab/npu/tl"
)

// Softmax normalizes the last axis, of any length, in two passes.
func Softmax(k *tl.Kernel) {
	x := k.Input("x").Axes(2)
	y := k.OutputLike("y", x)
	i := k.Program(x.Dim(0), k.Block("BM", 8))
	n, block := x.Dim(1), k.Block("BN", 256)

	most, sum := k.Full(math.Inf(-1), npu.F32, i, 1), k.Zeros(npu.F32, i, 1)
	for j := range k.Loop(n, block) {
		v := x.Load(i, j).Cast(npu.F32)
		next := most.Maximum(v.Max())
		sum = sum.Mul(most.Sub(next).Exp()).Add(v.Sub(next).Exp().Sum())
		most = next
	}
	for j := range k.Loop(n, block) {
		y.Store(x.Load(i, j).Sub(most).Exp().Div(sum), i, j)
	}
}

// LayerNorm takes x, a gain and a bias. A block of whole rows must fit on the chip.
func LayerNorm(k *tl.Kernel) {
	x, gain, bias := k.Input("x").Axes(2), k.Input("gain"), k.Input("bias")
	y := k.OutputLike("y", x)
	i := k.Program(x.Dim(0), k.Block("BM", 4))
	n := x.Dim(1)

	v := x.Load(i, tl.All).Cast(npu.F32)
	centred := v.Sub(v.Sum().Div(n))
	spread := centred.Mul(centred).Sum().Div(n).Add(1e-5).Sqrt()
	y.Store(centred.Div(spread).Mul(gain.Load()).Add(bias.Load()), i, tl.All)
}

// MatMulGELU takes a, b and a bias.
func MatMulGELU(k *tl.Kernel) {
	a, b, bias := k.Input("a"), k.Input("b"), k.Input("bias")
	c := k.Output("c", a.DType(), a.Dim(0), b.Dim(1))
	i := k.Program(a.Dim(0), k.Block("BM", 64))
	j := k.Program(b.Dim(1), k.Block("BN", 64))

	acc := k.Zeros(npu.F32, i, j)
	for p := range k.Loop(a.Dim(1), k.Block("BK", 64)) {
		acc = acc.Add(tl.Dot(a.Load(i, p), b.Load(p, j)))
	}
	c.Store(acc.Add(bias.Load(j)).GELU(), i, j)
}

// Attention is flash attention of q, k and v, each [..., tokens, width]. Query heads may share key heads.
func Attention(causal bool) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		q, key, value := k.Input("q").Axes(3), k.Input("k").Axes(3), k.Input("v").Axes(3)
		out := k.OutputLike("out", q)
		h := k.Program(q.Dim(0), 1)
		i := k.Program(q.Dim(1), k.Block("BM", 32))
		shared, width := h.Div(q.Dim(0)/key.Dim(0)), q.Dim(2)

		queries := q.Load(h, i, tl.All)
		most, sum := k.Full(math.Inf(-1), npu.F32, i, 1), k.Zeros(npu.F32, i, 1)
		acc := k.Zeros(npu.F32, i, width)
		for j := range k.Loop(key.Dim(1), k.Block("BN", 64)) {
			s := tl.Dot(queries, key.Load(shared, j, tl.All).T()).Mul(1 / math.Sqrt(float64(width)))
			if causal {
				s = tl.Where(k.Arange(j).LessEq(k.Arange(i).T()), s, math.Inf(-1))
			}
			next := most.Maximum(s.Max())
			p, fade := s.Sub(next).Exp(), most.Sub(next).Exp()
			sum = sum.Mul(fade).Add(p.Sum())
			acc = acc.Mul(fade).Add(tl.Dot(p.Cast(value.DType()), value.Load(shared, j, tl.All)))
			most = next
		}
		out.Store(acc.Div(sum), h, i, tl.All)
	}
}
