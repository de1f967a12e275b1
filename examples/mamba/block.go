package main

import (
	"context"
	_ "embed"
	"fmt"

	"npulab/npu"
	"npulab/npu/custom"
)

//go:embed kernels/mamba.c
var source string

// block returns a Mamba block on the array x, [tokens, width]. The weights have the names of transformers' MambaBlock.
// Products are stock operators. The rest is custom kernels, on shapes for which npu3720 has carriers.
func block(arrays npu.Feed) (*npu.Graph, error) {
	if _, err := custom.RegisterCFragment(context.Background(), source, "mamba.c", 1); err != nil {
		return nil, err
	}
	for name, rank := range map[string]int{
		"x": 2, "y": 2, "norm.weight": 1, "mixer.in_proj.weight": 2, "mixer.conv1d.weight": 3, "mixer.conv1d.bias": 1, "mixer.x_proj.weight": 2,
		"mixer.dt_proj.weight": 2, "mixer.dt_proj.bias": 1, "mixer.A_log": 2, "mixer.D": 1, "mixer.out_proj.weight": 2,
	} {
		if arrays[name] == nil || len(arrays[name].Shape()) != rank {
			return nil, fmt.Errorf("the file needs an array %s of %d axes; block.py writes one", name, rank)
		}
	}
	g, kernel := npu.NewGraph("mamba"), custom.Apply
	weight := func(name string) *npu.Value { return g.Const(name, arrays[name]) }
	project := func(x *npu.Value, name string) *npu.Value {
		return npu.MatMul(x, npu.Transpose(weight("mixer."+name+".weight"), 1, 0))
	}
	columns := func(x *npu.Value, first, n int) *npu.Value { return npu.Slice(x, 1, first, n, 1) }
	tokens, width := arrays["x"].Shape()[0], arrays["x"].Shape()[1]
	channels, states := arrays["mixer.A_log"].Shape()[0], arrays["mixer.A_log"].Shape()[1]
	taps, rank := arrays["mixer.conv1d.weight"].Shape()[2], arrays["mixer.dt_proj.weight"].Shape()[1]

	// RMSNorm. Epsilon is a scalar, and the gain a row. No carrier takes a column, so that is broadcast first.
	x := g.Input("x", npu.F32, tokens, width)
	scale := kernel("inverse_root", npu.ReduceMean(kernel("times", x, x), -1), g.Scalar(npu.F32, 1e-5))
	normed := kernel("times", kernel("times", x, npu.Broadcast(scale, tokens, width)), weight("norm.weight"))
	both := project(normed, "in_proj")

	// The causal convolution, a tap at a time.
	past := npu.Pad(columns(both, 0, channels), 0, taps-1, 0, 0, 0)
	filter := npu.Transpose(npu.Reshape(weight("mixer.conv1d.weight"), channels, taps), 1, 0)
	tap := func(i int) *npu.Value {
		return kernel("times", npu.Slice(past, 0, i, tokens, 1), npu.Slice(filter, 0, i, 1, 1))
	}
	u := tap(0)
	for i := 1; i < taps; i++ {
		u = kernel("plus", u, tap(i))
	}
	u = kernel("biased_silu", u, weight("mixer.conv1d.bias"))

	// The selective scan. The state is [states, channels], so that a token's dt and u are rows of it.
	selected := project(u, "x_proj")
	dt := kernel("step", project(columns(selected, 0, rank), "dt_proj"), weight("mixer.dt_proj.bias"))
	b, c, pushed := columns(selected, rank, states), columns(selected, rank+states, states), kernel("times", dt, u)
	aLog := npu.Transpose(weight("mixer.A_log"), 1, 0)
	var state *npu.Value
	var outputs []*npu.Value
	for t := range tokens {
		now := func(x *npu.Value) *npu.Value { return npu.Slice(x, 0, t, 1, 1) }
		next := kernel("times", npu.Broadcast(npu.Transpose(now(b), 1, 0), states, channels), now(pushed))
		if t > 0 {
			next = kernel("plus", next, kernel("times", state, kernel("decay", aLog, now(dt))))
		}
		state, outputs = next, append(outputs, npu.MatMul(now(c), next))
	}
	y := kernel("plus", npu.Concat(0, outputs...), kernel("times", u, weight("mixer.D")))
	g.Output("y", kernel("plus", x, project(kernel("gate", y, columns(both, channels, channels)), "out_proj")))
	return g, g.Err()
}
