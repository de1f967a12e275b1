//go:build !amd64 && !arm64

package machine

// No session starts on these architectures.
func getG() *runtimeG { return nil }
