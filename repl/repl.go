// Package repl runs cells of Go in a session that keeps what they define.
package repl

import (
	"context"

	"npulab/repl/internal/session"
	"npulab/repl/output"
)

type (
	// A Cell is source text to run, in its field Code. The others are optional:
	// Name and Line say where it comes from, for errors, and the function
	// Display receives each [Bundle] that it displays as it runs.
	Cell = session.Cell
	// A Bundle holds the forms of one displayed value: raw bytes by MIME type.
	// It always has text/plain.
	Bundle = output.Bundle
	// An Error says why a cell failed. It has a Kind ("CompileError", "Panic",
	// "Error", "Interrupt" or "Exit"), a Message, and the lines of a Traceback.
	Error = session.Error
)

// A Session runs cells one after another. They write to os.Stdout and
// os.Stderr, and read os.Stdin.
type Session struct{ session *session.Session }

// NewSession returns a session in which no cell has run.
func NewSession() (*Session, error) {
	s, err := session.New()
	if err != nil {
		return nil, err
	}
	return &Session{s}, nil
}

// Run runs a cell and returns its last expression, or nil if it has none.
// Cancelling ctx interrupts it. A failure is an [*Error].
func (s *Session) Run(ctx context.Context, c Cell) (Bundle, error) { return s.session.Run(ctx, c) }
