package kernels

import (
	"math"

	"npulab/npu"
	"npulab/npu/tl"
)

// PagedAttention is one step of decoding from a cache in pages. It takes q of [sequences, key heads, queries of each, width],
// keys and values of [pages, key heads, tokens, width], a table of each sequence's pages, and the sequences' lengths.
// What lies past a length, in the table or in a page, may be anything.
func PagedAttention(k *tl.Kernel) {
	q, keys, values := k.Input("q"), k.Input("keys"), k.Input("values")
	table, lengths := k.Input("table"), k.Input("lengths")
	out := k.OutputLike("out", q)
	heads, group, tokens, width := q.Shape()[1], q.Dim(1), keys.Dim(1), q.Dim(2)
	h := k.Program(q.Dim(0), 1)
	sequence := h.Div(heads)

	queries, length := q.Load(h, tl.All, tl.All), lengths.Load(sequence)
	head := k.Arange(h).Sub(k.Arange(sequence).Mul(heads))
	most, sum := k.Full(math.Inf(-1), npu.F32, group, 1), k.Zeros(npu.F32, group, 1)
	acc := k.Zeros(npu.F32, group, width)
	for p := range k.Loop(table.Dim(1), 1) {
		page := table.Load(sequence, p).Mul(heads).Add(head)
		left, token := length.Sub(k.Arange(p).Mul(tokens)), k.Arange(tl.Span(0, tokens))
		key := keys.LoadWhere(left.Greater(0), 0, page, tl.All, tl.All)
		value := values.LoadWhere(token.T().Less(left), 0, page, tl.All, tl.All)

		s := tl.Where(token.Less(left), tl.Dot(queries, key.T()).Mul(1/math.Sqrt(float64(width))), math.Inf(-1))
		next := most.Maximum(s.Max())
		weights, fade := s.Sub(next).Exp(), most.Sub(next).Exp()
		sum = sum.Mul(fade).Add(weights.Sum())
		acc = acc.Mul(fade).Add(tl.Dot(weights.Cast(values.DType()), value))
		most = next
	}
	out.Store(acc.Div(sum), h, tl.All, tl.All)
}
