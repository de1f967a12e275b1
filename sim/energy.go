package sim

import (
	"slices"

	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/timing"
)

const pjPerMJ = 1e9

// meter adds up a run's energy.
type meter struct {
	clockMHz float64
	// accounts are the units and then the memories, by ID, then any cache, and then what has only static power.
	accounts []account
	units    int
	// cached and cache are the accounts of a memory that has a cache, and of that cache; or both 0.
	cached, cache int
	watts         float64
}

type account struct {
	EnergyPart
	watts float64
}

func newMeter(m *machine.Machine, area *devices.Area) *meter {
	e := &meter{clockMHz: m.ClockMHz, units: len(m.Units), watts: m.StaticWatts}
	open := func(name, kind string, pj, watts float64) {
		e.accounts = append(e.accounts, account{EnergyPart{Name: name, Kind: kind, PJEach: pj}, watts})
	}
	for _, u := range m.Units {
		open(u.Name, "unit", u.PJPerOp, 0)
	}
	for _, memory := range m.Memories {
		open(memory.Name, "memory", memory.PJ(), 0)
	}
	if cache := m.Global.Cache; cache != nil {
		e.cached, e.cache = e.units+m.Global.ID, len(e.accounts)
		open(m.Global.Name+" cache", "memory", cache.PJPerByte, 0)
	}
	if area != nil {
		for _, part := range area.Parts {
			e.watts += part.StaticWatts
			if i := slices.IndexFunc(e.accounts, func(a account) bool { return a.Name == part.Name && a.Kind == part.Kind }); i >= 0 {
				e.accounts[i].watts = part.StaticWatts
			} else {
				open(part.Name, part.Kind, 0, part.StaticWatts)
			}
		}
	}
	open("board", "board", 0, m.StaticWatts)
	return e
}

// charge counts a call's work, and returns its dynamic energy in mJ.
func (e *meter) charge(work *timing.Work) float64 {
	pj := 0.0
	add := func(a *account, count float64) { a.Count, pj = a.Count+count, pj+float64(count*a.PJEach) }
	for id, count := range work.Operations {
		add(&e.accounts[id], count)
	}
	for id, bytes := range work.Traffic {
		if e.units+id == e.cached {
			add(&e.accounts[e.cache], bytes)
			bytes = work.Missed
		}
		add(&e.accounts[e.units+id], bytes)
	}
	return pj / pjPerMJ
}

func (e *meter) staticMJ(cycles int64) float64 { return e.watts * float64(cycles) / e.clockMHz / 1e3 }

// parts returns the accounts that took any energy, and their sum.
func (e *meter) parts(latencyMS float64) (parts []EnergyPart, totalMJ float64) {
	parts = []EnergyPart{}
	for _, a := range e.accounts {
		a.DynamicMJ, a.StaticMJ = a.Count*a.PJEach/pjPerMJ, float64(a.watts*latencyMS)
		if mj := a.DynamicMJ + a.StaticMJ; mj > 0 {
			parts, totalMJ = append(parts, a.EnergyPart), totalMJ+mj
		}
	}
	return parts, totalMJ
}
