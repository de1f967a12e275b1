// Package shell is what the kernel, the terminal and headless notebooks share:
// a session, with magics, numbered cells, history, completion and help.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"npulab/internal/progress"
	"npulab/repl/history"
	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/session"
	"npulab/repl/internal/syntax"
	"npulab/repl/output"
)

// Names of errors that front ends treat in their own ways.
const (
	Interrupt = machine.KindInterrupt
	Exit      = machine.KindExit
)

// Shell runs cells, one at a time.
type Shell struct {
	Arguments []string // for flag.Parse in cells

	session *session.Session
	history *history.History
	count   int

	frontend   *frontend // of the latest cell
	lastFolder string    // for %cd -
}

// New starts a shell that records its cells in past, unless that is nil.
func New(past *history.History) (*Shell, error) {
	s := &Shell{history: cmp.Or(past, history.Open(""))}
	return s, s.newSession()
}

func (s *Shell) newSession() error {
	fresh, err := session.New()
	if err == nil {
		s.session = fresh
	}
	return err
}

// Cell is code to run, and the front end's ways to serve it. Emit and Input are required.
type Cell struct {
	Code    string
	Name    string // for errors; by default "cell" and the count
	Line    int    // on which Code starts in the file of that name, counted from 0
	Counted bool   // it gets the next count, and enters the history

	Emit    func(output.Event) // called from any goroutine, even after the cell's end
	Page    func(text string)  // shows help; by default it is printed
	Replace func(code string)  // rewrites the cell in the user's editor
	Input   Input
}

// Input asks the user for a line.
type Input func(ctx context.Context, prompt string, password bool) (string, error)

// Count returns the number of the last counted cell.
func (s *Shell) Count() int { return s.count }

// Execute runs a cell, and emits its result or its failure, which it also returns.
func (s *Shell) Execute(ctx context.Context, c Cell) *output.Error {
	if c.Counted {
		s.count++
		s.history.Add(s.count, c.Code)
	}
	c.Name = cmp.Or(c.Name, fmt.Sprint("cell", s.count))
	f := &frontend{cell: c, arguments: s.Arguments}
	s.frontend = f
	result, err := s.run(progress.With(machine.WithFrontend(ctx, f), f.showProgress), c)
	if err != nil {
		failure := describe(err)
		c.Emit(output.Event{Kind: output.Failure, Error: failure})
		return failure
	}
	if result != nil {
		if c.Counted {
			s.history.SetResult(s.count, result.Plain())
		}
		c.Emit(output.Event{Kind: output.Result, Data: result, Count: s.count})
	}
	return nil
}

// Evaluate returns the value of an expression, without counting or showing anything.
func (s *Shell) Evaluate(ctx context.Context, expression string) (output.Bundle, *output.Error) {
	value, err := s.runAside(ctx, session.Cell{Code: expression, Name: "expression"})
	if err != nil {
		return nil, describe(err)
	}
	if value == nil {
		return output.Text(""), nil
	}
	return value, nil
}

// runAside runs code that %export leaves out.
func (s *Shell) runAside(ctx context.Context, c session.Cell) (output.Bundle, error) {
	defer func(before check.Journal) { s.session.Journal = before }(s.session.Journal)
	return s.session.Run(ctx, c)
}

// run runs a cell's parts in order. The result is that of the last one.
func (s *Shell) run(ctx context.Context, c Cell) (result output.Bundle, err error) {
	defer func() {
		if fault := recover(); fault != nil { // a fault of ours must not cost the user the session
			err = &session.Error{Kind: "InternalError", Message: fmt.Sprint(fault), Traceback: strings.Split(string(debug.Stack()), "\n")}
		}
	}()
	for _, part := range syntax.Split(strings.ReplaceAll(c.Code, "\r\n", "\n")) {
		if part.Kind == syntax.Code && syntax.IsBlank(part.Text) {
			continue
		}
		if result != nil {
			c.display(result)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		inner := c
		inner.Line += part.Line
		if strings.TrimSpace(part.Text) != strings.TrimSpace(c.Code) {
			inner.Replace = nil // the rest of the cell would be lost
		}
		if result, err = s.runPart(ctx, inner, part); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (s *Shell) runPart(ctx context.Context, c Cell, part syntax.Part) (output.Bundle, error) {
	if part.Kind == syntax.Code || part.Kind == syntax.Command && s.isNegation(part.Args) {
		return s.session.Run(ctx, c.with(part.Text))
	}
	result, err := s.runMagic(ctx, c, part)
	if _, located := errors.AsType[*session.Error](err); err == nil || located || ctx.Err() != nil {
		return result, cmp.Or(err, ctx.Err())
	}
	kind := "MagicError"
	if part.Kind == syntax.Command {
		kind = "CommandError"
	}
	return nil, &session.Error{Kind: kind, Message: fmt.Sprintf("%s:%d: %v", c.Name, c.Line+1, err)}
}

// with returns the cell that a session runs for some code in c's place.
func (c Cell) with(code string) session.Cell {
	return session.Cell{Code: code, Name: c.Name, Line: c.Line + 1, Display: c.display}
}

func (c Cell) display(b output.Bundle) { c.Emit(output.Event{Kind: output.Display, Data: b}) }

func describe(err error) *output.Error {
	cause, ok := errors.AsType[*session.Error](err)
	switch {
	case ok:
	case errors.Is(err, context.Canceled):
		cause = &session.Error{Kind: Interrupt, Message: "interrupted"}
	default:
		cause = &session.Error{Kind: "Error", Message: err.Error()}
	}
	failure := output.NewError(cause.Kind, cause.Message, cause.Traceback...)
	if cause.Kind == Exit {
		_, _ = fmt.Sscanf(cause.Message, "exit status %d", &failure.ExitCode)
	}
	return failure
}
