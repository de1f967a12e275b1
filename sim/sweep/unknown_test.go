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
