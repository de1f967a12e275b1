// Package memorytest tests how much memory a call takes, and what it does with little.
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

// RefusesCheaply requires parse to fail with the given words, having allocated under 200 MB in all.
func RefusesCheaply(t *testing.T, words string, parse func() error) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := parse()
	runtime.ReadMemStats(&after)
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("the error is %.300v; want one with %q", err, words)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 200e6 {
		t.Errorf("%q: %d MB were allocated", words, allocated/1e6)
	}
}
