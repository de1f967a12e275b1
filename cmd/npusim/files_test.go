package main

import (
	"errors"
	"os"
	"testing"
)

func TestWriteBothWhenTheLastStepFails(t *testing.T) {
	t.Chdir(t.TempDir())
	err := writeBoth("p.json", "profile", []byte("{}"), "y.npz", func() error {
		// A folder in its place makes the rename to p.json fail.
		return errors.Join(os.WriteFile("y.npz", nil, 0o666), os.Mkdir("p.json", 0o777))
	})
	if left, _ := os.ReadDir("."); err == nil || len(left) != 1 || !left[0].IsDir() {
		t.Errorf("got %v, and the files %v", err, left)
	}
}
