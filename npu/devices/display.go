package devices

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/table"
)

// MIMEBundle gives a notebook tables of the device's memories and units.
func (d *Device) MIMEBundle() (map[string][]byte, error) {
	if err := d.Validate(); err != nil {
		return table.Bundle(table.Table{Title: err.Error()}), nil
	}
	memories := table.New(fmt.Sprintf("%s at %g MHz", d.Name, d.ClockMHz), "memory", ">copies", ">size", ">bandwidth", ">latency")
	units := table.New("", "unit", ">copies", "does")
	units.Note = d.Description
	d.eachGroup(func(g *Group, copies int) {
		for _, name := range sorted(g.Memories) {
			m := g.Memories[name]
			memories.Add(name, strconv.Itoa(copies), m.Size.String(), m.Bandwidth.describe(), strconv.Itoa(m.Latency))
		}
		for _, name := range sorted(g.Units) {
			units.Add(name, strconv.Itoa(copies), g.Units[name].describe())
		}
	})
	return table.Bundle(memories, units), nil
}

func (r Rate) describe() string {
	if r.Bytes == 0 {
		return "unlimited"
	}
	text, _ := r.MarshalText()
	return string(text)
}

func (u *Unit) describe() string {
	var parts []string
	for _, r := range u.Copy {
		parts = append(parts, fmt.Sprintf("copies %s to %s at %s", r.From, r.To, r.Rate.describe()))
	}
	if m := u.Matrix; m != nil {
		types := lists.Map(m.Types, func(t MatrixType) string { return fmt.Sprintf("%v×%v", t.A, t.B) })
		parts = append(parts, fmt.Sprintf("multiplies %s on a %d×%d %s array", strings.Join(types, ", "), m.Rows, m.Cols, m.Dataflow))
	}
	if v := u.Vector; v != nil {
		parts = append(parts, fmt.Sprintf("runs %s on %v, %d at a time", strings.Join(sorted(v.Cycles), ", "), v.Types, v.Lanes))
	}
	return cmp.Or(strings.Join(parts, "; "), "is the host: it runs what the others lack")
}
