package shell

import (
	"cmp"
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"strconv"
	"strings"
	"text/tabwriter"

	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/repl/internal/assist"
	"npulab/repl/internal/export"
	"npulab/repl/output"
)

// definition returns what a cell has defined under the name, or nil.
func (s *Shell) definition(name string) types.Object {
	if obj := s.session.Scope.Lookup(name); obj != nil && obj.Pkg() != nil && obj.Pkg().Path() == "main" {
		return obj
	}
	return nil
}

// IsExitCommand reports whether code is one of IPython's words for leaving.
func (s *Shell) IsExitCommand(code string) bool {
	word := strings.TrimSuffix(strings.TrimSpace(code), "()")
	return (word == "exit" || word == "quit") && s.definition(word) == nil
}

func (s *Shell) definedNames() (names []string) {
	for _, name := range s.session.Scope.Names() {
		if s.definition(name) != nil {
			names = append(names, name)
		}
	}
	return names
}

// isNegation tells Go's !done from the shell's !ls: it is Go if it has a type.
// As in IPython, !true and !false are commands.
func (s *Shell) isNegation(operand string) bool {
	if name := strings.TrimSpace(operand); name == "true" || name == "false" {
		return false
	}
	if _, err := parser.ParseExpr(operand); err != nil {
		return false
	}
	if d := s.session.Scope.Draft("!"+operand, 0); d != nil && len(d.Path) > 0 {
		negation, ok := d.Path[len(d.Path)-1].(*ast.UnaryExpr)
		return ok && d.Info.Types[negation].IsValue()
	}
	return false
}

func who(_ context.Context, c call) (output.Bundle, error) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, name := range c.shell.definedNames() {
		kind, typ := assist.Summary(c.shell.definition(name))
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, kind, typ)
	}
	table.Flush()
	c.printf("%s", cmp.Or(text.String(), "Nothing is defined yet.\n"))
	return nil, nil
}

func exportSession(_ context.Context, c call) (output.Bundle, error) {
	force := c.cutFlag("-f")
	program, problem := export.Program(c.shell.session.Journal)
	if program == nil {
		return nil, problem
	}
	if c.path() == "" {
		c.printf("%s", program)
	} else {
		if old, _ := storedAt(c.path()); len(old) > 0 && !force && !strings.HasPrefix(string(old), export.Header) {
			return nil, fmt.Errorf("%s exists and is not an exported session; use %%export -f %s to overwrite it", c.path(), c.args)
		}
		if err := fileio.WriteBytesAtomic(c.path(), program); err != nil {
			return nil, err
		}
		c.printf("Wrote %s\n", c.path())
	}
	if problem != nil {
		return nil, fmt.Errorf("the program needs an edit before it compiles: %w", problem)
	}
	return nil, nil
}

// Overrides returns a cell that applies settings of the form NAME=VALUE to the
// session's variables and constants. A string is given bare, all else as Go.
func (s *Shell) Overrides(settings []string) (string, error) {
	lines := []string{"// Parameters"}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		obj := s.definition(name)
		if obj == nil {
			return "", fmt.Errorf("the notebook does not define %q%s", name, spell.HintOrList(name, s.definedNames()))
		}
		basic, _ := obj.Type().Underlying().(*types.Basic)
		if basic != nil && basic.Info()&types.IsString != 0 {
			value = strconv.Quote(value)
		} else if _, err := parser.ParseExpr(value); err != nil {
			return "", fmt.Errorf("%s: %q is not a Go expression", name, value)
		}
		if _, isConst := obj.(*types.Const); isConst {
			_, typ := assist.Summary(obj)
			if typ == "untyped float" {
				value = "1.0 * (" + value + ")" // so that a whole number does not turn it into an integer
			}
			if strings.HasPrefix(typ, "untyped") {
				typ = ""
			}
			name = strings.TrimSpace("const " + name + " " + typ)
		}
		lines = append(lines, name+" = "+value)
	}
	return strings.Join(lines, "\n"), nil
}
