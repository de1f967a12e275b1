package sim

import (
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// profileVersion is the format_version of the profiles made here.
const profileVersion = 1

// Profile is the simulated cost of one run. No figure in it is measured.
type Profile struct {
	FormatVersion int     `json:"format_version"`
	Model         string  `json:"model"`
	Device        string  `json:"device"`
	ClockMHz      float64 `json:"clock_mhz"`
	// TotalCycles is the sum over Ops, and includes the launch.
	TotalCycles int64   `json:"total_cycles"`
	LatencyMS   float64 `json:"latency_ms"`
	MACs        int64   `json:"macs"`
	// DRAMBytes is all traffic to and from global memory, the host's too.
	DRAMBytes int64   `json:"dram_bytes"`
	EnergyMJ  float64 `json:"energy_mj"`
	// Fits is false if some memory is too small. The cycles then assume that it is not.
	Fits bool `json:"fits"`
	// DRAMBytesPerCycle is the most that the device can move to and from global memory.
	DRAMBytesPerCycle float64 `json:"dram_bytes_per_cycle"`

	// Ops are in the order in which they run, back to back from cycle 0.
	Ops []OpProfile `json:"ops"`
	// Units are in the order of the timeline's lanes.
	Units    []UnitProfile   `json:"units"`
	Memories []program.Usage `json:"memories"`
	Timeline timing.Timeline `json:"timeline"`

	// Graph is the model as it was given to the compiler. A saved profile keeps its shapes.
	Graph *npu.Graph `json:"-"`
}

// OpProfile is the cost of one of the model's operators, or of the launch.
type OpProfile struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Cycles int64  `json:"cycles"`
	MACs   int64  `json:"macs"`
	// Bytes is the traffic to and from global memory.
	Bytes int64 `json:"bytes"`
	// Bound is "compute" or "memory", whichever keeps its busiest unit or link
	// busy for longer, or "latency" if neither accounts for half of the cycles.
	Bound string `json:"bound"`
	// Units are those that compute for the operator.
	Units []string `json:"units,omitempty"`
	// Fused names later operators whose work is counted here.
	Fused []string `json:"fused,omitempty"`
	// HostReason says why some of the work went to the host, if any did.
	HostReason string `json:"host_reason,omitempty"`
}

// UnitProfile is the use of a unit.
type UnitProfile struct {
	Name string `json:"name"`
	// Kind is "copy", "matrix", "vector" or "host".
	Kind   string `json:"kind"`
	Copies int    `json:"copies"`
	// BusyCycles and StallCycles are those of the busiest copy. It stalls while it waits for another unit.
	BusyCycles  int64 `json:"busy_cycles"`
	StallCycles int64 `json:"stall_cycles"`
	// MACs and PeakMACsPerCycle are over all copies. The peak is for the
	// fastest types that the program uses on the unit, or that it has, if it is unused.
	MACs             int64   `json:"macs"`
	PeakMACsPerCycle float64 `json:"peak_macs_per_cycle,omitempty"`
}
