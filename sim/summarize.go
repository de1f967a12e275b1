package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/precision"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

func newProfile(ctx context.Context, p *program.Program) (*Profile, error) {
	m, err := machine.New(p.Device)
	if err != nil {
		return nil, err
	}
	timed, err := timing.Time(ctx, p)
	if err != nil {
		return nil, err
	}
	levels := memoryLevels(m)
	profile := &Profile{
		FormatVersion: ProfileVersion, Model: p.Name, Device: m.Name, ClockMHz: m.ClockMHz,
		Validation: p.Device.Validated(), ExpectedError: ErrorOf(p.Device),
		TotalCycles: int64(timed.Total), FirstRunCycles: int64(timed.Total + timed.Loading), ResidentWeightBytes: timed.ResidentBytes,
		LatencyMS:           float64(timed.Total) / m.ClockMHz / 1e3,
		GlobalBytesPerCycle: m.GlobalBandwidth(), DRAMBytesPerCycle: levels[0].BytesPerCycle, Levels: levels,
		ComputeType: computeType(p, timed), Quantization: p.Model.Quantization(), Area: p.Device.Area(), Process: m.Process,
		Units: unitProfiles(m, p, timed), Timeline: timed.Timeline, Graph: p.Model, MissingWeights: p.Model.MissingWeights(),
	}
	if profile.Memories, err = p.Usage(); err != nil {
		return nil, err
	}
	s := summary{machine: m, program: p, needs: routineNeeds(m, p)}
	if s.meter, err = newMeter(m, profile.Area); err != nil {
		return nil, err
	}
	profile.Ops, profile.Schedule = s.opProfiles(timed, profile.Area)
	if profile.Energy, profile.EnergyMJ = s.meter.parts(profile.LatencyMS); profile.EnergyMJ > 0 {
		profile.EnergyOmits = s.meter.unpriced()
	}
	profile.Footprint, profile.Shortages = s.footprint(), s.shortages(profile)
	profile.Fits = len(profile.Shortages) == 0

	split := &profile.Time
	for _, op := range profile.Ops {
		profile.MACs += op.MACs
		profile.GlobalBytes, profile.DRAMBytes = profile.GlobalBytes+op.Bytes, profile.DRAMBytes+op.DRAMBytes
		split.KernelCycles, split.HostCycles = split.KernelCycles+op.KernelCycles, split.HostCycles+op.HostCycles
	}
	split.LaunchCycles = int64(m.LaunchCycles)
	if i := slices.IndexFunc(m.Units, (*machine.Unit).IsLink); i >= 0 {
		split.CollectiveCycles = profile.Units[i].BusyCycles
	}
	split.DMACycles = profile.TotalCycles - split.KernelCycles - split.HostCycles - split.LaunchCycles - split.CollectiveCycles
	if err := s.addBound(ctx, profile, timed); err != nil {
		return nil, err
	}
	return profile, nil
}

// computeType ranks types by their MACs, then by their other operations, and then by the bytes that are written.
func computeType(p *program.Program, timed *timing.Result) string {
	work := map[npu.DType][3]float64{}
	for _, call := range timed.Calls {
		for dtype, w := range call.Work.ByType {
			sum := work[dtype]
			work[dtype] = [3]float64{sum[0] + w.MACs, sum[1] + w.Operations, sum[2] + w.Bytes}
		}
	}
	switch {
	case len(work) > 0:
		return slices.MaxFunc(slices.Sorted(maps.Keys(work)), func(a, b npu.DType) int {
			first, second := work[a], work[b]
			return slices.Compare(first[:], second[:])
		}).String()
	case len(p.Tensors) > 0: // The outputs are the inputs.
		return p.Tensors[0].DType.String()
	}
	return ""
}

// summary is what the parts of a profile are made from.
type summary struct {
	machine *machine.Machine
	program *program.Program
	meter   *meter
	needs   []needs // by routine
}

// opProfiles joins the calls of one operator that are consecutive, or take turns in stripes. The schedule is nil if none take turns.
func (s *summary) opProfiles(timed *timing.Result, area *devices.Area) (ops []OpProfile, schedule []Turn) {
	type row struct {
		index   int
		calls   []tile.Call
		timed   []*timing.CallResult
		striped bool
	}
	ops = []OpProfile{}
	if launch := int64(s.machine.LaunchCycles); launch > 0 {
		ops, schedule = append(ops, OpProfile{Name: "launch", Type: "Launch", Cycles: launch, Bound: "latency"}), []Turn{{0, launch}}
	}
	var rows []*row
	latest := map[npu.Source]*row{}
	for i, call := range s.program.Calls {
		if timed.Calls[i].Skipped {
			continue
		}
		r, striped := latest[call.Sources[0]], call.Stripe > 0
		goesOn := r != nil && schedule[len(schedule)-1].Op == r.index
		if !goesOn && (r == nil || !r.striped && !striped) {
			r = &row{index: len(ops) + len(rows)}
			rows, latest[call.Sources[0]] = append(rows, r), r
		}
		if !goesOn {
			schedule = append(schedule, Turn{Op: r.index})
		}
		r.calls, r.timed, r.striped = append(r.calls, call), append(r.timed, timed.Calls[i]), r.striped || striped
		schedule[len(schedule)-1].Cycles += int64(timed.Calls[i].Cycles)
	}
	for _, r := range rows {
		op := s.opProfile(r.calls, r.timed)
		op.AreaMM2 = s.areaUsed(area, r.calls)
		ops = append(ops, op)
	}
	for i := range ops {
		ops[i].EnergyMJ += s.meter.staticMJ(ops[i].Cycles)
	}
	if len(schedule) == len(ops) {
		return ops, nil
	}
	return ops, schedule
}

// split returns how much of a call is arithmetic on the accelerator, and how much is the host's.
func (s *summary) split(call *timing.CallResult) (kernel, host timing.Cycles) {
	hostOnly := true
	for _, u := range s.machine.Units {
		switch busy := call.Busy[u.ID]; {
		case u.Host != nil:
			host = busy
		case busy > 0:
			if hostOnly = false; u.Matrix != nil || u.Vector != nil {
				kernel = max(kernel, busy)
			}
		}
	}
	if hostOnly && host > 0 {
		return 0, call.Cycles
	}
	return min(kernel, call.Cycles-host), host
}

// addNew appends the items that the list lacks.
func addNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (s *summary) opProfile(calls []tile.Call, timed []*timing.CallResult) OpProfile {
	op := OpProfile{Name: calls[0].Sources[0].Name, Type: calls[0].Sources[0].Type}
	var compute, transfer timing.Cycles
	var lacking []string
	for i, call := range calls {
		work := timed[i].Work
		op.Cycles += int64(timed[i].Cycles)
		op.Bytes, op.DRAMBytes = op.Bytes+work.GlobalBytes, op.DRAMBytes+work.DRAMBytes
		compute, transfer = compute+work.Compute, transfer+work.Transfer
		kernel, host := s.split(timed[i])
		op.KernelCycles, op.HostCycles = op.KernelCycles+int64(kernel), op.HostCycles+int64(host)
		op.EnergyMJ += s.meter.charge(&work)
		op.BufferBytes = max(op.BufferBytes, s.needs[call.Callee].bufferBytes)
		for _, macs := range work.MACs {
			if op.Type != precision.ExtraPassType {
				op.MACs += macs
			}
		}
		for _, source := range call.Sources[1:] {
			op.Fused = addNew(op.Fused, source.Name)
		}
		op.Units = addNew(op.Units, s.needs[call.Callee].computing...)
		op.KernelCosts = addNew(op.KernelCosts, s.needs[call.Callee].kernelCosts...)
		lacking = addNew(lacking, call.Lacking...)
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
	used, offered := 0.0, 0.0
	for i := 0; u.Matrix != nil && i < len(u.Matrix.Types); i++ {
		offered = max(offered, u.PeakMACs(u.Matrix.Types[i].A, u.Matrix.Types[i].B))
	}
	for _, r := range p.Routines {
		for op := range r.Ops() {
			if op.Kind == tile.MatMul && slices.Contains(op.Units(), u.Name) {
				used = max(used, u.PeakMACs(r.DType(&op.In[0]), r.DType(&op.In[1])))
			}
		}
	}
	return cmp.Or(used, offered) * float64(u.Group.Copies)
}

// addKernelCosts says where the cycles of each user's kernel in an instruction come from.
func addKernelCosts(costs []string, instruction *tile.Op) []string {
	add := func(name string, rows []npu.Shape, per string) {
		if op := npu.LookupOp(name); op != nil && op.Kernel != nil && op.Kernel.Work != nil {
			work, _ := op.Kernel.Work(rows) // the checker has refused a kernel with no cost
			costs = addNew(costs, fmt.Sprintf("%s (%s), %v %s", op.Kernel.Name, op.Kernel.Form, work, per))
		}
	}
	if instruction.Kind == tile.Rows {
		add(instruction.Operator, instruction.Shapes[1:], "a row")
	}
	for _, step := range instruction.Steps {
		add(step.Op, nil, "an element")
	}
	return costs
}
