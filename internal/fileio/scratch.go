package fileio

import "os"

// RemoveOnExit returns a function that removes path and all below it. If the process ends before
// that is called, a shell does it instead, except on Windows.
func RemoveOnExit(path string) (remove func()) {
	dismiss := startJanitor(path)
	return func() {
		os.RemoveAll(path)
		dismiss()
	}
}
