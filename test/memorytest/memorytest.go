// Package memorytest runs tests in a process that has little memory.
package memorytest

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

const childVariable = "NPULAB_TEST_LIMITED"

// Limit runs the calling test again in a process that may map only so many bytes of data.
// It reports whether this is that process; if not, the test should return.
func Limit(t *testing.T, bytes int) bool {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		return true
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the limit")
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.Command("/bin/sh", "-c", `ulimit -d "$0" && exec "$@"`, strconv.Itoa(bytes>>10), os.Args[0], "-test.v", "-test.run", pattern)
	// Each thread's stack counts, so the room must not depend on the number of cores.
	child.Env = append(os.Environ(), childVariable+"=1", "GOMAXPROCS=2")
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("with %d bytes: %v\n%.3000s", bytes, err, output)
	}
	return false
}
