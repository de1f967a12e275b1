package kernels

import (
	"npulab/npu"
	"npulab/npu/tl"
)

// SelectiveScan is Mamba's: h[t] = exp(dt[t]·a)·h[t-1] + dt[t]·b[t]·u[t], and y[t] = c[t]·h[t].
// It takes u and dt, [channels, tokens]; a, [channels, states]; and b and c, [states, tokens].
func SelectiveScan(k *tl.Kernel) {
	u, dt, a, b, c := k.Input("u"), k.Input("dt"), k.Input("a"), k.Input("b"), k.Input("c")
	y := k.OutputLike("y", u)
	channel := k.Program(u.Dim(0), 1)

	rates := a.Load(channel, tl.All).T().Cast(npu.F32)
	state := k.Zeros(npu.F32, a.Dim(1), 1)
	for t := range k.Loop(u.Dim(1), k.Block("BT", 64)) {
		step := dt.Load(channel, t).Cast(npu.F32)
		keep, add := step.Mul(rates).Exp(), step.Mul(u.Load(channel, t)).Mul(b.Load(tl.All, t))
		// The state of the block before enters with this one's first token.
		add = tl.Where(k.Arange(t.Local()).Equal(0), keep.Mul(state).Add(add), add)
		h := tl.LinearScan(keep, add)
		y.Store(h.Mul(c.Load(tl.All, t)).T().Sum().T(), channel, t)
		state = h.Last()
	}
}
