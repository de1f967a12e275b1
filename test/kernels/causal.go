package kernels

import (
	"math"

	"npulab/npu"
	"npulab/npu/tl"
)

// Skipping says which keys [CausalAttention] visits, and how.
type Skipping struct {
	// Window, if set, lets each query see only so many keys, up to its own.
	Window int
	// TwoLoops takes the blocks below the diagonal in a loop of their own, which needs no mask. It takes no Window.
	TwoLoops bool
}

// CausalAttention is [Attention] that never visits the blocks of keys that its mask would hide.
func CausalAttention(how Skipping) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		q, key, value := k.Input("q").Axes(3), k.Input("k").Axes(3), k.Input("v").Axes(3)
		out := k.OutputLike("out", q)
		head := k.Program(q.Dim(0), 1)
		rows := k.Program(q.Dim(1), k.Block("BM", 32))
		shared, width, block := head.Div(q.Dim(0)/key.Dim(0)), q.Dim(2), k.Block("BN", 64)

		// The least float stands for -Inf, since a window may hide a whole block from some queries.
		const hidden = -math.MaxFloat32
		queries := q.Load(head, rows, tl.All)
		most, sum := k.Full(hidden, npu.F32, rows, 1), k.Zeros(npu.F32, rows, 1)
		acc := k.Zeros(npu.F32, rows, width)
		attend := func(start, end tl.Index, masked bool) {
			for keys := range k.LoopFrom(start, end.Min(key.Dim(1)), block) {
				s := tl.Dot(queries, key.Load(shared, keys, tl.All).T()).Mul(1 / math.Sqrt(float64(width)))
				if masked {
					s = tl.Where(k.Arange(keys).LessEq(k.Arange(rows).T()), s, math.Inf(-1))
				}
				if how.Window > 0 {
					s = tl.Where(k.Arange(keys).Greater(k.Arange(rows.Shift(-how.Window)).T()), s, math.Inf(-1))
				}
				next := most.Maximum(s.Max())
				p, fade := s.Sub(next).Exp(), most.Sub(next).Exp()
				sum = sum.Mul(fade).Add(p.Sum())
				acc = acc.Mul(fade).Add(tl.Dot(p.Cast(value.DType()), value.Load(shared, keys, tl.All)))
				most = next
			}
		}
		switch {
		case how.Window > 0:
			attend(rows.Start().Minus(how.Window-1).Max(0), rows.End(), true)
		case how.TwoLoops:
			attend(tl.Int(0), rows.Start(), false)
			attend(rows.Start(), rows.End(), true)
		default:
			attend(tl.Int(0), rows.End(), true)
		}
		out.Store(acc.Div(sum), head, rows, tl.All)
	}
}
