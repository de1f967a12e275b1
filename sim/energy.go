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
	device *devices.Device // with what its process implies
	// accounts are each unit and its clock, and then the memories, by ID, then any cache, and then what has only static power.
	accounts []account
	// memories is the account of the first memory.
	memories int
	// cached and cache are the accounts of a memory that has a cache, and of that cache; or both 0.
	cached, cache int
	units         []*machine.Unit
	watts         float64
}

type account struct {
	EnergyPart
	watts float64
}

// add counts work, and returns its energy in pJ. Work at several prices leaves their mean.
func (a *account) add(count, pj float64) float64 {
	switch {
	case a.Count == 0:
		a.PJEach = pj
	case pj != a.PJEach:
		a.PJEach += (pj - a.PJEach) * count / (a.Count + count)
	}
	a.Count += count
	return float64(count * pj)
}

func newMeter(m *machine.Machine, area *devices.Area) (_ *meter, err error) {
	if d := m.WithProcess(); d != m.Device {
		if m, err = machine.New(d); err != nil {
			return nil, err
		}
	}
	e := &meter{device: m.Device, memories: 2 * len(m.Units), units: m.Units, watts: m.StaticWatts}
	open := func(name, kind string, pj, watts float64) {
		e.accounts = append(e.accounts, account{EnergyPart{Name: name, Kind: kind, PJEach: pj}, watts})
	}
	for _, u := range m.Units {
		open(u.Name, "unit", 0, 0)
		open(u.Name+" clock", "clock", u.PJPerCycle, 0)
	}
	for _, memory := range m.Memories {
		open(memory.Name, "memory", memory.PJ(), 0)
	}
	if cache := m.Global.Cache; cache != nil {
		e.cached, e.cache = e.memories+m.Global.ID, len(e.accounts)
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
	return e, nil
}

// charge counts a call's work, and returns its dynamic energy in mJ.
func (e *meter) charge(work *timing.Work) float64 {
	pj := 0.0
	add := func(a *account, count float64) { pj += a.add(count, a.PJEach) }
	for _, a := range work.Activity {
		u, own := e.units[a.Unit.ID], &e.accounts[2*a.Unit.ID]
		mac, element := e.device.OperationPJ(u.Unit, a.Type)
		pj += own.add(a.MACs, mac) + own.add(a.Operations, element)
		add(&e.accounts[2*u.ID+1], a.Cycles*u.Cells())
		if u.IsLink() && work.LinkBytes > 0 {
			pj += own.add(work.LinkBytes, work.LinkPJ/work.LinkBytes)
		}
	}
	for id, bytes := range work.Traffic {
		if e.memories+id == e.cached {
			add(&e.accounts[e.cache], bytes)
			bytes = work.Missed
		}
		add(&e.accounts[e.memories+id], bytes)
	}
	return pj / pjPerMJ
}

func (e *meter) staticMJ(cycles int64) float64 {
	return e.watts * float64(cycles) / e.device.ClockMHz / 1e3
}

// unpriced names the units and memories that worked, and have no figure for it.
func (e *meter) unpriced() (names []string) {
	for _, a := range e.accounts {
		if a.Count > 0 && a.PJEach == 0 && a.Kind != "clock" {
			names = append(names, a.Name)
		}
	}
	return names
}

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
