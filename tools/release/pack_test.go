package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"npulab/test/testenv"
)

// run returns what a command prints.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		testenv.Missing(t, "%v", err)
	}
	command := exec.Command(name, args...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func read(t *testing.T, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func enterClone(t *testing.T) {
	t.Chdir(testenv.Root(t))
	if _, err := trackedFiles(); err != nil {
		testenv.Missing(t, "%v", err)
	}
}

// A line of text stands in for each target's programs. Other people's tools unpack the archives.
func TestEveryTargetIsPacked(t *testing.T) {
	enterClone(t)
	python := testenv.Python(t, "zipfile")
	standIn := func(target, dir string) error {
		return os.WriteFile(filepath.Join(dir, "npusim"), []byte(target), 0o600)
	}
	out, again := t.TempDir(), t.TempDir()
	for _, dir := range []string{out, again} {
		if err := release(dir, targets, standIn); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(read(t, out, "SHA256SUMS"), read(t, again, "SHA256SUMS")) {
		t.Error("the same files gave different archives")
	}
	if report := run(t, out, "sha256sum", "-c", "SHA256SUMS"); strings.Count(report, ": OK") != 6 {
		t.Errorf("want six archives:\n%s", report)
	}
	for _, target := range targets {
		folder := "npulab-" + strings.ReplaceAll(target, "/", "-")
		if strings.HasPrefix(target, "windows") {
			run(t, out, python, "-m", "zipfile", "-e", folder+".zip", ".")
		} else {
			run(t, out, "tar", "-xzf", folder+".tar.gz")
			run(t, out, "test", "-x", folder+"/npusim", "-a", "!", "-x", folder+"/LICENSE")
		}
		if got := read(t, out, folder, "npusim"); string(got) != target {
			t.Errorf("%s has the program of %s", folder, got)
		}
		for _, name := range []string{"README.md", "docs/cells.md", "examples/kws.yaml", tour} {
			if !bytes.Equal(read(t, out, folder, name), read(t, name)) {
				t.Errorf("%s has another %s", folder, name)
			}
		}
	}
}

func TestAnUnknownTargetIsRefused(t *testing.T) {
	if err := release(t.TempDir(), []string{"linux/amd46"}, nil); err == nil || !strings.Contains(err.Error(), `"linux/amd64"`) {
		t.Errorf("got %v", err)
	}
}
