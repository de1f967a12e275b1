package sim

import (
	"context"
	"slices"
	"strings"

	"npulab/internal/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

func newProfile(ctx context.Context, p *program.Program) (*Profile, error) {
	m, err := machine.New(p.Device)
	if err != nil {
		return nil, err
	}
	timer, err := timing.NewTimer(p.Device)
	if err != nil {
		return nil, err
	}
	timed, err := timer.Program(ctx, p)
	if err != nil {
		return nil, err
	}
	profile := &Profile{
		FormatVersion: profileVersion, Model: p.Name, Device: m.Name, ClockMHz: m.ClockMHz,
		TotalCycles: int64(timed.Total), LatencyMS: float64(timed.Total) / m.ClockMHz / 1e3,
		Fits: p.CheckFit() == nil, DRAMBytesPerCycle: m.GlobalBandwidth(),
		Ops: opProfiles(m, p, timed), Units: unitProfiles(m, p, timed), Timeline: timed.Timeline, Graph: p.Model,
	}
	profile.EnergyMJ = m.StaticWatts * profile.LatencyMS
	for _, call := range timed.Calls {
		profile.EnergyMJ += call.Work.Picojoules / 1e9
	}
	for _, op := range profile.Ops {
		profile.MACs, profile.DRAMBytes = profile.MACs+op.MACs, profile.DRAMBytes+op.Bytes
	}
	profile.Memories, err = p.Usage()
	return profile, err
}

// opProfiles joins consecutive calls that are charged to one operator.
func opProfiles(m *machine.Machine, p *program.Program, timed *timing.Result) []OpProfile {
	ops := []OpProfile{}
	if m.LaunchCycles > 0 {
		ops = append(ops, OpProfile{Name: "launch", Type: "Launch", Cycles: int64(m.LaunchCycles), Bound: "latency"})
	}
	for first, end := 0, 0; first < len(p.Calls); first = end {
		for end < len(p.Calls) && p.Calls[end].Sources[0] == p.Calls[first].Sources[0] {
			end++
		}
		ops = append(ops, opProfile(p, p.Calls[first:end], timed.Calls[first:end]))
	}
	return ops
}

func addNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func opProfile(p *program.Program, calls []tile.Call, timed []*timing.CallResult) OpProfile {
	op := OpProfile{Name: calls[0].Sources[0].Name, Type: calls[0].Sources[0].Type}
	var compute, transfer timing.Cycles
	var lacking []string
	for i, call := range calls {
		work := timed[i].Work
		op.Cycles, op.Bytes = op.Cycles+int64(timed[i].Cycles), op.Bytes+work.GlobalBytes
		compute, transfer = compute+work.Compute, transfer+work.Transfer
		for _, macs := range work.MACs {
			op.MACs += macs
		}
		for _, source := range call.Sources[1:] {
			op.Fused = addNew(op.Fused, source.Name)
		}
		for instruction := range p.Routines[call.Callee].Ops() {
			if instruction.Kind != tile.Copy {
				op.Units = addNew(op.Units, instruction.Unit)
			}
		}
		for _, item := range call.Lacking {
			lacking = addNew(lacking, item)
		}
	}
	if len(lacking) > 0 {
		op.HostReason = "the device lacks " + strings.Join(lacking, ", ")
	}
	switch {
	case 2*int64(max(compute, transfer)) < op.Cycles:
		op.Bound = "latency"
	case compute >= transfer:
		op.Bound = "compute"
	default:
		op.Bound = "memory"
	}
	return op
}

func unitProfiles(m *machine.Machine, p *program.Program, timed *timing.Result) []UnitProfile {
	units := make([]UnitProfile, len(m.Units))
	for i, u := range m.Units {
		units[i] = UnitProfile{Name: u.Name, Kind: u.Kind(), Copies: u.Group.Copies, PeakMACsPerCycle: peakMACs(u, p)}
		for _, call := range timed.Calls {
			units[i].BusyCycles += int64(call.Busy[i])
			units[i].StallCycles += int64(call.Stalled[i])
			units[i].MACs += call.Work.MACs[i]
		}
	}
	return units
}

func peakMACs(u *machine.Unit, p *program.Program) float64 {
	if u.Host != nil {
		return u.Host.MACsPerCycle
	}
	if u.Matrix == nil {
		return 0
	}
	used, offered := 0, 0
	for _, t := range u.Matrix.Types {
		array, _ := u.Array(t.A, t.B)
		offered = max(offered, array.Peak())
	}
	for _, r := range p.Routines {
		for op := range r.Ops() {
			if op.Kind == tile.MatMul && op.Unit == u.Name {
				array, _ := u.Array(r.Buffers[op.In[0].ID].DType, r.Buffers[op.In[1].ID].DType)
				used = max(used, array.Peak())
			}
		}
	}
	if used == 0 {
		used = offered
	}
	return float64(used * u.Group.Copies)
}
