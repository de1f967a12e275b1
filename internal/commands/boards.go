package commands

import (
	"encoding/json"
	"fmt"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
	"npulab/sim"
)

// refusalVersion is the format_version of the profiles that a refusal is listed with.
const refusalVersion = 1

// boardRow is a board's profile of a model, or why it has none.
type boardRow struct {
	profile *sim.Profile

	model   string
	board   *devices.Device
	refusal error
}

// MarshalJSON gives a refusal a profile's keys. Its figures are null, since a 0 would win any comparison.
func (r boardRow) MarshalJSON() ([]byte, error) {
	if r.refusal == nil {
		return json.Marshal(r.profile)
	}
	return json.Marshal(map[string]any{
		"format_version": refusalVersion, "model": r.model, "device": r.board.Name, "clock_mhz": r.board.ClockMHz,
		"total_cycles": nil, "latency_ms": nil, "macs": nil, "dram_bytes": nil, "energy_mj": nil,
		"ops": []any{}, "units": []any{}, "memories": []any{}, "fits": false, "error": r.refusal.Error(),
	})
}

func compareBoards(rows []boardRow) string {
	t := table.Table{
		Title: rows[0].model + " (simulated, not measured)",
		Columns: []table.Column{
			table.Left("board"), table.Right("cycles"), table.Right("latency"), table.Right("energy"), table.Right("DRAM"), table.Left("fits"),
		},
	}
	for _, r := range rows {
		if r.refusal != nil {
			t.Add(r.board.Name, "-", "-", "-", "-", "refused: "+r.refusal.Error())
			continue
		}
		p := r.profile
		t.Add(p.Device, readable.Count(p.TotalCycles), readable.Number(p.LatencyMS)+" ms", readable.Number(p.EnergyMJ)+" mJ", devices.Size(p.DRAMBytes).String(), fit(p))
	}
	return table.Text(t) + "\n"
}

func fit(p *sim.Profile) string {
	for _, m := range p.Memories {
		if m.PeakBytes > m.CapacityBytes {
			return fmt.Sprintf("no: it needs %v of %s, which has %v", devices.Size(m.PeakBytes), m.Name, devices.Size(m.CapacityBytes))
		}
	}
	return "yes"
}
