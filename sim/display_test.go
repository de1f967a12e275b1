package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"npulab/npu/program"
	"npulab/sim"
)

func handMadeProfile() *sim.Profile {
	return &sim.Profile{
		Model: "net", Device: "board", ClockMHz: 400, TotalCycles: 10000, LatencyMS: 0.025, MACs: 640000, DRAMBytes: 3072, EnergyMJ: 0.08912,
		Ops: []sim.OpProfile{
			{Name: "<script>", Type: "MatMul", Cycles: 7500, MACs: 640000, Bytes: 2048, Bound: "compute", Units: []string{"array"}, Fused: []string{"bias"}},
			{Name: "soft1", Type: "Softmax", Cycles: 1500, Bytes: 512, Bound: "latency", Units: []string{"cpu"}, HostReason: "the device lacks Exp"},
			{Name: "soft2", Type: "Softmax", Cycles: 1000, Bytes: 512, Bound: "memory", Units: []string{"cpu"}, HostReason: "the device lacks Exp"},
		},
		Units: []sim.UnitProfile{
			{Name: "load", Kind: "copy", Copies: 1, BusyCycles: 1000, StallCycles: 6000},
			{Name: "array", Kind: "matrix", Copies: 2, BusyCycles: 7000, StallCycles: 1, MACs: 640000, PeakMACsPerCycle: 128},
		},
		Memories: []program.Usage{{Name: "dram", CapacityBytes: 1 << 20, PeakBytes: 3 << 19}},
	}
}

func TestProfileDisplay(t *testing.T) {
	want := `net on board (simulated, not measured)
  cycles        10,000 at 400 MHz
  latency       0.025 ms
  MACs          640,000
  DRAM traffic  3 KiB
  energy        0.0891 mJ
  fits          no; the figures assume that every memory is large enough

Operators
  #  name      type             cycles   time   MACs   DRAM  bound    units
  0  <script>  MatMul +1 fused   7,500  75.0%  640 k  2 KiB  compute  array
  1  soft1     Softmax           1,500  15.0%      0  512 B  latency  cpu
  2  soft2     Softmax           1,000  10.0%      0  512 B  memory   cpu

On the host, wholly or in part
  operators          time  why
  soft1 and 1 more  25.0%  the device lacks Exp

Units
  name      kind     busy  stalled  of all MACs  of its peak
  load      copy    10.0%    60.0%
  array ×2  matrix  70.0%    <0.1%         100%        50.0%

Memories
  name     peak  capacity    used
  dram  1.5 MiB     1 MiB  150.0%  too small by 512 KiB`
	p := handMadeProfile()
	if got := p.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	bundle, err := p.MIMEBundle()
	if page := string(bundle["text/html"]); err != nil || strings.Contains(page, "<script>") || !strings.Contains(page, "&lt;script&gt;") || strings.Count(page, "<table") != 5 {
		t.Errorf("the HTML is %s (%v)", page, err)
	}
}

func TestLongProfileIsCutToTheCostliest(t *testing.T) {
	p := &sim.Profile{TotalCycles: 5050}
	for i := range 101 {
		p.Ops = append(p.Ops, sim.OpProfile{Name: fmt.Sprint("op", i), Cycles: int64(i), HostReason: fmt.Sprint("reason", i)})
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
