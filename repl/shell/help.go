package shell

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"npulab/internal/spell"
	"npulab/repl/internal/assist"
	"npulab/repl/internal/cell/library"
	"npulab/repl/output"
)

const helpIntroduction = `A cell is Go: statements and declarations in any order, and its last expression is shown.
A name can be defined again. must(v, err) gives v, or fails the cell.
Cells also have display(v), updateDisplay(id, v), clearOutput(), input(prompt) and inputPassword(prompt).
`

func helpPage() string {
	var page strings.Builder
	fmt.Fprintf(&page, "%sAlready imported: %s.\n\n", helpIntroduction, strings.Join(slices.Sorted(maps.Keys(library.Preloaded())), ", "))
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME?\tshow a name's type and documentation: quant?, sim.Run?; NAME?? adds a cell's source")
	fmt.Fprintln(table, "!COMMAND\trun a command in the system's shell")
	for _, m := range magics() {
		fmt.Fprintf(table, "%s\t%s\n", m.usage(), m.summary)
	}
	table.Flush()
	return page.String()
}

func help(_ context.Context, c call) (output.Bundle, error) { return nil, c.page(false) }

// page shows help on the call's argument, with its source if that is asked for.
func (c call) page(source bool) error {
	if c.args == "" {
		c.printf("%s", helpPage())
		return nil
	}
	text := c.shell.Inspect(c.args, len(c.args), source)
	switch {
	case text == "":
		start, candidates := c.shell.Complete(c.args, strings.LastIndexByte(c.args, '.')+1)
		names := magicNames()
		for _, candidate := range candidates {
			names = append(names, c.args[:start]+candidate.Text)
		}
		return fmt.Errorf("nothing is named %s%s", c.args, spell.Hint(c.args, names))
	case c.Page != nil:
		c.Page(text)
	default:
		c.printf("%s", text)
	}
	return nil
}

// Inspect returns help on what is at a byte offset of the code, or "". With
// source, it includes the code of a cell's declaration.
func (s *Shell) Inspect(code string, cursor int, source bool) string {
	start := strings.LastIndexByte(code[:cursor], '\n') + 1
	if typed := strings.TrimSpace(code[start:cursor]); strings.HasPrefix(typed, "%") && !strings.Contains(typed, " ") {
		if m, err := findMagic(strings.Fields(code[start:])[0]); err == nil {
			return fmt.Sprintf("%s\n\n%s\n", m.usage(), m.summary)
		}
	}
	return assist.Inspect(s.session.Scope, code, cursor, source)
}
