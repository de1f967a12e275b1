package shell

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// ProcessStdin is the standard input that the process began with. Front ends replace os.Stdin.
var ProcessStdin = os.Stdin

// runCommand runs a line in the system's shell, with the cell's output streams.
func runCommand(ctx context.Context, line string) error {
	if strings.TrimSpace(line) == "" {
		return fmt.Errorf("%w: !COMMAND", errUsage)
	}
	// Only a terminal is shared: a child would swallow the piped cells that follow.
	onTerminal := IsTerminal(os.Stdin)
	command := systemCommand(ctx, line, onTerminal)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if onTerminal {
		command.Stdin = ProcessStdin
	}
	if err := command.Run(); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("!%s: %w", line, err)
	}
	return nil
}

// IsTerminal reports whether f is a terminal. Unlike a call of f.Fd, it leaves
// f in the mode it is in.
func IsTerminal(f *os.File) (is bool) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
	}
	return is
}
