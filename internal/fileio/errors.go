package fileio

import (
	"bytes"
	"errors"
	"io/fs"
)

// Cause drops the system call and the path from an error, for a message that names the file itself.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// ErrLFSPointer is the error for what a clone leaves in a large file's place.
var ErrLFSPointer = errors.New("it is a Git LFS pointer, not the file itself; fetch that with git lfs pull")

// IsLFSPointer takes a file's first bytes.
func IsLFSPointer(head []byte) bool { return bytes.HasPrefix(head, []byte("version https://git-lfs")) }
