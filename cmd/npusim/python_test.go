//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/test/lmtest"
	"npulab/test/testenv"
)

// python runs the interpreter with package npulab, whose child is this binary.
func python(t testing.TB, modules string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Python(t, modules), args...)
	cmd.Env = append(os.Environ(), "NPULAB_TEST_AS_NPUSIM=1", "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH="+testenv.PythonPackage(t, must(os.Executable())))
	return cmd
}

func TestPython(t *testing.T) {
	cmd := python(t, "pytest, nbclient, ipykernel, onnxruntime, triton", "-m", "pytest", "-q", "-p", "no:cacheprovider", "testdata/test_python.py", "testdata/test_triton.py")
	cmd.Env = append(cmd.Env, "TUTORIALS="+filepath.Join(testenv.Root(t), "notebooks"), "LANGUAGE_MODEL="+lmtest.GPT2(t), fmt.Sprint("UPDATE=", *update))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// BenchmarkPython prints the cost of a call, and of 1,000 images, beside onnxruntime's.
func BenchmarkPython(b *testing.B) {
	show(b, python(b, "onnxruntime", "testdata/time_python.py", testenv.Data(b, "models", "resnet8-cifar10", "model.onnx"), testenv.Data(b, "cifar10")))
}

// BenchmarkTriton prints the time of whole launches, beside that of Triton's interpreter.
func BenchmarkTriton(b *testing.B) { show(b, python(b, "torch, triton", "testdata/time_triton.py")) }

func show(b *testing.B, cmd *exec.Cmd) {
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
}
