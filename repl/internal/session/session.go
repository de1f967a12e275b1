// Package session takes each cell through checking, lowering and running.
// Package repl gives it to other programs, and package shell to the front ends.
package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/cell/lower"
	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
	"npulab/repl/output"
)

// A Cell is a piece of source text to run.
type Cell struct {
	Code    string
	Name    string              // in errors: "cell3" or a file name; by default cellN
	Line    int                 // the line of that file on which Code starts; 0 means 1
	Display func(output.Bundle) // receives what the cell displays as it runs; may be nil
}

// A Session runs cells one after another.
type Session struct {
	// These two may be used between cells.
	Scope   *check.Scope
	Journal check.Journal

	mu      sync.Mutex // held while a cell runs
	cells   int
	library *library.Library
	program *lower.Program
	machine *machine.Machine
}

// New returns a session in which no cell has run.
func New() (*Session, error) {
	if err := rtype.Verify(); err != nil {
		return nil, err
	}
	s := &Session{library: library.New(), machine: new(machine.Machine)}
	s.machine.Report, s.machine.Files = s.reportLateFailure, s.library.Fset
	s.program = lower.NewProgram(s.library, s.machine)
	var err error
	s.Scope, err = check.NewScope(s.library)
	return s, err
}

// Run runs a cell and returns its last expression, or nil if it has none.
// Cancelling ctx interrupts it. A failure is an [*Error].
func (s *Session) Run(ctx context.Context, c Cell) (output.Bundle, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cells++; c.Name == "" {
		c.Name = fmt.Sprint("cell", s.cells)
	}
	unit, entries, err := s.prepare(ctx, check.Text{Code: c.Code, Name: c.Name, Line: max(c.Line, 1)})
	if problems, ok := errors.AsType[check.Problems](err); ok {
		return nil, s.compileError(problems)
	} else if err != nil {
		return nil, &Error{Kind: machine.KindInterrupt, Message: "interrupted"}
	}
	host := &cellHost{display: c.Display}
	failure := s.machine.Run(ctx, host, entries)
	s.program.Forget(s.Scope.DefineVariables(unit, int(host.declared.Load()))...)
	s.noteStale()
	unit.Ran(int(host.declared.Load()), failure != nil)
	result := host.close()
	if failure != nil {
		return nil, s.runError(failure)
	}
	return result, nil
}

// prepare compiles a cell, and again whatever it makes out of date.
func (s *Session) prepare(ctx context.Context, text check.Text) (*check.Unit, []*machine.Function, error) {
	unit, entries, err := s.compile(ctx, text)
	if err != nil || !s.renewOutdated(unit, map[string]int{}) {
		return unit, entries, err
	}
	// The cell may itself have copied a generic function before that was renewed.
	s.program.Forget(s.Scope.DefineVariables(unit, 0)...)
	if unit, entries, err = s.compile(ctx, text); err == nil {
		s.renewOutdated(unit, map[string]int{})
	}
	return unit, entries, err
}

// compile checks and lowers a cell, and defines its names if it succeeds.
func (s *Session) compile(ctx context.Context, text check.Text) (*check.Unit, []*machine.Function, error) {
	unit, err := s.Scope.Check(text)
	if err != nil {
		return nil, nil, err
	}
	entries, err := s.program.Add(ctx, unit)
	if err != nil {
		return nil, nil, err
	}
	s.program.Forget(s.Scope.Define(unit)...)
	s.Journal.Add(unit, text)
	return unit, entries, nil
}

// maxRenewals keeps generic functions that call one another from being recompiled for ever.
const maxRenewals = 4

// renewOutdated compiles again the functions into which a constant or a
// generic function that the unit replaces had been copied. It reports whether
// any of them is generic.
func (s *Session) renewOutdated(unit *check.Unit, renewals map[string]int) (generic bool) {
	for _, o := range s.Scope.Outdated(unit) {
		if renewals[o.Name]++; renewals[o.Name] > maxRenewals {
			continue
		}
		if o.Renewable {
			if renewed, _, err := s.compile(context.Background(), o.Source); err == nil {
				generic = s.renewOutdated(renewed, renewals) || o.Generic || generic
				continue
			}
		}
		noteKept([]string{fmt.Sprintf("%s (%s:%d)", o.Name, o.Source.Name, o.Source.Line)}, o.Because)
	}
	return generic
}

// maxNamed is how many stale definitions a note names.
const maxNamed = 5

// noteStale says which definitions go on using what a cell has replaced.
func (s *Session) noteStale() {
	for list := s.Scope.Stale(); len(list) > 0; {
		kept := list[0].Keeps
		var users []string
		for ; len(list) > 0 && list[0].Keeps == kept; list = list[1:] {
			users = append(users, fmt.Sprintf("%s (%s:%d)", list[0].Name, list[0].Source.Name, list[0].Source.Line))
		}
		noteKept(users, kept)
	}
}

func noteKept(users []string, kept string) {
	format, names := "note: %s keep the old %s until their cells are run again\n", strings.Join(users[:min(len(users), maxNamed)], ", ")
	if len(users) == 1 {
		format = "note: %s keeps the old %s until its cell is run again\n"
	} else if len(users) > maxNamed {
		names += fmt.Sprintf(" and %d more", len(users)-maxNamed)
	}
	fmt.Fprintf(os.Stderr, format, names, kept)
}

// A cellHost takes what one cell tells the session, from any goroutine.
type cellHost struct {
	declared atomic.Int64

	mu      sync.Mutex
	display func(output.Bundle)
	result  output.Bundle
}

func (h *cellHost) Declared(statements int) { h.declared.Store(int64(statements)) }

func (h *cellHost) Display(values []any) error {
	for _, v := range values {
		bundle, err := BundleOf(v)
		if err != nil {
			return err
		}
		h.send(bundle)
	}
	return nil
}

func (h *cellHost) send(bundle output.Bundle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.display != nil {
		h.display(bundle)
	}
}

func (h *cellHost) Result(values []any) error {
	bundle, err := BundleOf(values...)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.result = bundle
	return err
}

// close returns the result, and cuts off goroutines that the cell leaves behind.
func (h *cellHost) close() output.Bundle {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.display = nil
	return h.result
}
