package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/internal/lmtest"
	"npulab/internal/onnxtest"
	"npulab/internal/testenv"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
)

const weightedSpec = "format_version: 1\nweights: w.npz\ninputs: {name: x, shape: [1, 4]}\nlayers: [{type: linear, name: fc, features: 2, bias: false}]\n"

func link(t *testing.T, target, name string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(must(filepath.Abs(target)), name); err != nil {
		t.Fatal(err)
	}
}

func TestNoCommandReplacesAnIndirectInput(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "w.yaml", []byte(weightedSpec))
	writeArrays(t, "w.npz", npu.Feed{"fc.weight": ref.Randn(1, 2, 4)})
	write(t, "times.csv", []byte("model,us\nw.yaml,500\n"))
	write(t, "s.cfg", []byte("[general]\nrun_name = r\n[architecture_presets]\nArrayHeight: 4\nArrayWidth: 4\nIfmapSramSzkB: 8\nFilterSramSzkB: 8\nOfmapSramSzkB: 8\nDataflow: ws\n[run_presets]\nInterfaceBandwidth: CALC\n"))
	write(t, "t.csv", []byte("Layer, M, N, K,\nl, 4, 4, 4,\n"))
	succeed(t, "compile --spec w.yaml --emit graph --out g.ir")
	succeed(t, "compile --spec w.yaml --board systolic --emit program --out p.ir")
	for _, name := range []string{"side.bin", "text.npz", "roofline-systolic.png", "table/results.csv", "plot/pareto.png", "manifest/sweep.json"} {
		link(t, "w.npz", name)
	}
	link(t, "t.csv", "reports/r/DETAILED_ACCESS_REPORT.csv")
	if err := os.CopyFS(".", os.DirFS(lmtest.Llama(t))); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"compile --spec w.yaml --board systolic --out w.npz",
		"compile --spec w.yaml --emit graph --out text",
		"compile --spec g.ir --board systolic --out g.ir.npz",
		"compile --spec p.ir --board systolic --out p.ir.npz",
		"export --spec w.yaml --out side.xml",
		"profile --spec w.yaml --all-boards --roofline",
		"sweep --spec w.yaml --boards systolic --out table",
		"sweep --spec w.yaml --boards systolic --out plot",
		"sweep --spec w.yaml --boards systolic --out manifest",
		"calibrate --board systolic --measured times.csv --fit launch_cycles --out w.npz",
		"scalesim -c s.cfg -t t.csv -p reports",
		"compile --spec . --board systolic --out model.safetensors",
		"compile --spec . --board systolic --out config.json",
		"compile --spec . --board systolic --out tokenizer.json",
		"compile --spec config.json --board systolic --out model.safetensors",
	} {
		fail(t, statusFailed, line, "same file")
	}
}

func TestNoCommandReplacesAKernelsIncludes(t *testing.T) {
	t.Chdir(t.TempDir())
	const header = "a b#$.h"
	write(t, "k.c", []byte("#include \"outer.h\"\nfloat k(float x) { return SLOPE * x; }\n"))
	write(t, "outer.h", []byte("#include <"+header+">\n"))
	write(t, header, []byte("#define SLOPE 2\n"))
	link(t, header, "inner")
	write(t, "net.yaml", []byte("format_version: 1\ninputs: {name: x, shape: [1, 2]}\nlayers: [{type: custom, op: k}]"))
	const compile = "compile --spec net.yaml --board systolic --kernel k=k.c --out "
	if _, stderr, _ := npusim(t, compile+"net.npu"); strings.Contains(stderr, "building C needs clang") {
		testenv.Missing(t, "%s", stderr)
	}
	for _, out := range []string{"k.c", "outer.h", "inner"} {
		fail(t, statusFailed, compile+out, "same file")
	}
}

func TestCalibrateUpdatesTheBoardsOwnFile(t *testing.T) {
	workspace(t)
	write(t, "board.yaml", []byte(succeed(t, "devices systolic")))
	write(t, "times.csv", []byte("model,us\nnet.onnx,500\n"))
	succeed(t, "calibrate --board board.yaml --measured times.csv --fit launch_cycles --out board.yaml")
	succeed(t, "lock --board board.yaml --measured times.csv")
}

func TestCallsKeepInputsAndCanBeRunAgain(t *testing.T) {
	workspace(t)
	g := must(models.Load("net.onnx"))
	if err := models.Save("net.onnx", g); err == nil {
		t.Error("a model replaced the file that it came from")
	}
	for range 2 {
		writeArrays(t, "w.npz", npu.Feed{"fc.weight": ref.Randn(1, 2, 4)})
		write(t, "w.yaml", []byte(weightedSpec))
		if err := models.Save("copy.onnx", must(models.Load("w.yaml"))); err != nil {
			t.Fatal(err)
		}
		g = must(models.Load("copy.onnx"))
	}
	link(t, "w.npz", "side.bin")
	if err := models.Save("side.xml", g); err == nil || folder()["side.xml"] != "" {
		t.Errorf("got %v", err)
	}
}

func TestExportKeepsExternalData(t *testing.T) {
	t.Chdir(t.TempDir())
	m := onnxtest.MLP()
	m.Weights[0].External = map[string]string{"location": "net.bin"}
	m.Weights = append(m.Weights, onnxtest.Weight{Name: "unused", Tensor: ref.Randn(1, 4), External: map[string]string{"location": "unused.bin"}})
	write(t, "net.onnx", m.Bytes())
	write(t, "net.bin", m.Weights[0].Tensor.Bytes())
	write(t, "unused.bin", make([]byte, 16))
	fail(t, statusFailed, "export --spec net.onnx --out net.xml", "net.bin", "same file")
	fail(t, statusFailed, "export --spec net.onnx --out unused.xml", "unused.bin", "same file")
	succeed(t, "export --spec net.onnx --out other.xml")
}
