package compiler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/internal/table"
	"npulab/npu/program"
)

func (l level) String() string {
	return [...]string{graphLevel: "graph", tileLevel: "tiles", programLevel: "program"}[l]
}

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
func Passes() (list PassList) {
	for _, p := range passes {
		list = append(list, p.describe())
	}
	return list
}

func (p pass) describe() Pass { return Pass{p.name, p.level.String(), p.required, p.does} }

func (list PassList) table() table.Table {
	t := table.Table{Title: "passes, in order", Columns: []table.Column{table.Left("pass"), table.Left("level"), table.Left("optional"), table.Left("does")}}
	for _, p := range list {
		t.Add(p.Name, p.Level, map[bool]string{false: "yes", true: "no"}[p.Required], p.Does)
	}
	return t
}

// String gives a table.
func (list PassList) String() string { return table.Text(list.table()) }

// MIMEBundle gives a notebook the table.
func (list PassList) MIMEBundle() (map[string][]byte, error) { return table.Bundle(list.table()), nil }

// Without switches passes off. Naming a required pass is an error.
func Without(names ...string) Option {
	return func(c *compilation) {
		for _, name := range names {
			c.off[plainName(name)] = true
		}
	}
}

// VerifyEach runs the level's verifier after every pass, and not only after a user's.
func VerifyEach() Option { return func(c *compilation) { c.verifyEach = true } }

func plainName(pass string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(pass)), "_", "-")
}

func passNames(list []pass) (names []string) {
	for _, p := range list {
		names = append(names, p.name)
	}
	return names
}

func findPass(names []string, name string) (int, error) {
	i := slices.Index(names, plainName(name))
	if i < 0 {
		return 0, fmt.Errorf("there is no pass %q%s", name, spell.HintOrList(name, names))
	}
	return i, nil
}

// plan puts the user's passes among the compiler's, and checks those that are switched off.
func (c *compilation) plan() error {
	c.pipeline = slices.Clone(passes)
	for _, added := range c.added {
		if err := c.insert(added); err != nil {
			return fmt.Errorf("cannot add the pass %q: %w", added.name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.off)) {
		i, err := findPass(passNames(c.pipeline), name)
		if err != nil {
			return err
		}
		if p := c.pipeline[i]; p.required {
			optional := passNames(slices.DeleteFunc(slices.Clone(c.pipeline), func(p pass) bool { return p.required }))
			return fmt.Errorf("the pass %q cannot be switched off, since it %s%s", name, p.does, spell.HintOrList("", optional))
		}
	}
	return nil
}

func (c *compilation) enabled(pass string) bool { return !c.off[pass] }

// runFrom runs the pipeline from one of its passes on.
func (c *compilation) runFrom(first int) (*program.Program, error) {
	after := "" // the last of the user's passes, which may be the cause of a later fault
	for i := first; i < len(c.pipeline); i++ {
		p := c.pipeline[i]
		if c.enabled(p.name) {
			if err := c.step(i); err != nil {
				if after != "" && !c.isAdded(p) {
					err = fmt.Errorf("after your pass %q: %w", after, err)
				}
				return nil, err
			}
			if c.isAdded(p) {
				after = p.name
			}
		}
		if c.watch != nil {
			c.watch(p)
		}
	}
	return c.Program, nil
}

func (c *compilation) step(i int) error {
	p := c.pipeline[i]
	if p.run == nil { // a switch, which another pass consults
		return nil
	}
	if err := c.run(p.name, p.run); err != nil || !c.verifyEach && !c.isAdded(p) {
		return err
	}
	// A program is whole once only the checker and the user's passes are left.
	whole := !slices.ContainsFunc(c.pipeline[i+1:], func(later pass) bool { return !c.isAdded(later) && later.name != checkPass })
	return c.run(p.name, func(c *compilation) error {
		if err := c.verify(p.level, whole); err != nil {
			return fmt.Errorf("the pass %q leaves faulty IR: %w", p.name, err)
		}
		if c.isAdded(p) && p.level == tileLevel {
			dropUnusedTensors(c.Tiles)
		}
		return nil
	})
}

func (c *compilation) verify(l level, whole bool) error {
	switch {
	case l == graphLevel || c.Tiles == nil && c.Routines == nil && !whole:
		return c.currentGraph().Err()
	case l == tileLevel || c.Routines == nil && !whole:
		return c.Tiles.Verify()
	case whole:
		if err := c.Check(); err != nil {
			return err
		}
	}
	return c.currentProgram().Module().Verify()
}

// currentProgram has tensors even before they are given addresses.
func (c *compilation) currentProgram() *program.Program {
	p := *c.Program
	if p.Tensors == nil && p.Tiles != nil {
		for _, t := range p.Tiles.Tensors {
			p.Tensors = append(p.Tensors, program.Tensor{Tensor: t})
		}
	}
	return &p
}
