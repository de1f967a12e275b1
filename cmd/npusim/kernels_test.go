package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/test/testenv"
)

func TestArtifactsCarryKernels(t *testing.T) {
	for file, source := range map[string]string{
		"Relu.c":  "\ufeff#include <math.h>\r\nfloat Relu(float x) { return fmaxf(x, 0.25f * x); }\r\n",
		"Relu.go": "package p\nfunc Relu(x float32) float32 { return max(x, x/4) }",
	} {
		t.Run(file, func(t *testing.T) {
			t.Chdir(t.TempDir())
			write(t, file, []byte(source))
			write(t, "net.yaml", []byte("format_version: 1\ninputs: {name: x, shape: [1, 2]}\nlayers: [{type: custom, op: Relu}]"))
			writeArrays(t, "x.npz", npu.Feed{"x": must(npu.FromFloat32s([]float32{-2, 3}, 1, 2))})
			const compile = "compile --spec net.yaml --board systolic --out net.npu --kernel Relu"
			if _, stderr, _ := npusim(t, compile+"="+file); strings.Contains(stderr, "building C needs clang") {
				testenv.Missing(t, "%s", stderr)
			}
			fail(t, statusUsage, compile, "--kernel gelu=gelu.c")
			fail(t, statusFailed, compile+"2="+file, "kernel Relu2")
			first := folder()["net.npu"]
			if succeed(t, compile+"="+file); folder()["net.npu"] != first {
				t.Error("the same source gave another artifact")
			}

			// A new process has no kernel, no source, and no compiler.
			_ = os.Remove(file)
			alone := func(line string) string {
				command := exec.Command(must(os.Executable()), strings.Fields(line)...)
				command.Env = append(os.Environ(), "NPULAB_TEST_AS_NPUSIM=1", "PATH=")
				out, err := command.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v\n%s", line, err, out)
				}
				return string(out)
			}
			for _, flags := range []string{"--profile p.json", "--backend cpu_ref"} {
				alone("run --artifact net.npu --input x.npz --out y.npz " + flags)
				if got := must(models.ReadArrays("y.npz"))["output"].Float32s(); !slices.Equal(got, []float32{-0.5, 3}) {
					t.Errorf("%s: got %v", flags, got)
				}
			}
			contains(t, alone("profile p.json --board xc7z020"), "counted: ", "lacks a programmable unit, for kernel Relu")
		})
	}
}
