package session

import (
	"fmt"
	"go/token"
	"os"
	"strings"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/machine"
)

// An Error says why a cell failed.
type Error struct {
	// Kind is "CompileError", "Panic", "Error" (from must, from a call
	// whose error was dropped, or from a lack of memory), "Interrupt" or "Exit".
	Kind      string
	Message   string
	Traceback []string // lines to show below the message
}

func (e *Error) Error() string { return e.Kind + ": " + e.Message }

// compileError has the first problem as its message, and the others below it.
func (s *Session) compileError(problems check.Problems) *Error {
	var lines []string
	for _, p := range problems {
		message := strings.TrimPrefix(s.Scope.Position(p.Pos)+": "+p.Message, ": ")
		lines = append(lines, strings.Split(message, "\n")...)
		lines = append(lines, s.quote(p.Pos, true)...)
	}
	return &Error{Kind: "CompileError", Message: lines[0], Traceback: lines[1:]}
}

// quote returns the line that holds pos, and perhaps a caret below it.
func (s *Session) quote(pos token.Pos, caret bool) []string {
	const indent, blanks = "    ", " \t"
	line, before := s.Scope.Line(pos)
	if strings.TrimSpace(line) == "" {
		return nil
	}
	lines := []string{indent + strings.TrimLeft(line, blanks)}
	if caret {
		lines = append(lines, indent+strings.Map(func(r rune) rune {
			if r == '\t' {
				return r
			}
			return ' '
		}, strings.TrimLeft(before, blanks))+"^")
	}
	return lines
}

// A deep traceback shows this many calls from each end.
const tracebackEnds = 8

func (s *Session) runError(f *machine.Failure) *Error {
	e := &Error{Kind: f.Kind, Message: f.Message}
	omitted := len(f.Stack) - 2*tracebackEnds
	for i, site := range f.Stack {
		if omitted > 1 && i >= tracebackEnds && i < tracebackEnds+omitted {
			if i == tracebackEnds {
				e.Traceback = append(e.Traceback, fmt.Sprintf("... %d more calls ...", omitted))
			}
			continue
		}
		p := s.library.Fset.Position(site.Pos)
		if !p.IsValid() {
			continue
		}
		where := fmt.Sprintf("at %s:%d", p.Filename, p.Line)
		if site.Function != "" {
			where += ", in " + site.Function
		}
		e.Traceback = append(append(e.Traceback, where), s.quote(site.Pos, false)...)
	}
	return e
}

func (s *Session) reportLateFailure(f *machine.Failure) {
	e := s.runError(f)
	fmt.Fprintf(os.Stderr, "A background goroutine has stopped. %v\n%s\n", e, strings.Join(e.Traceback, "\n"))
}
