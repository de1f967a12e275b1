package fileio

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteAtomic gives path the content that fill writes. If fill or the disk fails,
// whatever was at path stays as it was. No temporary file is left, even if the process is killed.
func WriteAtomic(path string, fill func(io.Writer) error) error {
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	old, statErr := os.Stat(target)
	if statErr == nil && old.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder; give a file name", path)
	}
	if statErr == nil && !old.Mode().IsRegular() {
		// A pipe or a device such as /dev/stdout must not be replaced.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return describe(path, err)
		}
		return describe(path, fillAndClose(f, fill, nil))
	}

	temp := filepath.Join(filepath.Dir(target), ".npulab-"+rand.Text())
	f, link := createUnnamed(temp)
	if f == nil {
		defer RemoveOnExit(temp)()
		var err error
		if f, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return describe(path, err)
		}
	}
	defer os.Remove(temp)
	if err := fillAndClose(f, fill, link); err != nil {
		return describe(path, err)
	}
	if statErr == nil {
		if err := os.Chmod(temp, old.Mode().Perm()); err != nil {
			return describe(path, err)
		}
	}
	return describe(path, os.Rename(temp, target))
}

// WriteBytesAtomic is WriteAtomic for content that is already in memory.
func WriteBytesAtomic(path string, data []byte) error { return WriteAtomic(path, Bytes(data)) }

// Bytes returns a function that writes the pieces one after another.
func Bytes(pieces ...[]byte) func(io.Writer) error {
	return func(w io.Writer) error {
		for _, piece := range pieces {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}
}

func fillAndClose(f *os.File, fill func(io.Writer) error, link func() error) error {
	defer f.Close()
	w := bufio.NewWriter(f)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if link != nil {
		if err := link(); err != nil {
			return err
		}
	}
	return f.Close()
}

// describe names the user's path in place of the temporary one.
func describe(path string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write %s: the folder %s does not exist", path, filepath.Dir(path))
	}
	return fmt.Errorf("cannot write %s: %w", path, Cause(err))
}

// RemoveOnExit returns a function that removes path and all below it. If the process ends before
// that is called, a shell does it instead, except on Windows.
func RemoveOnExit(path string) (remove func()) {
	dismiss := startJanitor(path)
	return func() {
		os.RemoveAll(path)
		dismiss()
	}
}
