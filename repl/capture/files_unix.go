//go:build unix

package capture

import (
	"os"

	"golang.org/x/sys/unix"
)

// blockedState is how a stack dump describes a goroutine that waits on a pipe.
const blockedState = "[IO wait"

// redirect makes descriptor fd lead to the file to.
func redirect(fd int, to *os.File) (original *os.File, restore func(), err error) {
	saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, nil, err
	}
	// Fd also makes the file blocking, which is what child processes expect.
	if err := unix.Dup2(int(to.Fd()), fd); err != nil {
		return nil, nil, err
	}
	original = os.NewFile(uintptr(saved), "original standard stream")
	return original, func() { _ = unix.Dup2(int(original.Fd()), fd) }, nil
}

func duplicate(f *os.File, name string) (*os.File, error) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func isEmpty(pipe *os.File) (empty bool) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			empty = err == nil && ready == 0
		})
	}
	return empty
}
