package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/reeflective/readline"

	"npulab/repl/history"
	"npulab/repl/shell"
)

// RunInteractive reads and runs cells until the user leaves.
func RunInteractive(ctx context.Context, p *Printer) error {
	past := history.Open(history.DefaultPath())
	sh, err := shell.New(past)
	if err != nil {
		return err
	}
	// A Ctrl-C that comes between two cells must not end the session.
	late := make(chan os.Signal, 1)
	signal.Notify(late, os.Interrupt)
	defer signal.Stop(late)

	var keys keyboard
	p.numbered = true
	read := func() (string, error) { return p.readPlain(sh) }
	if p.out.live {
		read = newEditor(sh, past, p.out).Readline
	}
	fmt.Fprintln(p.out, shell.Banner())
	for {
		p.out.freshLine()
		fmt.Fprintln(p.out)
		code, err := read()
		switch {
		case errors.Is(err, readline.ErrInterrupt):
			continue
		case errors.Is(err, io.EOF), err == nil && sh.IsExitCommand(code):
			return nil
		case err != nil:
			return err
		case strings.TrimSpace(code) == "":
			continue
		}
		cellCtx, takeBack := keys.lend(ctx)
		failure := p.execute(cellCtx, sh, shell.Cell{Code: code})
		takeBack()
		if failure != nil && failure.Name == shell.Exit {
			fmt.Fprintln(p.err, failure.Value+"; to leave, type exit or press Ctrl-D")
		}
	}
}

// keyboard is the cells' standard input. Unlike the process's own, it takes a
// deadline, which ends a read that would go on to steal the editor's keys.
type keyboard struct{ file *os.File }

// lend lets a cell read until it is interrupted, or takeBack is called.
func (k *keyboard) lend(ctx context.Context) (_ context.Context, takeBack func()) {
	if _, err := k.file.Stat(); err != nil { // not yet open, or closed by a cell
		if k.file, err = os.Open("/dev/tty"); err != nil {
			k.file = shell.ProcessStdin
		}
	}
	os.Stdin = k.file
	_ = k.file.SetReadDeadline(time.Time{}) // not every system has deadlines for terminals
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	ended := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_ = k.file.SetReadDeadline(time.Now())
		close(ended)
	})
	return ctx, func() {
		stop()
		<-ended
		os.Stdin = shell.ProcessStdin
	}
}

// readPlain reads a cell where the cursor cannot be moved, as in an editor's shell buffer.
func (p *Printer) readPlain(sh *shell.Shell) (code string, err error) {
	for label := prompt(sh); ; label = "   ...: " {
		fmt.Fprint(p.out, label)
		line, err := readLine(os.Stdin)
		if code += strings.TrimRight(line, "\r\n"); err != nil || isFinished([]rune(code)) {
			return code, err
		}
		code += "\n"
	}
}

func prompt(sh *shell.Shell) string { return fmt.Sprintf("In [%d]: ", sh.Count()+1) }
