package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
	"npulab/npu/timing"
	"npulab/sim/internal/bound"
)

// Bound is the work that no program for the model can avoid on the device, and the least time for each kind.
// A profile's BoundCycles is the longer of the two.
type Bound struct {
	// MACs are those that an output depends on, and that no attention mask hides.
	MACs          int64 `json:"macs"`
	ComputeCycles int64 `json:"compute_cycles"`
	// Bytes are the inputs and outputs, and the weights that on-chip memory cannot hold.
	Bytes        int64 `json:"bytes"`
	MemoryCycles int64 `json:"memory_cycles"`
}

// Gap divides the cycles that a run takes beyond its bound. Where two things overlap, the time goes to the kind that sets the bound.
type Gap struct {
	// LaunchCycles start the run, and each call.
	LaunchCycles int64 `json:"launch_cycles"`
	HostCycles   int64 `json:"host_cycles"`
	// CollectiveCycles pass data between chips.
	CollectiveCycles int64 `json:"collective_cycles,omitempty"`
	// ProductCycles are MACs at the array's peak: those beyond the bound's or, if memory sets it, those that traffic does not hide.
	ProductCycles int64 `json:"product_cycles"`
	// PaddingCycles are the rest of the array's busy time: tiles that do not fill it, its own filling, and idle cores.
	PaddingCycles int64 `json:"padding_cycles"`
	// VectorCycles are vector work that is not hidden.
	VectorCycles int64 `json:"vector_cycles"`
	// TrafficCycles are bytes at full bandwidth: those beyond the bound's or, if compute sets it, those that it does not hide.
	TrafficCycles int64 `json:"traffic_cycles"`
	// LinkCycles are the rest of the busiest link's time: narrow ports, short bursts, and moves on chip.
	LinkCycles int64 `json:"link_cycles"`
	// WaitCycles are the rest: filling and draining each call's pipeline, and units that wait for each other.
	WaitCycles int64 `json:"wait_cycles"`
}

type gapPart struct {
	name    string
	cycles  *int64
	meaning string
}

func (g *Gap) parts(byMemory bool) []gapPart {
	products, traffic := "MACs beyond those, such as masked ones, at the array's peak", "traffic that the work does not hide, at full bandwidth"
	if byMemory {
		products, traffic = "MACs that the traffic does not hide, at the array's peak", "bytes beyond those, at full bandwidth"
	}
	return []gapPart{
		{"launch", &g.LaunchCycles, "starting the run, and each call"},
		{"host", &g.HostCycles, "work that the accelerator lacks"},
		{"collectives", &g.CollectiveCycles, "passing data between chips"},
		{"products", &g.ProductCycles, products},
		{"padding", &g.PaddingCycles, "the array below its peak: tiles that do not fill it, its own filling, idle cores"},
		{"vector", &g.VectorCycles, "vector work that is not hidden"},
		{"traffic", &g.TrafficCycles, traffic},
		{"links", &g.LinkCycles, "transfers below full bandwidth: narrow ports, short bursts, moves on chip"},
		{"waiting", &g.WaitCycles, "filling and draining each call's pipeline, and units that wait for each other"},
	}
}

func (b *Bound) byMemory() bool { return b.MemoryCycles > b.ComputeCycles }

// addBound leaves a profile without a bound if its program has no model, or does less than the model asks, as after a user's pass it may.
func (s *summary) addBound(ctx context.Context, p *Profile, timed *timing.Result) error {
	if s.program.Model == nil {
		return nil
	}
	limits, err := bound.Of(ctx, s.program.Model, s.machine)
	if err != nil {
		return err
	}
	b, cycles := Bound(limits), max(limits.ComputeCycles, limits.MemoryCycles)
	if cycles > p.TotalCycles {
		return nil
	}
	g := &Gap{LaunchCycles: int64(s.machine.LaunchCycles)}
	for _, call := range timed.Calls {
		if !call.Skipped {
			s.divide(g, p, call, b.byMemory())
		}
	}
	// The bound's own cycles come off the parts in which its work was done.
	parts := []*int64{&g.ProductCycles, &g.VectorCycles, &g.HostCycles, &g.PaddingCycles, &g.TrafficCycles, &g.LinkCycles, &g.WaitCycles, &g.LaunchCycles, &g.CollectiveCycles}
	if b.byMemory() {
		parts = slices.Insert(parts, 0, &g.TrafficCycles, &g.LinkCycles, &g.HostCycles)
	}
	left := cycles
	for _, part := range parts {
		taken := min(left, *part)
		*part, left = *part-taken, left-taken
	}
	p.BoundCycles, p.Bound, p.Gap = cycles, &b, g
	return nil
}

// divide adds all of a call's cycles to the parts. Each gets the time by which it outlasts those before it.
func (s *summary) divide(g *Gap, p *Profile, call *timing.CallResult, byMemory bool) {
	var products, array, vector, collectives int64
	for _, u := range s.machine.Units {
		if busy := int64(call.Busy[u.ID]); u.Matrix != nil && call.Work.MACs[u.ID] > 0 {
			products, array = max(products, min(busy, int64(float64(call.Work.MACs[u.ID])/p.Units[u.ID].PeakMACsPerCycle))), max(array, busy)
		} else if u.Vector != nil {
			vector = max(vector, busy)
		} else if u.IsLink() {
			collectives = busy
		}
	}
	traffic := max(float64(call.Work.GlobalBytes)/p.GlobalBytesPerCycle, float64(call.Work.DRAMBytes)/p.DRAMBytesPerCycle)
	if w := s.machine.Weights; w != s.machine.Global && w.Bandwidth.Bytes > 0 {
		traffic = max(traffic, call.Work.Traffic[w.ID]/w.Bandwidth.PerCycle(s.machine.ClockMHz))
	}
	_, host := s.split(call)
	left := int64(call.Cycles) - int64(s.machine.CallCycles)
	onHost := min(int64(host), left)
	g.LaunchCycles, g.HostCycles, left = g.LaunchCycles+int64(s.machine.CallCycles), g.HostCycles+onHost, left-onHost
	g.CollectiveCycles, left = g.CollectiveCycles+collectives, left-collectives

	type level struct {
		part *int64
		time int64
	}
	first := []level{{&g.ProductCycles, products}, {&g.PaddingCycles, array}, {&g.VectorCycles, vector}}
	second := []level{{&g.TrafficCycles, int64(traffic)}, {&g.LinkCycles, int64(call.Work.Transfer)}}
	if byMemory {
		first, second = second, first
	}
	var reached int64
	for _, l := range slices.Concat(first, second, []level{{&g.WaitCycles, left}}) {
		more := max(min(l.time, left)-reached, 0)
		*l.part, reached = *l.part+more, reached+more
	}
}

func (p *Profile) validateBound() error {
	if p.Bound == nil && p.Gap == nil && p.BoundCycles == 0 {
		return nil
	}
	b := p.Bound
	if b == nil || p.Gap == nil || min(b.MACs, b.Bytes, b.ComputeCycles, b.MemoryCycles) < 0 || p.BoundCycles != max(b.ComputeCycles, b.MemoryCycles) {
		return errors.New("bound_cycles must be the longer time in bound, and come with gap")
	}
	left := p.TotalCycles - p.BoundCycles
	for _, part := range p.Gap.parts(false) {
		if *part.cycles < 0 || *part.cycles > left {
			left = -1
			break
		}
		left -= *part.cycles
	}
	if left != 0 {
		return errors.New("bound_cycles and the parts of gap do not add up to total_cycles")
	}
	return nil
}

func (p *Profile) gapTable() table.Table {
	t := table.New("The lower bound, and the gap to it", "part", ">cycles", ">time", "what it is")
	if p.Bound == nil || p.Gap == nil {
		return t
	}
	compute := readable.SI(float64(p.Bound.MACs), "MAC") + " at the device's peak"
	memory := fmt.Sprintf("%v of compulsory traffic at full bandwidth", devices.Size(p.Bound.Bytes))
	longer, shorter := compute, memory
	if p.Bound.byMemory() {
		longer, shorter = memory, compute
	}
	t.Add("bound", readable.Count(p.BoundCycles), p.timeShare(p.BoundCycles), longer)
	for _, part := range p.Gap.parts(p.Bound.byMemory()) {
		if *part.cycles > 0 {
			t.Add(part.name, readable.Count(*part.cycles), p.timeShare(*part.cycles), part.meaning)
		}
	}
	t.Note = fmt.Sprintf("The bound follows from the model and the device alone. %s would take %s.",
		shorter, readable.Plural(min(p.Bound.ComputeCycles, p.Bound.MemoryCycles), "cycle"))
	return t
}
