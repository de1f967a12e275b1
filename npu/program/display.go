package program

import (
	"fmt"
	"html"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
)

// MIMEBundle gives a notebook a table of the program's calls, and each routine's text, folded.
func (p *Program) MIMEBundle() (map[string][]byte, error) {
	if err := p.Check(); err != nil {
		return table.Bundle(table.Table{Title: err.Error()}), nil
	}
	calls := table.Table{Title: fmt.Sprintf("program %s on %s", p.Name, p.Device.Name), Columns: []table.Column{
		table.Left("operator"), table.Left("routine"), table.Left("sizes"),
	}}
	for _, call := range p.Calls {
		r := p.Routines[call.Callee]
		var sizes []string
		for i, size := range call.Sizes {
			sizes = append(sizes, fmt.Sprintf("%s=%d", r.Sizes[i], size))
		}
		calls.Add(readable.Name(call.Sources[0].Name, 40), r.Name, strings.Join(sizes, " "))
	}
	calls.Shorten("calls", "fmt.Println")
	bundle := table.Bundle(calls)
	for _, r := range p.Routines[:min(len(p.Routines), table.MostRows)] {
		bundle["text/html"] = fmt.Appendf(bundle["text/html"], "<details><summary>%s</summary><pre>%s</pre></details>\n",
			html.EscapeString(r.Heading()), html.EscapeString(r.String()))
	}
	return bundle, nil
}
