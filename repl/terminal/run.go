package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/term"

	"npulab/internal/fileio"
	"npulab/repl/internal/syntax"
	"npulab/repl/output"
	"npulab/repl/shell"
)

// Status is the exit status of a run whose failure has already been shown.
type Status int

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// statusOf returns nil for success, which includes os.Exit(0).
func statusOf(failure *output.Error) error {
	switch {
	case failure == nil || failure.Name == shell.Exit && failure.ExitCode == 0:
		return nil
	case failure.Name == shell.Exit:
		return Status(failure.ExitCode)
	}
	return Status(1)
}

// execute runs a cell, which Ctrl-C interrupts.
func (p *Printer) execute(ctx context.Context, sh *shell.Shell, c shell.Cell) *output.Error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	c.Counted, c.Input = true, p.input
	c.Emit = func(e output.Event) {
		if e.Kind != output.Failure || e.Error.Name != shell.Exit { // here, an exit does exit
			p.show(e)
		}
	}
	return sh.Execute(ctx, c)
}

func (p *Printer) input(ctx context.Context, prompt string, password bool) (string, error) {
	if password && shell.IsTerminal(os.Stdin) {
		return p.readPassword(prompt)
	}
	fmt.Fprint(p.err, prompt)
	line, err := readLine(os.Stdin)
	if errors.Is(err, os.ErrDeadlineExceeded) { // Ctrl-C ends the read so, and may reach the cell a moment later.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second): // the deadline was the cell's own
		}
	}
	return strings.TrimRight(line, "\r\n"), cmp.Or(ctx.Err(), err)
}

// readPassword reads in raw mode, where Ctrl-C is a key that ends the read.
func (p *Printer) readPassword(prompt string) (string, error) {
	fd := int(shell.ProcessStdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }()
	return term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, p.err}, "").ReadPassword(prompt)
}

// readLine reads no further than the line's end, since cells share the stream.
func readLine(r io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); next[0] != '\n'; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); errors.Is(err, io.EOF) && len(line) > 0 {
			break
		} else if err != nil {
			return "", err
		}
	}
	return string(line), nil
}

// RunScript runs a script's cells up to the first that fails. The cells see
// name and args as os.Args.
// Several scripts, as from -e, share a session, and errors tell them by number.
func RunScript(ctx context.Context, p *Printer, name string, scripts, args []string) error {
	os.Args = append([]string{name}, args...)
	sh, err := shell.New(nil)
	if err != nil {
		return err
	}
	sh.Arguments = args
	for i, script := range scripts {
		label := name
		if len(scripts) > 1 {
			label = fmt.Sprint(name, "#", i+1)
		}
		for _, cell := range syntax.Cells(script) {
			if failure := p.execute(ctx, sh, shell.Cell{Code: cell.Text, Name: label, Line: cell.Line}); failure != nil {
				return cmp.Or(statusOf(failure), p.status())
			}
		}
	}
	return p.status()
}

// RunPiped runs standard input as if it were typed: each statement as soon as
// it is complete, whether or not an earlier one failed.
func RunPiped(ctx context.Context, p *Printer) error {
	sh, err := shell.New(nil)
	if err != nil {
		return err
	}
	var status error
	var code strings.Builder
	depth := 0
	cell := shell.Cell{Name: "stdin"}
	for number, more := 1, true; more; number++ {
		raw, err := readLine(os.Stdin)
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		line, err := fileio.DecodeText([]byte(raw))
		if err != nil {
			return fmt.Errorf("stdin:%d: not UTF-8 text", number)
		}
		if number == 1 {
			line = syntax.WithoutShebang(line)
		}
		code.WriteString(line)
		if more && depth > 0 && staysInside(line) {
			continue // checking all of a long table at each row would take quadratic time
		}
		cell.Code = code.String()
		var state string
		if state, depth = shell.Completeness(strings.TrimSuffix(cell.Code, "\n")); more && state == shell.Incomplete {
			continue
		}
		if sh.IsExitCommand(cell.Code) {
			break
		}
		if failure := p.execute(ctx, sh, cell); failure != nil {
			if status = statusOf(failure); failure.Name == shell.Exit || failure.Name == shell.Interrupt {
				return cmp.Or(status, p.status())
			}
		}
		code.Reset()
		cell.Line, depth = number, 0
	}
	return cmp.Or(status, p.status())
}

// staysInside reports whether a line cannot finish a statement whose brackets are open.
func staysInside(line string) bool {
	unfinished, depth := syntax.Unfinished("{" + line)
	return unfinished && depth == 1 && strings.TrimSpace(line) != ""
}
