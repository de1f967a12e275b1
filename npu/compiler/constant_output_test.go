package compiler_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

func TestAConstantInFlashIsCopiedToAnOutput(t *testing.T) {
	d := synth.KeepingDevice(synth.Rand(0))
	for seed := 1; d.WeightMemory == ""; seed++ {
		d = synth.KeepingDevice(synth.Rand(seed))
	}
	g, table := npu.NewGraph("table"), ref.Randn(1, 3, 5)
	g.Output("y", npu.ReLU(g.Input("x", npu.F32, 4)))
	g.Output("table", g.Const("c", table))
	got := must(sim.Run(must(compiler.Compile(g, d)), npu.Feed{"x": ref.Randn(2, 4)})).Outputs["table"]
	if c := ref.Compare(got, table); !c.Identical {
		t.Error(c)
	}
}
