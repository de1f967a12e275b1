//go:build !linux

package memory

// ReleaseMapped leaves it to the system to take back the pages of a mapped file.
func ReleaseMapped([]byte) {}
