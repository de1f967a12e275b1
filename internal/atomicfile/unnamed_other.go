//go:build !linux

package atomicfile

import "os"

func createUnnamed(string) (_ *os.File, link func() error) { return nil, nil }
