package sim

import (
	"fmt"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/timing"
)

// What the display of [Reasons] holds at most. Its fields and its JSON are never cut.
const (
	shownShares       = 6
	shownLines        = 20
	instructionLength = 64
)

// String gives tables of the critical path, of each unit's time, and of the lines.
func (r *Reasons) String() string { return table.Text(r.tables()...) }

// MIMEBundle gives the tables of [Reasons.String] as HTML, for notebooks.
func (r *Reasons) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.tables()...), nil }

func (r *Reasons) tables() []table.Table {
	if r == nil {
		return []table.Table{{Title: "no reasons; sim.Why gives them"}}
	}
	columns := []string{"unit", ">cycles", ">time", "spent"}
	path := table.Table{Title: fmt.Sprintf("Critical path of %s on %s: %s cycles (simulated)", r.Model, r.Device, readable.Count(r.TotalCycles)), Columns: columns}
	r.addShares(&path, r.CriticalPath, 2*shownShares, "")
	units := table.Table{Title: "Each unit's time", Columns: columns}
	for rest := r.Units; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Unit == rest[0].Unit {
			n++
		}
		r.addShares(&units, rest[:n], shownShares, rest[0].Unit)
		rest = rest[n:]
	}
	return []table.Table{path, units, r.lineTable()}
}

// addShares adds up those past a limit. If all belong to one unit, it is named once.
func (r *Reasons) addShares(t *table.Table, shares []Share, limit int, unit string) {
	add := func(unit string, cycles int64, what string) {
		t.Add(unit, readable.Count(cycles), readable.Percent(float64(cycles), float64(r.TotalCycles)), what)
	}
	var rest int64
	for i, s := range shares {
		switch {
		case i >= limit:
			rest += s.Cycles
		case i > 0 && unit != "":
			add("", s.Cycles, s.describe())
		default:
			add(s.Unit, s.Cycles, s.describe())
		}
	}
	if rest > 0 {
		add("", rest, readable.Plural(int64(len(shares)-limit), "smaller share"))
	}
}

func (s Share) describe() string {
	switch timing.Cause(s.Cause) {
	case timing.Working:
		return "working"
	case timing.Bandwidth:
		return "at the bandwidth of " + s.On
	case timing.Contention:
		return "behind other units' traffic to " + s.On
	case timing.Blocked:
		return fmt.Sprintf("waiting for %s to set %s", s.On, s.Token)
	case timing.Latency:
		if s.Token != "" {
			return fmt.Sprintf("in the latency of %s from %s", s.Token, s.On)
		}
		return "in the latency of its results"
	}
	return s.Cause
}

func (r *Reasons) lineTable() table.Table {
	t := table.New("Cycles by line", "operator", "line", ">critical", ">time", ">busy", ">stalled", "units", "chief instruction")
	for _, l := range r.Lines[:min(len(r.Lines), shownLines)] {
		t.Add(readable.Name(l.Operator, nameLength), l.Line, readable.Count(l.Critical), readable.Percent(float64(l.Critical), float64(r.TotalCycles)),
			readable.Count(l.Busy), readable.Count(l.Stalled), strings.Join(l.Units, " "), readable.Name(withoutBoxes(l.Instruction), instructionLength))
	}
	if over := len(r.Lines) - shownLines; over > 0 {
		t.Note = fmt.Sprintf("Not shown: %d less critical lines. Lines and the JSON list them all.", over)
	}
	return t
}
