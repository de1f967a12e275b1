package sim

import (
	"fmt"
	"slices"

	"npulab/npu/timing"
)

// Chain returns the profile of a run that passes through several chips' programs in turn, as through a pipeline's stages.
// Each profile stands for width chips that work in step. The lanes, the traffic and the MACs are those of whichever chip is at work,
// each memory is that of the fullest chip, and the energy is that of all chips, idle ones too.
func Chain(stages []*Profile, width int) *Profile {
	p := *stages[0]
	p.Ops, p.Schedule, p.Timeline.Entries = slices.Clone(p.Ops), slices.Clone(p.Turns()), slices.Clone(p.Timeline.Entries)
	p.Units, p.Memories, p.Levels, p.Energy = slices.Clone(p.Units), slices.Clone(p.Memories), slices.Clone(p.Levels), slices.Clone(p.Energy)
	if p.Bound != nil {
		p.Bound, p.Gap = new(*p.Bound), new(*p.Gap)
	}
	for _, next := range stages[1:] {
		p.follow(next)
	}
	if len(p.Schedule) == len(p.Ops) {
		p.Schedule = nil
	}
	p.Chips, p.LatencyMS = width*len(stages), float64(p.TotalCycles)/p.ClockMHz/1e3
	p.countChips(width)
	return &p
}

// Hardware names the device, with the number of its chips if there are several.
func (p *Profile) Hardware() string {
	if p.Chips > 1 {
		return fmt.Sprintf("%d %s chips", p.Chips, p.Device)
	}
	return p.Device
}

// follow adds a run that starts when this one ends.
func (p *Profile) follow(next *Profile) {
	first, start := len(p.Timeline.Entries), timing.Cycles(p.TotalCycles)
	for _, e := range next.Timeline.Entries {
		if e.Repeat != nil {
			e.Repeat = &timing.Repeat{First: e.Repeat.First + first, End: e.Repeat.End + first, Times: e.Repeat.Times, Period: e.Repeat.Period}
		} else {
			e.Start, e.End = e.Start+start, e.End+start
		}
		p.Timeline.Entries = append(p.Timeline.Entries, e)
	}
	for _, turn := range next.Turns() {
		p.Schedule = append(p.Schedule, Turn{len(p.Ops) + turn.Op, turn.Cycles})
	}
	p.Ops = append(p.Ops, next.Ops...)
	p.TotalCycles, p.FirstRunCycles, p.ResidentWeightBytes = p.TotalCycles+next.TotalCycles, p.FirstRunCycles+next.FirstRunCycles, p.ResidentWeightBytes+next.ResidentWeightBytes
	p.MACs, p.GlobalBytes, p.DRAMBytes = p.MACs+next.MACs, p.GlobalBytes+next.GlobalBytes, p.DRAMBytes+next.DRAMBytes
	a, b := p.Time, next.Time
	p.Time = TimeSplit{a.KernelCycles + b.KernelCycles, a.DMACycles + b.DMACycles, a.HostCycles + b.HostCycles, a.LaunchCycles + b.LaunchCycles, a.CollectiveCycles + b.CollectiveCycles}
	for i, u := range next.Units {
		own := &p.Units[i]
		own.BusyCycles, own.StallCycles, own.MACs = own.BusyCycles+u.BusyCycles, own.StallCycles+u.StallCycles, own.MACs+u.MACs
	}
	for i, m := range next.Memories {
		p.Memories[i].PeakBytes = max(p.Memories[i].PeakBytes, m.PeakBytes)
	}
	if next.Footprint.WeightBytes > p.Footprint.WeightBytes {
		p.Footprint = next.Footprint
	}
	if p.Fits {
		p.Fits, p.Shortages = next.Fits, next.Shortages
	}
	p.EnergyOmits = addNew(slices.Clip(p.EnergyOmits), next.EnergyOmits...)
	p.followEnergy(next.Energy)
	p.followBound(next)
}

func (p *Profile) followEnergy(parts []EnergyPart) {
	for _, part := range parts {
		i := slices.IndexFunc(p.Energy, func(e EnergyPart) bool { return e.Name == part.Name && e.Kind == part.Kind })
		if i < 0 {
			p.Energy = append(p.Energy, part)
			continue
		}
		sum := account{EnergyPart: p.Energy[i]}
		if part.Count > 0 {
			sum.DynamicMJ += sum.add(part.Count, part.PJEach) / pjPerMJ
		}
		sum.StaticMJ += part.StaticMJ
		p.Energy[i] = sum.EnergyPart
	}
}

// followBound keeps a bound only if the same kind of work sets both, so that they add up.
func (p *Profile) followBound(next *Profile) {
	if p.Bound == nil || next.Bound == nil || p.Bound.byMemory() != next.Bound.byMemory() {
		p.BoundCycles, p.Bound, p.Gap = 0, nil, nil
		return
	}
	a, b := p.Bound, next.Bound
	*a = Bound{a.MACs + b.MACs, a.ComputeCycles + b.ComputeCycles, a.Bytes + b.Bytes, a.MemoryCycles + b.MemoryCycles}
	p.BoundCycles += next.BoundCycles
	own := p.Gap.parts(false)
	for i, part := range next.Gap.parts(false) {
		*own[i].cycles += *part.cycles
	}
}

// countChips turns the energy of the chip at work into that of all. All draw their static power all the time.
func (p *Profile) countChips(width int) {
	working, all, static := float64(width), float64(p.Chips), 0.0
	p.EnergyMJ = 0
	for i := range p.Energy {
		e := &p.Energy[i]
		static += e.StaticMJ
		e.Count, e.DynamicMJ, e.StaticMJ = e.Count*working, e.DynamicMJ*working, e.StaticMJ*all
		p.EnergyMJ += e.DynamicMJ + e.StaticMJ
	}
	for i := range p.Ops {
		op := &p.Ops[i]
		op.EnergyMJ = op.EnergyMJ*working + (all-working)*static*float64(op.Cycles)/float64(p.TotalCycles)
	}
}
