// Package commands does the work of npusim's subcommands. Each is a struct of
// its settings, which cmd/npusim fills from flags, with a Run method.
package commands

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"npulab/internal/jsonout"
	"npulab/internal/progress"
)

// UsageError is a fault in the command line itself, found without opening a file.
type UsageError struct{ error }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Console is where a command prints: results to Out, and all else to Err.
type Console struct{ Out, Err io.Writer }

// WithProgress returns a context whose long tasks draw a bar, if Err is a terminal.
func (c Console) WithProgress(ctx context.Context) context.Context {
	if f, ok := c.Err.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return ctx
	}
	const eraseLine = "\r\x1b[K"
	return progress.With(ctx, func(u progress.Update) {
		if u.Last {
			fmt.Fprint(c.Err, eraseLine)
		} else {
			fmt.Fprint(c.Err, eraseLine, u)
		}
	})
}

func (c Console) print(text string) error {
	if _, err := io.WriteString(c.Out, text); err != nil {
		return fmt.Errorf("cannot print the result: %w", err)
	}
	return nil
}

func (c Console) printJSON(v any) error {
	text, err := jsonout.Marshal(v)
	if err != nil {
		return err
	}
	return c.print(string(text))
}

// avoiding moves results to Err if Out is one of the files to be written, as /dev/stdout is.
func (c Console) avoiding(paths ...string) Console {
	f, ok := c.Out.(*os.File)
	if !ok {
		return c
	}
	out, err := f.Stat()
	for _, path := range paths {
		if info, statErr := os.Stat(path); err == nil && statErr == nil && os.SameFile(out, info) && path != os.DevNull {
			c.Out = c.Err
		}
	}
	return c
}
