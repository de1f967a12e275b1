package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
)

// What a profile's display holds at most. Its fields and its JSON are never cut.
const (
	shownOps     = 20
	shownReasons = 6
	nameLength   = 32
)

// String gives the totals, and tables of the operators, units and memories.
func (p *Profile) String() string { return table.Text(p.tables()...) }

// MIMEBundle gives the tables of [Profile.String] as HTML, for notebooks.
func (p *Profile) MIMEBundle() (map[string][]byte, error) { return table.Bundle(p.tables()...), nil }

func (p *Profile) tables() []table.Table {
	if p == nil {
		return []table.Table{{Title: "no profile; sim.Run and sim.Time make one"}}
	}
	tables := []table.Table{p.summaryTable(), p.opTable(), p.hostTable(), p.unitTable(), p.memoryTable()}
	return slices.DeleteFunc(tables, func(t table.Table) bool { return len(t.Rows) == 0 })
}

func (p *Profile) timeShare(cycles int64) string {
	return readable.Percent(float64(cycles), float64(p.TotalCycles))
}

func (p *Profile) summaryTable() table.Table {
	t := table.Table{Title: fmt.Sprintf("%s on %s (simulated, not measured)", p.Model, p.Device)}
	t.Add("cycles", fmt.Sprintf("%s at %g MHz", readable.Count(p.TotalCycles), p.ClockMHz))
	t.Add("latency", readable.Number(p.LatencyMS)+" ms")
	t.Add("MACs", readable.Count(p.MACs))
	t.Add("DRAM traffic", devices.Size(p.DRAMBytes).String())
	t.Add("energy", readable.Number(p.EnergyMJ)+" mJ")
	if p.Fits {
		t.Add("fits", "yes")
	} else {
		t.Add("fits", "no; the figures assume that every memory is large enough")
	}
	return t
}

func (p *Profile) opTable() table.Table {
	t := table.Table{Title: "Operators", Columns: []table.Column{
		table.Right("#"), table.Left("name"), table.Left("type"), table.Right("cycles"), table.Right("time"),
		table.Right("MACs"), table.Right("DRAM"), table.Left("bound"), table.Left("units"),
	}}
	order := make([]int, len(p.Ops))
	for i := range order {
		order[i] = i
	}
	if len(order) > shownOps {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p.Ops[b].Cycles, p.Ops[a].Cycles) })
		var rest int64
		for _, i := range order[shownOps:] {
			rest += p.Ops[i].Cycles
		}
		t.Title = fmt.Sprintf("Operators: the %d costliest of %s", shownOps, readable.Count(int64(len(order))))
		t.Note = fmt.Sprintf("The rest take %s of the time. The profile's Ops and its JSON list them all.", p.timeShare(rest))
		order = order[:shownOps]
	}
	for _, i := range order {
		op := p.Ops[i]
		kind := readable.Name(op.Type, nameLength)
		if len(op.Fused) > 0 {
			kind += fmt.Sprintf(" +%d fused", len(op.Fused))
		}
		t.Add(strconv.Itoa(i), readable.Name(op.Name, nameLength), kind, readable.Count(op.Cycles), p.timeShare(op.Cycles),
			readable.SI(float64(op.MACs), ""), devices.Size(op.Bytes).String(), op.Bound, strings.Join(op.Units, ", "))
	}
	return t
}

// hostTable has a row for each reason, since a deep model repeats a few of them many times.
func (p *Profile) hostTable() table.Table {
	type group struct {
		reason, first string
		ops, cycles   int64
	}
	var groups []*group
	byReason := map[string]*group{}
	for _, op := range p.Ops {
		if op.HostReason == "" {
			continue
		}
		g := byReason[op.HostReason]
		if g == nil {
			g = &group{reason: op.HostReason, first: op.Name}
			groups, byReason[op.HostReason] = append(groups, g), g
		}
		g.ops++
		g.cycles += op.Cycles
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.cycles, a.cycles) })

	t := table.Table{Title: "On the host, wholly or in part", Columns: []table.Column{table.Left("operators"), table.Right("time"), table.Left("why")}}
	if len(groups) > shownReasons {
		t.Note = fmt.Sprintf("Not shown: %s. Each operator's HostReason has its own.", readable.Plural(int64(len(groups)-shownReasons), "cheaper reason"))
		groups = groups[:shownReasons]
	}
	for _, g := range groups {
		names := readable.Name(g.first, nameLength)
		if g.ops > 1 {
			names += fmt.Sprintf(" and %s more", readable.Count(g.ops-1))
		}
		t.Add(names, p.timeShare(g.cycles), g.reason)
	}
	return t
}

func (p *Profile) unitTable() table.Table {
	t := table.Table{Title: "Units", Columns: []table.Column{
		table.Left("name"), table.Left("kind"), table.Right("busy"), table.Right("stalled"), table.Right("of all MACs"), table.Right("of its peak"),
	}}
	for _, u := range p.Units {
		name, ofAll, ofPeak := readable.Name(u.Name, nameLength), "", ""
		if u.Copies > 1 {
			name += fmt.Sprintf(" ×%d", u.Copies)
		}
		if u.PeakMACsPerCycle > 0 {
			ofAll = readable.Percent(float64(u.MACs), float64(p.MACs))
			ofPeak = readable.Percent(float64(u.MACs), u.PeakMACsPerCycle*float64(p.TotalCycles))
		}
		t.Add(name, u.Kind, p.timeShare(u.BusyCycles), p.timeShare(u.StallCycles), ofAll, ofPeak)
	}
	return t
}

func (p *Profile) memoryTable() table.Table {
	t := table.Table{Title: "Memories", Columns: []table.Column{table.Left("name"), table.Right("peak"), table.Right("capacity"), table.Right("used"), table.Left("")}}
	for _, m := range p.Memories {
		verdict := ""
		if m.PeakBytes > m.CapacityBytes {
			verdict = fmt.Sprintf("too small by %v", devices.Size(m.PeakBytes-m.CapacityBytes))
		}
		t.Add(readable.Name(m.Name, nameLength), devices.Size(m.PeakBytes).String(), devices.Size(m.CapacityBytes).String(),
			readable.Percent(float64(m.PeakBytes), float64(m.CapacityBytes)), verdict)
	}
	return t
}
