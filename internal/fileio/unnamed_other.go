//go:build !linux

package fileio

import "os"

func createUnnamed(string) (_ *os.File, link func() error) { return nil, nil }
