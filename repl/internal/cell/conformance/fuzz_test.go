package conformance

import (
	"errors"
	"strings"
	"testing"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/cell/lower"
	"npulab/repl/internal/cell/machine"
)

// FuzzCell checks that no text crashes the session or gets an internal error.
// The cells are compiled but not run, since they could do anything.
func FuzzCell(f *testing.F) {
	for _, s := range sections(f, "testdata/snippets/*.txt")[:60] {
		f.Add(s.code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		lib := library.New()
		scope, err := check.NewScope(lib)
		if err != nil {
			t.Fatal(err)
		}
		program := lower.NewProgram(lib, new(machine.Machine))
		for cell := range strings.SplitSeq(code, cellBreak) {
			unit, err := scope.Check(check.Text{Code: cell, Name: "cell", Line: 1})
			if err == nil {
				_, err = program.Add(t.Context(), unit)
			}
			if problems, failed := errors.AsType[check.Problems](err); failed {
				for _, p := range problems {
					if scope.Line(p.Pos); strings.Contains(p.Message, "internal error") {
						t.Fatal(p.Message)
					}
				}
				continue
			}
			program.Forget(scope.Define(unit)...)
			program.Forget(scope.DefineVariables(unit, len(unit.Definitions))...)
		}
	})
}
