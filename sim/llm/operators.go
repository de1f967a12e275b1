package llm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
	"npulab/sim"
)

// Operator is the cost of the like operators of all layers, over all the steps of a phase.
type Operator struct {
	// Name has a * for each number, as in "layers.*.mlp.down_proj".
	Name string `json:"name"`
	Type string `json:"type"`
	// Count is how many of a step's operators the row stands for.
	Count       int     `json:"count"`
	MS          float64 `json:"ms"`
	MACs        float64 `json:"macs"`
	GlobalBytes float64 `json:"global_bytes"`
	DRAMBytes   float64 `json:"dram_bytes"`
	EnergyMJ    float64 `json:"energy_mj,omitzero"`
	// Bound is "compute", "memory" or "latency", as in a profile: whichever holds for most of its time.
	Bound string   `json:"bound"`
	Units []string `json:"units,omitempty"`
}

// withoutNumbers gives the name that an operator shares with those of other layers.
func withoutNumbers(name string) string {
	parts := strings.Split(name, ".")
	for i, part := range parts {
		if part != "" && strings.Trim(part, "0123456789") == "" {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, ".")
}

// operatorTally adds up the operators of a phase's steps.
type operatorTally struct {
	rows   []*operatorRow
	byName map[[2]string]*operatorRow // with the type; by the row's name, and by each of its operators'
}

type operatorRow struct {
	Operator
	boundMS map[string]float64
}

func (t *operatorTally) row(name, kind string) *operatorRow {
	if r := t.byName[[2]string{name, kind}]; r != nil {
		return r
	}
	shared := [2]string{withoutNumbers(name), kind}
	r := t.byName[shared]
	if r == nil {
		r = &operatorRow{Operator{Name: shared[0], Type: kind}, map[string]float64{}}
		t.rows, t.byName[shared] = append(t.rows, r), r
	}
	r.Count, t.byName[[2]string{name, kind}] = r.Count+1, r
	return r
}

// add counts so many steps of a profile, beside which other chips work alike. Its energy is that of them all already.
func (t *operatorTally) add(prefix string, p *sim.Profile, steps float64, beside int) {
	for _, op := range p.Ops {
		r, ms, times := t.row(prefix+op.Name, op.Type), steps*float64(op.Cycles)/p.ClockMHz/1e3, steps*float64(1+beside)
		r.MS, r.boundMS[op.Bound] = r.MS+ms, r.boundMS[op.Bound]+ms
		r.MACs, r.EnergyMJ = r.MACs+times*float64(op.MACs), r.EnergyMJ+steps*op.EnergyMJ
		r.GlobalBytes, r.DRAMBytes = r.GlobalBytes+times*float64(op.Bytes), r.DRAMBytes+times*float64(op.DRAMBytes)
		if r.boundMS[op.Bound] >= r.boundMS[r.Bound] {
			r.Bound = op.Bound
		}
		if !slices.Equal(r.Units, op.Units) {
			r.Units = union(r.Units, op.Units...)
		}
	}
}

// operatorsOf returns the costliest first. Their times add up to the phase's, but for its ServerMS.
func operatorsOf(shares []share) []Operator {
	t := operatorTally{byName: map[[2]string]*operatorRow{}}
	for _, s := range shares {
		t.add("", s.profile, s.steps, s.beside)
	}
	for _, s := range shares {
		for _, draft := range s.drafts {
			t.add("draft.", draft.profile, s.steps*draft.steps, draft.beside)
		}
	}
	operators := make([]Operator, len(t.rows))
	for i, r := range t.rows {
		operators[i] = r.Operator
	}
	slices.SortStableFunc(operators, func(a, b Operator) int { return cmp.Compare(b.MS, a.MS) })
	return operators
}

// shownOperators is how many rows a phase's table has at most.
const shownOperators = 12

// operatorTable divides the figures by per.
func (p Phase) operatorTable(title string, per float64) table.Table {
	t := table.New(title, "name", "type", ">count", ">time", ">share", ">MACs", ">DRAM", ">energy", "bound", "units")
	var rest float64
	for i, op := range p.Operators {
		if i >= shownOperators {
			rest += op.MS
			continue
		}
		t.Add(readable.Name(op.Name, 40), op.Type, readable.Count(int64(op.Count)), duration(op.MS/per), readable.Percent(op.MS, p.MS), readable.SI(op.MACs/per, ""),
			devices.Size(op.DRAMBytes/per).String(), energy(op.EnergyMJ/per, ""), op.Bound, strings.Join(op.Units, ", "))
	}
	if over := len(p.Operators) - shownOperators; over > 0 {
		t.Note = fmt.Sprintf("Not shown: %s, with %s of the time. The JSON lists them all.", readable.Plural(int64(over), "cheaper row"), readable.Percent(rest, p.MS))
	}
	if p.EnergyMJ == 0 {
		t.Drop(">energy")
	}
	return t
}
