//go:build unix

package fileio_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"npulab/internal/fileio"
)

func TestAKilledProcessLeavesNothing(t *testing.T) {
	const variable = "NPULAB_TEST_FOLDER"
	if dir := os.Getenv(variable); dir != "" {
		build := filepath.Join(dir, `a "build"; $x`)
		defer fileio.RemoveOnExit(build)()
		if err := os.MkdirAll(filepath.Join(build, "include"), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Fatal(fileio.WriteAtomic(filepath.Join(dir, "out"), func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<20))
			_ = syscall.Kill(0, syscall.SIGKILL)
			select {}
		}))
	}
	dir := t.TempDir()
	child := exec.Command(os.Args[0], "-test.run", t.Name())
	child.Env, child.SysProcAttr = append(os.Environ(), variable+"="+dir), &syscall.SysProcAttr{Setpgid: true}
	if output, err := child.CombinedOutput(); child.ProcessState.Exited() {
		t.Fatalf("%v\n%s", err, output)
	}
	left, _ := os.ReadDir(dir)
	for deadline := time.Now().Add(time.Minute); len(left) > 0 && time.Now().Before(deadline); left, _ = os.ReadDir(dir) {
		time.Sleep(10 * time.Millisecond)
	}
	if len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
