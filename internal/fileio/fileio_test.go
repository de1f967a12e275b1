package fileio

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func refused(t *testing.T, path string, format Format) {
	t.Helper()
	before, _ := os.ReadFile(path)
	err := WriteBytes(path, format, []byte("a result"))
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || string(after) != string(before) {
		t.Errorf("%s: got %v, and the content %q", path, err, after)
	}
}

func TestAnInputIsKeptUnderEveryName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	succeed(t, os.WriteFile("in", []byte("data"), 0o666), os.Mkdir("sub", 0o777), Note("in"))
	succeed(t, os.Symlink("in", "soft"), os.Link("in", "hard"), os.Symlink(dir, "sub/up"))
	for _, path := range []string{"in", "./sub/../in", filepath.Join(dir, "in"), "soft", "hard", "sub/up/in"} {
		refused(t, path, "arrays")
	}
	if _, err := os.Stat("IN"); err == nil {
		refused(t, "IN", "arrays")
	} else {
		succeed(t, WriteBytes("IN", "arrays", nil))
	}
	succeed(t, os.Rename("in", "moved"))
	refused(t, "moved", "arrays")
	succeed(t, os.WriteFile("in", []byte("a new export"), 0o666))
	t.Chdir("sub")
	refused(t, "../in", "arrays")
	succeed(t, os.Remove("../in"), WriteBytes("../in", "arrays", nil))
}

func TestOwnFilesAreRewrittenInTheirOwnFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	succeed(t, os.WriteFile("x", []byte("from an earlier session"), 0o666))
	for range 3 {
		succeed(t, WriteBytes("x", "arrays", []byte("data")), Note("x"))
	}
	refused(t, "x", "artifact")
	succeed(t, os.WriteFile("x", []byte("changed, and never read"), 0o666))
	refused(t, "x", "artifact")
	succeed(t, WriteBytes("x", "arrays", []byte("data")))
	succeed(t, os.WriteFile("x", []byte("another program's"), 0o666), Note("x"))
	refused(t, "x", "arrays")
}

func TestAnInputMayBeGivenTheBytesThatItHas(t *testing.T) {
	t.Chdir(t.TempDir())
	text := strings.Repeat("0123456789", 1000)
	succeed(t, os.WriteFile("x", []byte(text), 0o666), Note("x"), WriteBytes("x", "arrays", []byte(text)))
	for _, other := range []string{"", text[:9999], text + "0", text[:9999] + "x"} {
		if WriteBytes("x", "arrays", []byte(other)) == nil {
			t.Errorf("%d other bytes were taken", len(other))
		}
	}
	refused(t, "x", "arrays")
}

func TestAnEarlyResultReplacesOnlyItsLike(t *testing.T) {
	t.Chdir(t.TempDir())
	succeed(t, os.WriteFile("data.csv", []byte("1,2"), 0o666), os.Symlink("data.csv", "link.html"))
	succeed(t, os.WriteFile("page", []byte("<html>"), 0o666), os.WriteFile("cut.HTML", []byte("<"), 0o666))
	for path, allowed := range map[string]bool{"data.csv": false, "link.html": false, "page": true, "cut.HTML": true, "new": true} {
		if err := CheckEarlier(path, ".html", "<html"); (err == nil) != allowed {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAClaimedFileCannotBeOpened(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Cleanup(Reset)
	succeed(t, os.WriteFile("x", nil, 0o666), os.Symlink("x", "link"), Claim("x", "--out x"), Claim("new", "--plot new"))
	if _, err := Open("link"); err == nil || !strings.Contains(err.Error(), "--out x") {
		t.Errorf("got %v", err)
	}
}
