package sim

import (
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// ProfileVersion is the format_version of the profiles made here.
const ProfileVersion = 7

// Profile is the simulated cost of one run. No figure in it is measured.
type Profile struct {
	FormatVersion int     `json:"format_version"`
	Model         string  `json:"model"`
	Device        string  `json:"device"`
	ClockMHz      float64 `json:"clock_mhz"`
	// Chips is set in a profile of several chips. Its energy is that of all of them, and all else that of the one at work; see [Chain].
	Chips int `json:"chips,omitempty"`
	// ComputeType is the type, such as "f16" or "i8", in which most of the MACs are done, or with none, most
	// other work. Of two operands the wider counts. It is empty in a profile of format version 1.
	ComputeType string `json:"compute_type,omitempty"`
	npu.Quantization
	// MissingWeights names the model's weights file, if that was absent. Timing needs only the weights' shapes.
	MissingWeights string `json:"missing_weights,omitempty"`
	// Validation says how far the device has been compared with measurements.
	Validation string `json:"validation"`
	ExpectedError
	// TotalCycles is the sum over Ops, and includes the launch. With resident weights it is the steady state.
	TotalCycles int64   `json:"total_cycles"`
	LatencyMS   float64 `json:"latency_ms"`
	// FirstRunCycles is the time of a run that also loads the ResidentWeightBytes, which then stay on chip.
	// With none it is TotalCycles.
	FirstRunCycles      int64 `json:"first_run_cycles"`
	ResidentWeightBytes int64 `json:"resident_weight_bytes"`
	// BoundCycles is a time that no program for the model can beat on the device. Bound says why, and Gap adds up to
	// the rest of TotalCycles. They are 0 and nil in a profile from before format version 5, or of a program with no model.
	BoundCycles int64  `json:"bound_cycles"`
	Bound       *Bound `json:"bound"`
	Gap         *Gap   `json:"gap"`

	MACs int64 `json:"macs"`
	// GlobalBytes is all traffic to and from global memory, the host's too.
	// DRAMBytes is the part of it that reaches the memory behind any cache.
	GlobalBytes int64 `json:"global_bytes"`
	DRAMBytes   int64 `json:"dram_bytes"`
	// DRAMUnknown marks a profile of format version 1 on a device with a cache, which
	// did not tell hits from misses. Its DRAMBytes are 0, and null in JSON.
	DRAMUnknown bool    `json:"-"`
	EnergyMJ    float64 `json:"energy_mj,omitzero"`
	// Fits is false if a memory or the chip is too small. The cycles then assume that it is not.
	Fits bool `json:"fits"`
	// Shortages say what is too small.
	Shortages []Shortage `json:"shortages,omitempty"`
	// GlobalBytesPerCycle and DRAMBytesPerCycle are the most that the device can move of each.
	GlobalBytesPerCycle float64 `json:"global_bytes_per_cycle"`
	DRAMBytesPerCycle   float64 `json:"dram_bytes_per_cycle"`
	// Levels are the slopes of a roofline.
	Levels []MemoryLevel `json:"levels,omitempty"`

	Time      TimeSplit `json:"time"`
	Footprint Footprint `json:"footprint"`
	// Energy adds up to EnergyMJ.
	Energy []EnergyPart `json:"energy"`
	// EnergyOmits names the units and memories whose work is not in EnergyMJ, since the device gives no figure for it.
	EnergyOmits []string `json:"energy_omits,omitempty"`
	// Process is the device's, if its energy and area come from one.
	Process string `json:"process,omitempty"`
	// Area is nil if the device does not say.
	Area *devices.Area `json:"area"`

	// Ops are in the order in which they start. They run back to back from cycle 0, unless there is a Schedule.
	Ops []OpProfile `json:"ops"`
	// Schedule is set if some operators take turns, as a chain of layers in stripes does. See [Profile.Turns].
	Schedule []Turn `json:"schedule,omitempty"`
	// Units are in the order of the timeline's lanes.
	Units    []UnitProfile   `json:"units"`
	Memories []program.Usage `json:"memories"`
	Timeline timing.Timeline `json:"timeline"`
	// Why is nil unless the caller sets it from [Why], as npusim profile --why does.
	Why *Reasons `json:"why,omitempty"`

	// Graph is the model as it was given to the compiler. A saved profile keeps its shapes.
	Graph *npu.Graph `json:"-"`
}

// OpProfile is the cost of one of the model's operators, or of the launch.
type OpProfile struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Cycles int64  `json:"cycles"`
	MACs   int64  `json:"macs"`
	// Bytes is the traffic to and from global memory, and DRAMBytes the part of it that no cache holds.
	Bytes     int64 `json:"bytes"`
	DRAMBytes int64 `json:"dram_bytes"`
	// Bound is "compute" or "memory", whichever keeps its busiest unit or link
	// busy for longer, or "latency" if neither accounts for half of the cycles.
	Bound string `json:"bound"`
	// KernelCycles and HostCycles are its part of those in [TimeSplit].
	KernelCycles int64 `json:"kernel_cycles"`
	HostCycles   int64 `json:"host_cycles"`
	// BufferBytes is the most on-chip memory that its tiles take at once, on all cores.
	BufferBytes int64 `json:"buffer_bytes"`
	// EnergyMJ includes the static power while it runs.
	EnergyMJ float64 `json:"energy_mj,omitzero"`
	// AreaMM2 is that of the units and memories that it uses. Operators share them, so these do not add up.
	AreaMM2 float64 `json:"area_mm2,omitempty"`
	// Units are those that compute for the operator.
	Units []string `json:"units,omitempty"`
	// Fused names later operators whose work is counted here.
	Fused []string `json:"fused,omitempty"`
	// HostReason says why some of the work went to the host, if any did.
	HostReason string `json:"host_reason,omitempty"`
	// KernelCosts say, for each user's kernel here, whether its cost was counted or declared, and what it is.
	KernelCosts []string `json:"kernel_costs,omitempty"`
}

// Turn is a stretch of time in which one operator runs.
type Turn struct {
	// Op is an index into the profile's Ops.
	Op     int   `json:"op"`
	Cycles int64 `json:"cycles"`
}

// Turns returns which operator runs when, back to back from cycle 0.
func (p *Profile) Turns() []Turn {
	if p == nil {
		return nil
	}
	if len(p.Schedule) > 0 {
		return p.Schedule
	}
	turns := make([]Turn, len(p.Ops))
	for i, op := range p.Ops {
		turns[i] = Turn{i, op.Cycles}
	}
	return turns
}

// UnitProfile is the use of a unit.
type UnitProfile struct {
	Name string `json:"name"`
	// Kind is "copy", "matrix", "vector", "link" or "host".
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

// TimeSplit divides a run's cycles by what takes them.
type TimeSplit struct {
	// KernelCycles is, in each call, the busy time of its busiest matrix or vector unit.
	KernelCycles int64 `json:"kernel_cycles"`
	// DMACycles is the rest of those calls: transfers that are not hidden, and filling the pipeline.
	DMACycles int64 `json:"dma_cycles"`
	// HostCycles is the host's work, with handing it over.
	HostCycles   int64 `json:"host_cycles"`
	LaunchCycles int64 `json:"launch_cycles"`
	// CollectiveCycles pass data between chips.
	CollectiveCycles int64 `json:"collective_cycles,omitempty"`
}

// Footprint is a model's memory by class, against the chip's.
type Footprint struct {
	WeightBytes int64 `json:"weight_bytes"`
	// ActivationBytes is the most that is live at once, inputs and outputs too.
	ActivationBytes int64 `json:"activation_bytes"`
	// KVCacheBytes is the inputs and outputs that hold a language model's keys and values.
	KVCacheBytes int64 `json:"kv_cache_bytes"`
	// ScratchBytes is the largest BufferBytes of an operator.
	ScratchBytes int64 `json:"scratch_bytes"`
	// OnChipBytes is all of an FPGA's BRAM and URAM, or else the device's on-chip memories.
	OnChipBytes int64 `json:"on_chip_bytes"`
	// RunsOutAt is the first operator at which the weights so far, with the other three
	// classes, exceed OnChipBytes. A design that keeps them all on chip would end there;
	// the simulated program streams from global memory, and does not.
	RunsOutAt string `json:"runs_out_at,omitempty"`
}

// Shortage is a memory, or a resource of the chip, that there is too little of.
type Shortage struct {
	// Kind is "memory", whose amounts are bytes, or "resource".
	Kind      string  `json:"kind"`
	Name      string  `json:"name"`
	Needed    float64 `json:"needed"`
	Available float64 `json:"available"`
	// Op is the first operator at which it runs out. It is empty if only parts that the model leaves idle do not fit.
	Op string `json:"op,omitempty"`
}

// EnergyPart is the energy of all copies of a unit or a memory, or of the rest.
type EnergyPart struct {
	Name string `json:"name"`
	// Kind is "unit", "clock" for a unit's cells, "memory", "control", or "board" for the device's static_watts.
	Kind string `json:"kind"`
	// DynamicMJ is Count, a unit's operations, its cells' cycles or the bytes of a memory or of links, times PJEach, which is a mean over types.
	Count     float64 `json:"count"`
	PJEach    float64 `json:"pj_each"`
	DynamicMJ float64 `json:"dynamic_mj"`
	// StaticMJ is the part's static power for the whole run.
	StaticMJ float64 `json:"static_mj"`
}

// PowerW returns the run's mean power, in watts.
func (p *Profile) PowerW() float64 {
	if p == nil || p.LatencyMS == 0 {
		return 0
	}
	return p.EnergyMJ / p.LatencyMS
}
