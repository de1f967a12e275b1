package compiler

import (
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
)

func TestSharingTrialsChangesNoProgram(t *testing.T) {
	g := npu.NewGraph("narrow")
	g.Output("y", npu.MatMul(g.Input("x", npu.F16, 1, 8192), g.ShapeOnly("w", npu.F16, 8192, 64)))
	var shared Shared
	// With calls this slow, the second one of a spread sum does not pay.
	for _, callCycles := range []string{"10", "1000000", "10"} {
		d, err := devices.Get("ascend-a2")
		if err != nil || d.Set("call_cycles", callCycles) != nil {
			t.Fatal("cannot make the device", err)
		}
		alone, _ := Compile(g, d)
		got, err := Compile(g, d, Sharing(&shared))
		if err != nil || got.String() != alone.String() || (len(got.Calls) > 1) != (callCycles == "10") {
			t.Errorf("with calls of %s cycles, got %v and\n%v\nwant\n%v", callCycles, err, got, alone)
		}
	}
}

// A trial on chip brings no input in, so it can take other cycles.
func TestTrialsOnChipAreKeptApart(t *testing.T) {
	g := npu.NewGraph("narrow")
	g.Output("y", npu.MatMul(g.Input("x", npu.F16, 1, 8192), g.ShapeOnly("w", npu.F16, 8192, 64)))
	d, err := devices.Get("ascend-a2")
	if err != nil {
		t.Fatal(err)
	}
	var shared Shared
	trials := func(opts ...Option) (n int) {
		_, _ = Compile(g, d, append(opts, Sharing(&shared))...) // the trials come before any refusal to fit
		for range shared.trials.Range {
			n++
		}
		return n
	}
	if first, again, onChip := trials(), trials(), trials(OnChip()); again != first || onChip <= first {
		t.Errorf("there are %d trials, then %d, and with OnChip %d", first, again, onChip)
	}
}
