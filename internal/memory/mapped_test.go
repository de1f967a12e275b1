package memory

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestLargeFilesAreMappedOnceAndPrivately(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be removed")
	}
	path := filepath.Join(t.TempDir(), "weights")
	save := func(head string) []byte {
		_ = os.Remove(path) // it is absent at first
		if err := os.WriteFile(path, []byte(head), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Truncate(path, smallBytes+1); err != nil {
			t.Fatal(err)
		}
		data, err := MapFile(path)
		if err != nil || len(data) != smallBytes+1 {
			t.Fatal(len(data), err)
		}
		return data
	}
	first := save("a")
	if again, err := MapFile(path); err != nil || &again[0] != &first[0] {
		t.Errorf("the file was mapped twice: %v", err)
	}
	first[1] = 'x'
	if onDisk, err := os.ReadFile(path); err != nil || onDisk[1] != 0 {
		t.Errorf("a write reached the file: %v", err)
	}
	if second := save("b"); first[0] != 'a' || second[0] != 'b' {
		t.Errorf("after the file was replaced, the mappings start with %q and %q", first[0], second[0])
	}
}
