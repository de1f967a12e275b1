package compiler

import (
	"fmt"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
)

func (e *Explanation) tables() (tables []table.Table) {
	for _, k := range e.Kernels {
		mappings := table.Table{
			Title:   fmt.Sprintf("%s, in routine %s", e.Operator, k.Routine),
			Columns: []string{"", "mapping", "across cores", ">cycles", ">bound"},
			Note:    "Simulated, for the kernel alone. The bound is the time of the busiest unit or link.",
		}
		for i, c := range k.Candidates {
			rank := "runner-up"
			if i == 0 {
				rank = "chosen"
			}
			mappings.Add(rank, c.Mapping.String(), strings.Join(c.AcrossCores, ", "), readable.Count(c.Cycles), readable.Count(c.Bound))
		}
		if len(k.Candidates) == 0 {
			mappings.Columns, mappings.Note = nil, "The compiler has no choice of tiles here."
		}
		accesses := table.Table{
			Columns: []string{"operand", "memory", ">bytes read", ">bytes written"},
			Note:    "As instructions name them, over all cores. An array's own rereading between its passes over a tile is left out.",
		}
		for _, a := range k.Accesses {
			accesses.Add(a.Operand, a.Memory, readable.Count(a.Read), readable.Count(a.Written))
		}
		tables = append(tables, mappings, accesses)
	}
	return tables
}

// String gives, for each kernel, a table of mappings and one of accesses.
func (e *Explanation) String() string { return table.Text(e.tables()...) }

// MIMEBundle gives a notebook the same tables.
func (e *Explanation) MIMEBundle() (map[string][]byte, error) {
	return table.Bundle(e.tables()...), nil
}
