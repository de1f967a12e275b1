package shell

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"npulab/internal/output"
)

const helpIntroduction = `A cell is Go: statements and declarations in any order, and its last expression is shown.
A name can be defined again. must(v, err) gives v, or fails the cell.
Already imported: npu, ref, models, quant, devices, custom, compiler, sim, viz, fmt, math.

`

func helpPage() string {
	var page strings.Builder
	page.WriteString(helpIntroduction)
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME?\tshow a name's type and documentation: quant?, sim.Run?")
	fmt.Fprintln(table, "!COMMAND\trun a command in the system's shell")
	for _, m := range magics() {
		fmt.Fprintf(table, "%s\t%s\n", m.usage(), m.summary)
	}
	table.Flush()
	return page.String()
}

func help(_ context.Context, c call) (output.Bundle, error) {
	if c.args == "" {
		c.printf("%s", helpPage())
		return nil, nil
	}
	text, err := c.shell.explain(c.args)
	if err != nil {
		return nil, err
	}
	if c.Page != nil {
		c.Page(text)
	} else {
		c.printf("%s", text)
	}
	return nil, nil
}

func (s *Shell) explain(name string) (string, error) {
	m, err := findMagic(name)
	return fmt.Sprintf("%s\n\n%s\n", m.usage(), m.summary), err
}

// Inspect returns help on what is at a byte offset of the code, or "".
func (s *Shell) Inspect(code string, cursor int) string {
	if text, err := s.explain(strings.TrimSpace(code[:cursor])); err == nil {
		return text
	}
	return ""
}
