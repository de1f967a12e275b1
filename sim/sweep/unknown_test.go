package sweep

import (
	"encoding/json"
	"strings"
	"testing"

	"npulab/npu/devices"
	"npulab/npu/quant"
)

func TestUnknownPowerWinsNothing(t *testing.T) {
	// The DPU's file has no energy and no area, and it is the slower of the two.
	r := must(Run(model(), Space{
		Boards: []string{"systolic"}, Devices: []*devices.Device{must(devices.Get("../../examples/dpu-b4096.yaml"))}, Quant: []quant.Scheme{quant.W8A8},
	}))
	known, unknown := r.Points[0], r.Points[1]
	if !known.Pareto || unknown.Pareto || !unknown.Fits || unknown.LatencyMS <= known.LatencyMS {
		t.Errorf("got %+v and %+v", known, unknown)
	}
	for i, heading := range r.header() {
		if heading == "power_w" || heading == "energy_mj" {
			if r.row(&unknown)[i] != "" || r.row(&known)[i] == "" || strings.Contains(string(must(json.Marshal(unknown))), heading) {
				t.Errorf("%s is %q where it is unknown, and %q where it is known", heading, r.row(&unknown)[i], r.row(&known)[i])
			}
		}
	}
}

func TestAnObjectiveThatNoPointHasIsRefused(t *testing.T) {
	wantError(t, must(Merge("../../test/compat/testdata/0.1/kept.sweep")).Rank("latency", "dram"), "format version 1")
	wantError(t, errorOf(Run(model(), twoPoints(), RankBy("latency", "dsp"))), "cannot rank by dsp")

	// The first shard lacks the figure, and the second has it.
	dir, space := t.TempDir(), Space{Boards: []string{"systolic", "xc7z020"}, Quant: []quant.Scheme{quant.W8A8}}
	for shard := 1; shard <= 2; shard++ {
		must(Run(model(), space, RankBy("dsp"), KeepIn(dir), Shard(shard, 2)))
	}
	if r := must(Merge(dir)); r.Rank("dsp") != nil || r.Front()[0].Board != "xc7z020" {
		t.Errorf("got %v", r)
	}
}
