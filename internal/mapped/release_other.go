//go:build !linux

package mapped

// Release leaves it to the system to take back the pages of a mapped file.
func Release([]byte) {}
