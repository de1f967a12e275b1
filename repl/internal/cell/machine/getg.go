//go:build amd64 || arm64

package machine

// getG returns the address of the run time's record of this goroutine.
func getG() *runtimeG
