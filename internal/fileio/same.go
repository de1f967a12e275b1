package fileio

import (
	"os"
	"path/filepath"
	"strings"
)

// Same sees through links, and compares files that do not exist yet by folder and name.
// An empty path is no file.
func Same(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil || errB == nil {
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	// Many disks ignore letter case.
	if !strings.EqualFold(filepath.Base(a), filepath.Base(b)) {
		return false
	}
	infoA, errA = os.Stat(filepath.Dir(a))
	infoB, errB = os.Stat(filepath.Dir(b))
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
