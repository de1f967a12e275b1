package sim

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
)

func joules(mj float64) string { return readable.SI(mj/1e3, "J") }

const computeTypeMeaning = "the type of most of the arithmetic"

func (p *Profile) summaryTable() table.Table {
	t := table.Table{Title: fmt.Sprintf("%s on %s (simulated, not measured)", p.Model, p.Hardware())}
	if p.ComputeType != "" {
		t.Add("computes in", readable.Name(p.ComputeType, nameLength)+", "+computeTypeMeaning)
	}
	if p.Recipe != "" {
		t.Add("quantized", readable.Line(p.Summary()))
	}
	if p.MissingWeights != "" {
		t.Add("weights", readable.Line(p.MissingWeights)+" is missing; timing needs only their shapes")
	}
	t.Add("cycles", fmt.Sprintf("%s at %g MHz", readable.Count(p.TotalCycles), p.ClockMHz))
	t.Add("latency", readable.Number(p.LatencyMS)+" ms, for one run with its launch")
	t.Add("expected error", p.ErrorAround(p.LatencyMS))
	if p.ResidentWeightBytes > 0 {
		t.Add("first run", fmt.Sprintf("%s, or %s ms: it also loads %v of weights, which stay on chip for the later runs shown here",
			readable.Plural(p.FirstRunCycles, "cycle"), readable.Number(p.milliseconds(p.FirstRunCycles)), devices.Size(p.ResidentWeightBytes)))
	}
	if p.BoundCycles > 0 {
		t.Add("lower bound", fmt.Sprintf("%s, for any program on this device; this one takes %.2f times that",
			readable.Plural(p.BoundCycles, "cycle"), float64(p.TotalCycles)/float64(p.BoundCycles)))
	}
	t.Add("MACs", readable.Count(p.MACs)+" multiply-accumulates")
	if ops := p.Top(0).Ops; len(ops) > 0 {
		t.Add("bottleneck", fmt.Sprintf("%s, the costliest operator: %s, or %s of the time",
			readable.Name(ops[0].Name, nameLength), readable.Plural(ops[0].Cycles, "cycle"), p.timeShare(ops[0].Cycles)))
		if p.DRAMBytes > 0 {
			peak := slices.MaxFunc(ops, func(a, b OpCost) int { return cmp.Compare(*a.DRAMBytesPerSecond, *b.DRAMBytesPerSecond) })
			t.Add("peak bandwidth", fmt.Sprintf("%s in %s (its DRAM traffic over its time), of at most %s", readable.SI(*peak.DRAMBytesPerSecond, "B/s"),
				readable.Name(peak.Name, nameLength), readable.SI(p.DRAMBytesPerCycle*p.ClockMHz*1e6, "B/s")))
		}
	}
	p.addTraffic(&t)
	if p.EnergyMJ > 0 {
		t.Add("energy", fmt.Sprintf("%s mJ, static power included; %s W on average", readable.Number(p.EnergyMJ), readable.Number(p.PowerW())))
		if len(p.EnergyOmits) > 0 {
			t.Add("", readable.Line("it leaves out the work of "+readable.List(p.EnergyOmits)+", for which the device gives no figures"))
		}
	} else {
		t.Add("energy", "unknown: the device gives no figures for it")
	}
	if p.Fits {
		t.Add("fits", "yes")
	} else {
		t.Add("fits", "no; the figures assume that every memory and the chip are large enough")
	}
	for _, s := range p.Shortages {
		t.Add("", s.String())
	}
	if p.Validation != "" {
		t.Add("validation", p.Validation)
	}
	return t
}

func (p *Profile) addTraffic(t *table.Table) {
	dram := devices.Size(p.DRAMBytes).String()
	switch {
	case !p.hasCache():
		t.Add("DRAM traffic", dram+", to and from global memory")
		return
	case p.DRAMUnknown:
		t.Add("DRAM traffic", "unknown: the profile was saved without it; time it on its board again")
	case p.DRAMBytes == 0:
		t.Add("DRAM traffic", dram+": the cache holds the whole run, and is taken to be warm")
	default:
		t.Add("DRAM traffic", dram+", which misses the cache")
	}
	t.Add("global traffic", devices.Size(p.GlobalBytes).String()+", to and from global memory, cache hits included")
}

func (p *Profile) splitTable() table.Table {
	t := table.New("Kernel and overhead", "part", ">cycles", ">time", "what it is")
	if p.Time == (TimeSplit{}) {
		return t
	}
	add := func(name string, cycles int64, meaning string) {
		t.Add(name, readable.Count(cycles), p.timeShare(cycles), meaning)
	}
	add("kernel", p.Time.KernelCycles, "the busiest matrix or vector unit at work, in each call")
	add("DMA", p.Time.DMACycles, "the rest of those calls: transfers that are not hidden, and filling the pipeline")
	add("host", p.Time.HostCycles, "work that the accelerator lacks, with handing it over")
	if p.Time.CollectiveCycles > 0 {
		add("collectives", p.Time.CollectiveCycles, "passing data between chips")
	}
	add("launch", p.Time.LaunchCycles, "starting the run")
	return t
}

func (p *Profile) footprintTable() table.Table {
	f := p.Footprint
	t := table.New(fmt.Sprintf("Memory by class, against the %v on chip", devices.Size(f.OnChipBytes)), "class", ">size", ">of the chip's", "what it is")
	t.Note = "All of it could stay on chip."
	if f == (Footprint{}) {
		return t
	}
	if f.RunsOutAt != "" {
		t.Note = fmt.Sprintf("If all of it had to stay on chip, memory would run out at %s.", readable.Name(f.RunsOutAt, nameLength))
	}
	if p.ResidentWeightBytes > 0 {
		t.Note += fmt.Sprintf(" The cycles are for %v of weights resident on chip, and any others streamed.", devices.Size(p.ResidentWeightBytes))
	} else {
		t.Note += " The cycles are for weights streamed from global memory."
	}
	add := func(name string, bytes int64, meaning string) {
		t.Add(name, devices.Size(bytes).String(), readable.Percent(float64(bytes), float64(f.OnChipBytes)), meaning)
	}
	add("weights", f.WeightBytes, "constants as stored, with scales and biases")
	add("activations", f.ActivationBytes, "the most that are live at once")
	add("KV cache", f.KVCacheBytes, "a language model's keys and values")
	add("scratch", f.ScratchBytes, "the most that one operator's tiles take")
	return t
}

func (p *Profile) energyTable() table.Table {
	t := table.New("Energy", "part", ">work", ">each", ">dynamic", ">static", ">share")
	t.Note = "dynamic: work times the energy of each. static: idle power times latency. The device's file gives the source of each figure."
	if p.Process != "" {
		t.Note += fmt.Sprintf(" Those that it leaves out are from `npusim devices --process %s`.", readable.Name(p.Process, nameLength))
	}
	if slices.ContainsFunc(p.Energy, func(e EnergyPart) bool { return e.Kind == "clock" }) {
		t.Note += " clock: the cycles of all cells, idle ones too, while their unit is busy."
	}
	for _, e := range p.Energy {
		work, each, dynamic, static := "", "", "", ""
		if e.DynamicMJ > 0 {
			work, each, dynamic = readable.SI(e.Count, "op"), readable.Number(e.PJEach)+" pJ", joules(e.DynamicMJ)
			switch e.Kind {
			case "memory":
				work = readable.SI(e.Count, "B")
			case "clock":
				work = readable.SI(e.Count, "")
			}
		}
		if e.StaticMJ > 0 {
			static = joules(e.StaticMJ)
		}
		t.Add(readable.Name(e.Name, nameLength), work, each, dynamic, static, readable.Percent(e.DynamicMJ+e.StaticMJ, p.EnergyMJ))
	}
	return t
}
