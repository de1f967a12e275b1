package program

import (
	"fmt"
	"strings"

	"npulab/internal/readable"
	"npulab/internal/table"
)

// MIMEBundle gives a notebook a table of the program's calls, and each routine's text, collapsed.
func (p *Program) MIMEBundle() (map[string][]byte, error) {
	if err := p.Check(); err != nil {
		return table.Bundle(table.Table{Title: err.Error()}), nil
	}
	calls := table.New(fmt.Sprintf("program %s on %s", p.Name, p.Device.Name), "operator", "routine", "sizes")
	for _, call := range p.Calls {
		r := p.Routines[call.Callee]
		var sizes []string
		for i, size := range call.Sizes {
			sizes = append(sizes, fmt.Sprintf("%s=%d", r.Sizes[i], size))
		}
		calls.Add(readable.Name(call.Sources[0].Name, 40), r.Name, strings.Join(sizes, " "))
	}
	calls.Shorten("calls", "fmt.Println")
	for _, r := range p.Routines[:min(len(p.Routines), table.MostRows)] {
		calls.Details = append(calls.Details, table.Detail{Summary: r.Heading(), Text: r.String()})
	}
	return table.Bundle(calls), nil
}
