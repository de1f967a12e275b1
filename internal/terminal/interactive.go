package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/reeflective/readline"

	"npulab/internal/history"
	"npulab/internal/shell"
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
		case errors.Is(err, io.EOF), err == nil && isFarewell(sh, code):
			return nil
		case err != nil:
			return err
		case strings.TrimSpace(code) == "":
			continue
		}
		if failure := p.execute(ctx, sh, shell.Cell{Code: code}); failure != nil && failure.Name == shell.Exit {
			fmt.Fprintln(p.err, failure.Value+"; to leave, type exit or press Ctrl-D")
		}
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
