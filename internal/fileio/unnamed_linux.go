package fileio

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a file that has no name until link gives it that of path,
// and so vanishes with the process. It returns nil where the file system has no such files.
func createUnnamed(path string) (_ *os.File, link func() error) {
	f, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o666)
	if err != nil {
		return nil, nil
	}
	self := fmt.Sprint("/proc/self/fd/", f.Fd())
	if _, err := os.Lstat(self); err != nil {
		f.Close()
		return nil, nil
	}
	return f, func() error { return unix.Linkat(unix.AT_FDCWD, self, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) }
}
