package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Chromium returns the path of the browser.
func Chromium(t testing.TB) string {
	t.Helper()
	for _, name := range []string{os.Getenv("NPULAB_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, "Chromium is not on PATH (or set NPULAB_CHROMIUM)")
	return ""
}
