package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"

	"npulab/repl/capture"
)

// A Frontend serves what a cell asks of the kernel or terminal that runs it.
type Frontend interface {
	UpdateDisplay(id string, value any) error
	ClearOutput()
	Input(ctx context.Context, prompt string, password bool) (string, error)
	Arguments() []string // of a script
}

type frontendKey struct{}

// WithFrontend returns a context in which to run a cell.
func WithFrontend(ctx context.Context, f Frontend) context.Context {
	return context.WithValue(ctx, frontendKey{}, f)
}

func frontend() Frontend {
	if f, ok := Context().Value(frontendKey{}).(Frontend); ok {
		return f
	}
	return noFrontend{}
}

type noFrontend struct{}

func (noFrontend) UpdateDisplay(_ string, value any) error { return host().Display([]any{value}) }
func (noFrontend) ClearOutput()                            {}
func (noFrontend) Arguments() []string                     { return nil }

func (noFrontend) Input(context.Context, string, bool) (string, error) {
	return "", errors.New("this session has no user to ask")
}

func init() {
	maps.Copy(replacements, map[string]any{
		"prelude.updateDisplay": func(id string, value any) { Check(frontend().UpdateDisplay(id, value)) },
		"prelude.clearOutput":   func() { frontend().ClearOutput() },
		"prelude.input":         func(prompt string) string { return ask(prompt, false) },
		"prelude.inputPassword": func(prompt string) string { return ask(prompt, true) },

		// These keep standard error in its place among standard output.
		"fmt.Fprint":             func(w io.Writer, a ...any) (int, error) { return fmt.Fprint(capture.InOrder(w), a...) },
		"fmt.Fprintln":           func(w io.Writer, a ...any) (int, error) { return fmt.Fprintln(capture.InOrder(w), a...) },
		"io.WriteString":         func(w io.Writer, s string) (int, error) { return io.WriteString(capture.InOrder(w), s) },
		"(*os.File).Write":       func(f *os.File, b []byte) (int, error) { return capture.InOrder(f).Write(b) },
		"(*os.File).WriteString": func(f *os.File, s string) (int, error) { return io.WriteString(capture.InOrder(f), s) },
		"fmt.Fprintf": func(w io.Writer, format string, a ...any) (int, error) {
			return fmt.Fprintf(capture.InOrder(w), format, a...)
		},
	})
}

func ask(prompt string, password bool) string {
	line, err := frontend().Input(Context(), prompt, password)
	Check(err)
	return line
}
