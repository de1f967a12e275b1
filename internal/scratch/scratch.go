// Package scratch removes temporary files and folders, even if the process is killed.
package scratch

import "os"

// Guard returns a function that removes path and all below it. If the process ends before
// that is called, a shell does it instead, except on Windows.
func Guard(path string) (remove func()) {
	dismiss := startJanitor(path)
	return func() {
		os.RemoveAll(path)
		dismiss()
	}
}
