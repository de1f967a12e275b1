//go:build unix

package memory

import (
	"os"

	"golang.org/x/sys/unix"
)

func stampOf(f *os.File) (stamp, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &s)
	for err == unix.EINTR {
		err = unix.Fstat(int(f.Fd()), &s)
	}
	return stamp{s.Size, s.Mtim.Nano(), s.Ctim.Nano()}, err
}

func forbid(data []byte) {
	_ = unix.Mprotect(data, unix.PROT_NONE) // it cannot fail on a whole mapping
}
