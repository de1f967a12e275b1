package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/lmtest"
	"npulab/test/onnxtest"
	"npulab/test/testenv"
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
		"calibrate --board systolic --measured times.csv --fit launch_cycles --out w.npz",
		"scalesim -c s.cfg -t t.csv -p reports",
		"compile --spec . --board systolic --out model.safetensors",
		"compile --spec . --board systolic --out config.json",
		"compile --spec . --board systolic --out tokenizer.json",
		"compile --spec config.json --board systolic --out model.safetensors",
	} {
		fail(t, statusFailed, line, "same file")
	}
	fail(t, statusFailed, "sweep --spec w.yaml --boards systolic --out manifest", "is not a sweep's")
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

func product(seed int) *npu.Graph {
	g := npu.NewGraph("product")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 32), g.Const("w", ref.Randn(seed, 32, 8*seed))))
	return g
}

func TestASaveNeverChangesAFileThatWasLoaded(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Cleanup(fileio.Reset)
	compile := func(g *npu.Graph) *program.Program { return must(compiler.Compile(g, must(devices.Get("systolic")))) }
	derivations := map[string]func(*npu.Graph) *npu.Graph{
		"quantized": func(g *npu.Graph) *npu.Graph { return must(quant.Quantize(g, quant.W4A8)) },
		"expanded":  func(g *npu.Graph) *npu.Graph { return compile(must(quant.Quantize(g, quant.W8A8))).Graph },
		"pruned": func(g *npu.Graph) *npu.Graph {
			w := ref.Randn(2, 32, 8)
			if i := slices.IndexFunc(g.Nodes(), func(v *npu.Value) bool { return v.Data() != nil }); i >= 0 {
				w = ref.AsType(ref.Maximum(g.Nodes()[i].Data(), 0), npu.F32)
			}
			own := npu.NewGraph("pruned")
			own.Output("y", npu.Add(own.Input("x", npu.F32, w.Shape()...), own.Const("w", w)))
			return own
		},
		"borrowing": func(g *npu.Graph) *npu.Graph {
			i := slices.IndexFunc(g.Nodes(), func(v *npu.Value) bool { return v.Data() != nil })
			if i < 0 { // A profile has no weights.
				return must(quant.Quantize(g, quant.W8A8))
			}
			own, w := npu.NewGraph("own"), must(g.Nodes()[i].Data().Cast(npu.F16))
			own.Output("y", npu.Add(own.Input("x", npu.F16, w.Shape()...), own.Const("w", w)))
			return own
		},
	}
	for path, file := range map[string]struct {
		save func(g *npu.Graph, path string) error
		load func(path string) *npu.Graph
	}{
		"r.onnx": {
			func(g *npu.Graph, path string) error { return models.Save(path, g) },
			func(path string) *npu.Graph { return must(models.Load(path, models.DType(npu.F16))) },
		},
		"r.npu": {
			func(g *npu.Graph, path string) error {
				return (&program.Artifact{Backend: program.CPURef, Graph: g}).Save(t.Context(), path)
			},
			func(path string) *npu.Graph { return must(program.LoadArtifact(path)).Graph },
		},
		"compiled.npu": {
			func(g *npu.Graph, path string) error { return compile(g).Save(path) },
			func(path string) *npu.Graph { return must(program.Load(path)).Model },
		},
		"r.json": {
			func(g *npu.Graph, path string) error { return must(sim.Time(compile(g))).Save(path) },
			func(path string) *npu.Graph { return must(sim.LoadProfile(path)).Graph },
		},
	} {
		must(0, file.save(product(1), path))
		fileio.Reset() // The kernel restarts.
		before, loaded := must(os.ReadFile(path)), file.load(path)
		for _, modified := range []time.Time{{}, time.Unix(1e9, 0)} {
			must(0, os.Chtimes(path, modified, modified))
			for how, derive := range derivations {
				if err := file.save(derive(loaded), path); err == nil || !strings.Contains(err.Error(), "an input was read from") || !bytes.Equal(before, must(os.ReadFile(path))) {
					t.Errorf("%s, %s: got %v", path, how, err)
				}
			}
		}
		if err := file.save(product(1), path); err != nil {
			t.Errorf("%s, the same cell again: got %v", path, err)
		}
		must(0, os.Remove(path))
		if err := file.save(product(2), path); err != nil || bytes.Equal(before, must(os.ReadFile(path))) {
			t.Errorf("%s, once removed: got %v", path, err)
		}
		loaded = file.load(path)
		write(t, path, []byte("another program's"))
		if err := file.save(derivations["quantized"](loaded), path); err != nil {
			t.Errorf("%s, the session's own: got %v", path, err)
		}
	}
}

func TestArraysAreSavedAgainAfterARestart(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Cleanup(fileio.Reset)
	must(0, models.WriteArrays("x.npz", npu.Feed{"x": ref.Randn(1, 4, 32)}))
	fileio.Reset()
	outputs := must(ref.Run(product(1), must(models.ReadArrays("x.npz"))))
	if same, derived := models.WriteArrays("x.npz", npu.Feed{"x": ref.Randn(1, 4, 32)}), models.WriteArrays("x.npz", outputs); same != nil || derived == nil {
		t.Errorf("got %v for the same arrays, and %v for outputs", same, derived)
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
