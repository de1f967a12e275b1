package kernels

import (
	"math"

	"npulab/npu"
	"npulab/npu/tl"
)

// PagedAttention is one step of decoding from a cache in pages. It takes q of [sequences, heads, width], keys and values of
// [pages, tokens, key heads × width], a table of each sequence's pages, and the sequences' lengths.
// What lies past a length, in the table or in a page, may be anything.
func PagedAttention(k *tl.Kernel) {
	q, keys, values := k.Input("q"), k.Input("keys"), k.Input("values")
	table, lengths := k.Input("table"), k.Input("lengths")
	out := k.OutputLike("out", q)
	tokens, width := keys.Dim(1), q.Dim(2)
	group := q.Dim(1) * width / keys.Dim(2) // the heads that share a key head
	b := k.Program(q.Dim(0), 1)
	h := k.Program(q.Dim(1)/group, 1)
	heads, columns := tl.Span(0, group).Shift(h.Start().Times(group)), tl.Span(0, width).Shift(h.Start().Times(width))

	queries, pages, length := q.Load(b, heads, tl.All), table.Load(b, tl.All), lengths.Load(b)
	token := k.Arange(tl.Span(0, tokens))
	most, sum := k.Full(math.Inf(-1), npu.F32, group, 1), k.Zeros(npu.F32, group, 1)
	acc := k.Zeros(npu.F32, group, width)
	for p := range k.Loop(table.Dim(1), 1) {
		// The keys need no mask, so their load does not wait for the vector unit.
		page := pages.Slice(p)
		s := tl.Dot(queries, keys.LoadOr(0, page, tl.All, columns).T())
		left := length.Sub(p.Start().Times(tokens))
		s = tl.Where(token.Less(left), s.Mul(1/math.Sqrt(float64(width))), math.Inf(-1))
		next := most.Maximum(s.Max())
		weights, fade := s.Sub(next).Exp(), most.Sub(next).Exp()
		sum = sum.Mul(fade).Add(weights.Sum())
		value := values.LoadWhere(token.T().Less(left), 0, page, tl.All, columns)
		acc = acc.Mul(fade).Add(tl.Dot(weights.Cast(values.DType()), value))
		most = next
	}
	out.Store(acc.Div(sum), b, heads, tl.All)
}
