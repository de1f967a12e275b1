package compiler

import (
	"npulab/internal/lists"
	"npulab/internal/table"
)

// Pass describes one step of a compilation.
type Pass struct {
	Name string
	// Level is the form that the pass leaves: "graph", "tiles" or "program".
	Level string
	// Required is false for a pass that only saves cycles.
	Required bool
	Does     string
}

// PassList is passes in the order in which they run.
type PassList []Pass

// Passes returns the compiler's own passes.
func Passes() PassList {
	return lists.Map(passes, func(p pass) Pass { return Pass{p.name, p.level.String(), p.required, p.does} })
}

func (list PassList) table() table.Table {
	t := table.New("passes, in order", "pass", "level", "optional", "does")
	for _, p := range list {
		t.Add(p.Name, p.Level, map[bool]string{false: "yes", true: "no"}[p.Required], p.Does)
	}
	return t
}

// String gives a table.
func (list PassList) String() string { return table.Text(list.table()) }

// MIMEBundle gives a notebook the table.
func (list PassList) MIMEBundle() (map[string][]byte, error) { return table.Bundle(list.table()), nil }
