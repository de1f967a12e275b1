// Package repl runs cells of Go in a session that keeps what they define.
package repl

import (
	"context"
	"fmt"
	"os"

	"github.com/traefik/yaegi/interp"
	"github.com/traefik/yaegi/stdlib"
)

// A Bundle holds the forms of one displayed value: raw bytes by MIME type.
// It always has text/plain.
type Bundle map[string][]byte

// A Cell is a piece of source text to run.
type Cell struct {
	Code    string
	Name    string       // in errors: "cell3" or a file name; by default cellN
	Line    int          // the line of that file on which Code starts; 0 means 1
	Display func(Bundle) // receives what the cell displays as it runs; may be nil
}

// An Error says why a cell failed.
type Error struct {
	Kind      string // "CompileError", "Panic", "Interrupt" or "Exit"
	Message   string
	Traceback []string // lines to show below the message
}

func (e *Error) Error() string { return e.Kind + ": " + e.Message }

// A Session runs cells one after another.
type Session struct{ in *interp.Interpreter }

type stdout struct{}

func (stdout) Write(p []byte) (int, error) { return os.Stdout.Write(p) }

// NewSession returns a session in which no cell has run.
func NewSession() (*Session, error) {
	in := interp.New(interp.Options{Stdout: stdout{}})
	if err := in.Use(stdlib.Symbols); err != nil {
		return nil, err
	}
	in.ImportUsed()
	return &Session{in}, nil
}

// Run runs a cell and returns its last expression, or nil if it has none.
// Cancelling ctx interrupts it.
func (s *Session) Run(ctx context.Context, c Cell) (Bundle, error) {
	v, err := s.in.EvalWithContext(ctx, c.Code)
	switch {
	case ctx.Err() != nil:
		return nil, &Error{Kind: "Interrupt", Message: "interrupted"}
	case err != nil:
		return nil, &Error{Kind: "CompileError", Message: err.Error()}
	case !v.IsValid():
		return nil, nil
	}
	return Bundle{"text/plain": fmt.Append(nil, v)}, nil
}
