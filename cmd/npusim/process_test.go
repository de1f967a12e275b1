//go:build unix

package main

import (
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"npulab/npu"
	"npulab/npu/ref"
)

func process(t *testing.T, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), strings.Fields(line)...)
	cmd.Env = append(os.Environ(), "NPULAB_TEST_AS_NPUSIM=1")
	return cmd
}

// The outputs go to a pipe that is too small for them, which holds npusim in
// the middle of writing, with its profile in a temporary file.
func TestInterruptWhileWritingLeavesNoFile(t *testing.T) {
	workspace(t)
	writeArrays(t, "x.npz", npu.Feed{"x": ref.Randn(1, 1<<17, 16)})
	succeed(t, "compile --spec net.onnx --board systolic --shape x=131072x16 --backend cpu_ref --out a.npu")
	before := folder()
	if err := syscall.Mkfifo("y.npz", 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := process(t, "run --artifact a.npu --input x.npz --out y.npz --profile p.json")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pipe := must(os.Open("y.npz"))
	must(io.ReadFull(pipe, make([]byte, 100)))
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	time.Sleep(500 * time.Millisecond) // for the signal to arrive; Ctrl-C ends a pipe's reader too
	if err := errors.Join(pipe.Close(), os.Remove("y.npz")); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != statusInterrupted || !maps.Equal(folder(), before) {
		t.Errorf("it ended with %v, and left %v", err, must(os.ReadDir(".")))
	}
}

func TestArtifactThroughAPipe(t *testing.T) {
	workspace(t)
	artifact := must(process(t, "compile --spec net.onnx --board systolic --out /dev/stdout").Output())
	run := process(t, "run --artifact /dev/stdin --input x.npz --out y.npz --profile /dev/stdout")
	run.Stdin = strings.NewReader(string(artifact))
	checkKeys(t, decode[object](t, string(must(run.Output()))))
}

func TestProcessStatus(t *testing.T) {
	for line, want := range map[string]int{"--version": 0, "devices nonesuch": statusFailed, "nonesuch": statusUsage} {
		cmd := process(t, line)
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("npusim %s: %v, want status %d", line, err, want)
		}
	}
}
