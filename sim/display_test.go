package sim_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"npulab/npu/program"
	"npulab/sim"
)

func handMadeProfile() *sim.Profile {
	return &sim.Profile{
		Model: "net", Device: "board", ClockMHz: 400, TotalCycles: 10000, LatencyMS: 0.025, MACs: 640000, GlobalBytes: 3072, DRAMBytes: 3072, ComputeType: "f16", EnergyMJ: 0.08912,
		Ops: []sim.OpProfile{
			{Name: "<script>", Type: "MatMul", Cycles: 7500, MACs: 640000, Bytes: 2048, DRAMBytes: 2048, EnergyMJ: 0.08912, Bound: "compute", Units: []string{"array"}, Fused: []string{"bias"}},
			{Name: "soft1", Type: "Softmax", Cycles: 1500, HostCycles: 1500, Bytes: 512, DRAMBytes: 512, Bound: "latency", Units: []string{"cpu"}, HostReason: "the device lacks Exp"},
			{Name: "soft2", Type: "Softmax", Cycles: 1000, HostCycles: 500, Bytes: 512, DRAMBytes: 512, Bound: "memory", Units: []string{"cpu"}, HostReason: "the device lacks Exp"},
		},
		Units: []sim.UnitProfile{
			{Name: "load", Kind: "copy", Copies: 1, BusyCycles: 1000, StallCycles: 6000},
			{Name: "array", Kind: "matrix", Copies: 2, BusyCycles: 7000, StallCycles: 1, MACs: 640000, PeakMACsPerCycle: 128},
		},
		DRAMBytesPerCycle: 8, Validation: "not compared with any measurement",
		Time:      sim.TimeSplit{KernelCycles: 7000, DMACycles: 1000, HostCycles: 2000},
		Footprint: sim.Footprint{WeightBytes: 2048, ActivationBytes: 512, ScratchBytes: 256, OnChipBytes: 2048, RunsOutAt: "<script>"},
		Shortages: []sim.Shortage{{Kind: "memory", Name: "dram", Needed: 3 << 19, Available: 1 << 20, Op: "soft1"}},
		Energy: []sim.EnergyPart{
			{Name: "array", Kind: "unit", Count: 640000, PJEach: 100, DynamicMJ: 0.064},
			{Name: "board", Kind: "board", StaticMJ: 0.02512},
		},
		Memories: []program.Usage{{Name: "dram", CapacityBytes: 1 << 20, PeakBytes: 3 << 19}},
	}
}

func TestProfileDisplay(t *testing.T) {
	want := strings.TrimSuffix(string(must(os.ReadFile("testdata/profile.txt"))), "\n")
	p := handMadeProfile()
	if got := p.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	bundle, err := p.MIMEBundle()
	if page := string(bundle["text/html"]); err != nil || strings.Contains(page, "<script>") || !strings.Contains(page, "&lt;script&gt;") || strings.Count(page, "<table") != 9 {
		t.Errorf("the HTML is %s (%v)", page, err)
	}
}

func TestLongProfileIsCutToTheCostliest(t *testing.T) {
	p := &sim.Profile{TotalCycles: 5050}
	for i := range 101 {
		p.Ops = append(p.Ops, sim.OpProfile{Name: fmt.Sprint("op", i), Cycles: int64(i), HostCycles: int64(i), HostReason: fmt.Sprint("reason", i)})
	}
	text := p.String()
	for _, want := range []string{"the 20 costliest of 101", "100  op100", "81  op81", "The rest take 64.2% of the time", "reason95", "95 cheaper reasons"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
	if strings.Contains(text, "op80") || p.Ops[0].Name != "op0" {
		t.Errorf("a cheap operator is shown, or the profile was reordered:\n%s", text)
	}
}

func TestEmptyProfilesDisplay(t *testing.T) {
	for p, want := range map[*sim.Profile]string{nil: "no profile", {}: "0 at 0 MHz"} {
		if bundle, err := p.MIMEBundle(); err != nil || !strings.Contains(p.String(), want) || !strings.Contains(string(bundle["text/html"]), want) {
			t.Errorf("%q is missing from %q or %q (%v)", want, p, bundle, err)
		}
	}
}
