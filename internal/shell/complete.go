package shell

import (
	"context"
	"strings"

	"npulab/internal/syntax"
)

// The answers of Completeness, in Jupyter's words.
const (
	Complete   = "complete"
	Incomplete = "incomplete"
	Invalid    = "invalid"
)

// Completeness says whether Enter should run the code, and if not, how many
// levels to indent the next line. A cell magic ends with a blank line.
func Completeness(code string) (state string, depth int) {
	parts := syntax.Split(code)
	if len(parts) == 0 {
		return Complete, 0
	}
	last := parts[len(parts)-1]
	unfinished := false
	switch last.Kind {
	case syntax.Code:
		unfinished, depth = syntax.Unfinished(last.Text)
	case syntax.CellMagic:
		unfinished, depth = syntax.Unfinished(last.Body)
		lastLine := code[strings.LastIndexByte(code, '\n')+1:]
		unfinished = unfinished && last.Name != "%%writefile" || strings.TrimSpace(lastLine) != ""
	}
	if unfinished {
		return Incomplete, depth
	}
	return Complete, 0
}

// Candidate is one way to complete a word.
type Candidate struct{ Text, Kind, Type string }

// Complete returns what could replace code[from:cursor].
func (s *Shell) Complete(code string, cursor int) (from int, candidates []Candidate) {
	from = strings.LastIndexByte(code[:cursor], '\n') + 1
	for _, name := range magicNames() {
		if strings.HasPrefix(name, code[from:cursor]) {
			candidates = append(candidates, Candidate{Text: name, Kind: "magic"})
		}
	}
	return from, candidates
}

// Defines reports whether a cell has defined the name.
func (s *Shell) Defines(name string) bool {
	_, failure := s.Evaluate(context.Background(), name)
	return failure == nil
}

func (s *Shell) isNegation(operand string) bool { return operand == "true" || operand == "false" }

// Overrides returns a cell that applies settings of the form NAME=VALUE.
func (s *Shell) Overrides(settings []string) (string, error) {
	return strings.Join(settings, "\n"), nil
}
