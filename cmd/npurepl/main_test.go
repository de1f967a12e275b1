package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

// TestMain makes the test binary act as npurepl when it is started under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "npurepl" {
		main()
		return
	}
	os.Exit(m.Run())
}

// workspace returns an empty folder, and an environment with npurepl on its PATH.
func workspace(t *testing.T) (dir string, env []string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir, aside := t.TempDir(), t.TempDir()
	if err := os.Symlink(self, filepath.Join(aside, "npurepl")); err != nil {
		t.Fatal(err)
	}
	return dir, append(os.Environ(), "PATH="+aside+":"+os.Getenv("PATH"), "TMPDIR="+aside,
		"NPULAB_HISTORY="+filepath.Join(aside, "history"), "NPULAB_IMAGES=", "NO_COLOR=")
}

// TestTranscripts runs each archive in testdata. Its comment is a shell session,
// in which "..." stands for any text within a line, and its files are the folder's.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			dir, env := workspace(t)
			for _, f := range archive.Files {
				if err := os.WriteFile(filepath.Join(dir, f.Name), f.Data, 0o777); err != nil {
					t.Fatal(err)
				}
			}
			for _, step := range bytes.Split(append([]byte("\n"), archive.Comment...), []byte("\n$ "))[1:] {
				line, want, _ := strings.Cut(string(step), "\n")
				command := exec.Command("sh", "-c", line)
				command.Dir, command.Env = dir, env
				out, err := command.CombinedOutput()
				got := string(out)
				if err != nil {
					got += "[" + err.Error() + "]"
				}
				pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), `\.\.\.`, ".*")
				if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.TrimSpace(got)) {
					t.Errorf("$ %s\n%s\nwant:\n%s", line, got, want)
				}
			}
		})
	}
}
