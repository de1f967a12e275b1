package compiler_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
)

// manyLoops has far more hand-overs between the matrix and the vector unit than an Ascend core has flags.
var manyLoops = tl.Define("many_loops", func(k *tl.Kernel) {
	x, w := k.Input("x"), k.Input("w")
	y, i := k.OutputLike("y", x), k.Program(x.Dim(0), 16)
	state := x.Load(i, tl.All)
	for range 3 {
		for range k.Loop(2, 1) {
			for range 5 {
				state = tl.Dot(state, w.Load()).Tanh()
			}
		}
	}
	y.Store(state, i, tl.All)
})

func TestWaitsFitInAnyNumberOfFlags(t *testing.T) {
	loops := npu.NewGraph("loops")
	loops.Output("y", manyLoops.Apply(loops.Input("x", npu.F32, 20, 8), loops.Const("w", ref.Randn(1, 8, 8))))
	attention, heads := maskedAttention(npu.F16)
	for g, feed := range map[*npu.Graph]npu.Feed{loops: {"x": ref.Randn(2, 20, 8)}, attention: heads} {
		for _, device := range []string{"ascend-a2", "ascend-950"} {
			for _, test := range []struct {
				flags   int
				without []string
			}{{8, nil}, {1, nil}, {8, []string{"minimal-waits"}}} {
				d := board(device)
				d.TokensPerPair = test.flags
				p, err := compiler.Compile(g, d, compiler.Without(test.without...))
				if err != nil {
					t.Errorf("%s on %s, %v: %v", g.Name(), device, test, err)
					continue
				}
				got := must(sim.Run(p, feed)).Outputs
				for name, want := range must(ref.Run(p.Graph, feed)) {
					if c := ref.Compare(got[name], want); !c.Identical {
						t.Errorf("%s on %s, %v: %v", g.Name(), device, test, c)
					}
				}
			}
		}
	}
}
