//go:build unix

package shell

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

func systemCommand(ctx context.Context, line string, onTerminal bool) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	if !onTerminal { // where Ctrl-C would reach the command's children too
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	}
	return command
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
