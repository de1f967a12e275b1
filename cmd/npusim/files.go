package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"npulab/internal/fileio"
)

// errInterrupted says that a signal came while files were being written.
var errInterrupted = errors.New("interrupted")

// file is a path, and the flag that gave it. An empty path is a flag not given.
type file struct{ flag, path string }

var plotEndings = []string{".png", ".svg", ".pdf"}

func endsIn(path string, endings ...string) bool {
	return slices.Contains(endings, strings.ToLower(filepath.Ext(path)))
}

// claimOutputs refuses, before any long work, outputs that cannot be written, or that would
// replace each other. One that is also an input is refused as soon as that is opened.
func claimOutputs(outputs ...file) error {
	for i, out := range outputs {
		info, err := os.Stat(out.path)
		if out.path == "" || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			continue // a pipe or a device, which is not replaced, and must be opened only once
		}
		for _, other := range outputs[:i] {
			if fileio.Same(out.path, other.path) {
				return fmt.Errorf("%s %s is the same file as %s %s, and would replace it; give another name", out.flag, out.path, other.flag, other.path)
			}
		}
		if err := fileio.Claim(out.path, out.flag+" "+out.path); err != nil {
			return err
		}
		errTrial := errors.New("a trial")
		if err := fileio.WriteAtomic(out.path, func(io.Writer) error { return errTrial }); !errors.Is(err, errTrial) {
			return err
		}
	}
	return nil
}

// writing runs write with Ctrl-C turned into the end of its context, so that it
// can finish or clear up. At any other time there is nothing to clear up, and
// Ctrl-C ends the process at once; so does a second one here.
func writing(parent context.Context, write func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := write(ctx)
	if ctx.Err() != nil {
		return errInterrupted
	}
	return err
}

// writeBoth writes data to path, and calls writeOther, which writes the file
// other whole or not at all. It leaves both new files, or neither.
func writeBoth(path string, format fileio.Format, data []byte, other string, writeOther func() error) error {
	var otherErr error
	wroteOther := false
	err := fileio.Write(path, format, func(w io.Writer) error {
		_, err := w.Write(data)
		// Once the data are on disk, all that is left to do after writeOther is a rename.
		if buffered, ok := w.(interface{ Flush() error }); ok && err == nil {
			err = buffered.Flush()
		}
		if err != nil {
			return err
		}
		otherErr = writeOther()
		wroteOther = otherErr == nil
		return otherErr
	})
	if err != nil && wroteOther {
		if info, statErr := os.Lstat(other); statErr == nil && info.Mode().IsRegular() {
			os.Remove(other)
		}
	}
	return cmp.Or(otherErr, err)
}
