// Package cheap checks that a parser refuses a hostile file cheaply.
package cheap

import (
	"runtime"
	"strings"
	"testing"
)

// Refuses requires parse to fail with the given words, having allocated under 200 MB in all.
func Refuses(t *testing.T, words string, parse func() error) {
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
