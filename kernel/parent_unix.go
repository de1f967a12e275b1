//go:build unix

package kernel

import (
	"errors"
	"os"
	"syscall"
)

func aliveCheck(pid int) func() bool {
	if os.Getppid() == pid { // this way, a parent that nobody has reaped counts as gone
		return func() bool { return os.Getppid() == pid }
	}
	return func() bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
}
