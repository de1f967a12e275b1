package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/onnxtest"
	"npulab/test/testenv"
)

func loneArray(t *testing.T, path string) *npu.Tensor {
	t.Helper()
	arrays := must(models.ReadArrays(path))
	for _, array := range arrays {
		if len(arrays) == 1 {
			return array
		}
	}
	t.Fatalf("%s holds %d arrays", path, len(arrays))
	return nil
}

func answer(scores *npu.Tensor) int {
	return slices.Index(scores.Float64s(), slices.Max(scores.Float64s()))
}

// expected.npz holds onnxruntime's outputs.
func TestTrainedModels(t *testing.T) {
	for _, name := range []string{"mnist", "kws-dscnn", "resnet8-cifar10"} {
		t.Run(name, func(t *testing.T) {
			files := os.DirFS(testenv.Data(t, "models", name))
			t.Chdir(t.TempDir())
			if err := os.CopyFS(".", files); err != nil {
				t.Fatal(err)
			}
			const run = "run --artifact a.npu --input input.npz "
			want := loneArray(t, "expected.npz")
			succeed(t, "compile --spec model.onnx --backend cpu_ref --out a.npu")
			succeed(t, run+"--out float.npz")
			relative := ref.Compare(loneArray(t, "float.npz"), want).MaxAbs / (slices.Max(want.Float64s()) - slices.Min(want.Float64s()))
			if t.Logf("cpu_ref: error %.1e of the range", relative); relative > 1e-4 {
				t.Error("the error is over 1e-4")
			}

			for _, target := range []string{"w8a8 --board xc7z020", "w4a8 --board pccx-v002"} {
				for _, calib := range []string{"", " --calib input.npz"} {
					succeed(t, "compile --spec model.onnx --out a.npu --quant "+target+calib)
					contains(t, succeed(t, run+"--out sim.npz --profile p.json"), "on npu_sim")
					contains(t, succeed(t, run+"--out ref.npz --backend cpu_ref"), "on cpu_ref")
					got := loneArray(t, "sim.npz")
					if c := ref.Compare(got, loneArray(t, "ref.npz")); !c.Identical {
						t.Errorf("%s%s: the back ends differ:\n%v", target, calib, c)
					}
					if strings.HasPrefix(target, "w8a8") && answer(got) != answer(want) {
						t.Errorf("%s%s: the answer is %d, not %d", target, calib, answer(got), answer(want))
					}
					if succeed(t, "profile p.json --json --quant "+target) != string(must(os.ReadFile("p.json"))) {
						t.Errorf("%s%s: the saved shapes give another profile", target, calib)
					}
					share := matrixShare(must(sim.LoadProfile("p.json")))
					if t.Logf("%s%s: %.1f%% of the MACs on matrix units", target, calib, 100*share); !(share >= 0.9) {
						t.Error("that is under 90%")
					}
				}
			}
		})
	}
}

func matrixShare(p *sim.Profile) (share float64) {
	for _, u := range p.Units {
		if u.Kind == "matrix" {
			share += float64(u.MACs) / float64(p.MACs)
		}
	}
	return share
}

func TestBadModelsAndBoards(t *testing.T) {
	workspace(t)
	whole, unknown, cyclic := onnxtest.MLP().Bytes(), onnxtest.MLP(), onnxtest.MLP()
	unknown.Nodes[1].Op = "Frobnicate"
	cyclic.Nodes[1].In = []string{"y"}
	write(t, "cut.onnx", whole[:len(whole)/2])
	write(t, "pointer.onnx", []byte(onnxtest.LFSPointer))
	write(t, "unknown.onnx", unknown.Bytes())
	write(t, "loop.onnx", cyclic.Bytes())
	for flags, words := range map[string][]string{
		"cut.onnx --board systolic":                               {"cut.onnx", "truncated"},
		"pointer.onnx --board systolic":                           {"pointer.onnx", "Git LFS pointer", "git lfs pull"},
		"unknown.onnx --board systolic":                           {"unknown.onnx", "Frobnicate", `"relu"`},
		"loop.onnx --board systolic":                              {"loop.onnx", "cycle", "fc2"},
		"nett.onnx --board systolic":                              {"no such file", `"net.onnx"`},
		"net.onnx --board systolic --shape x=1x15":                {`"x"`, "16", "1x15"},
		"net.onnx --board systolic --shape z=1x16":                {`"z"`, "no such input"},
		"net.onnx --board pcx-v002":                               {`unknown board "pcx-v002"`, `did you mean "pccx-v002"`},
		"net.onnx --board xc7z020":                                {"--quant w8a8"},
		"net.onnx --board pccx-v002":                              {"--quant w4a8"},
		"net.onnx --board xc7z020 --quant w8a8 --calib tiny.yaml": {"tiny.yaml", "not a .npy or .npz"},
	} {
		fail(t, statusFailed, "compile --out a.npu --spec "+flags, words...)
		fail(t, statusFailed, "profile --json --roofline --spec "+flags, words...)
	}
	write(t, "a.npu", []byte("an earlier artifact"))
	for _, out := range []string{"a.npu", "new.npu"} {
		fail(t, statusFailed, "compile --spec net.onnx --board tiny.yaml --out "+out, "does not fit", `"dram"`, "256 B")
	}
}

func TestBadRuns(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board systolic --out a.npu")
	succeed(t, "compile --spec net.onnx --backend cpu_ref --out ref.npu")
	write(t, "cut.npu", must(os.ReadFile("a.npu"))[:1000])
	writeArrays(t, "wide.npz", npu.Feed{"x": ref.Randn(1, 1, 17)})
	writeArrays(t, "others.npz", npu.Feed{"a": ref.Randn(1, 1, 16), "b": ref.Randn(1, 1, 16)})
	for flags, words := range map[string][]string{
		"a.npu --input wide.npz --profile p.json":  {"wide.npz", `"x"`, "[1x16]", "[1x17]"},
		"a.npu --input wide.npz --backend cpu_ref": {"wide.npz", "[1x16]", "[1x17]"},
		"a.npu --input others.npz":                 {"others.npz", `"x"`, "missing"},
		"cut.npu --input x.npz":                    {"cut.npu", "cut short"},
		"net.onnx --input x.npz":                   {"net.onnx", "npusim compile"},
		"absent.npu --input x.npz":                 {"absent.npu"},
		"ref.npu --input x.npz --backend npu_sim":  {"ref.npu", "--board"},
		"ref.npu --input x.npz --profile p.json":   {"ref.npu", "--board"},
	} {
		fail(t, statusFailed, "run --out y.npz --artifact "+flags, words...)
	}
}

func TestRunWritesBothFilesOrNeither(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board systolic --out a.npu")
	const run = "run --artifact a.npu --input x.npz "
	for range 2 { // with no earlier results, and then with some
		fail(t, statusFailed, run+"--out y.npz --profile absent/p.json", "absent", "does not exist")
		fail(t, statusFailed, run+"--out absent/y.npz --profile p.json", "absent", "does not exist")
		fail(t, statusFailed, run+"--out y.npz --profile .", "folder")
		fail(t, statusFailed, run+"--out y.txt --profile p.json", "y.txt", ".npz")
		write(t, "y.npz", []byte("earlier"))
		write(t, "p.json", []byte("earlier"))
	}
}

func TestOutputsNeverReplaceInputs(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board systolic --out a.npu")
	if err := os.Link("x.npz", "alias.npz"); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"compile --spec net.onnx --board systolic --out ./net.onnx",
		"compile --spec net.onnx --board tiny.yaml --out tiny.yaml",
		"compile --spec net.onnx --board systolic --quant w8a8 --calib x.npz --out x.npz",
		"run --artifact a.npu --input x.npz --out alias.npz",
		"run --artifact a.npu --input x.npz --out y.npz --profile a.npu",
		"run --artifact a.npu --input x.npz --out y.npz --profile ./y.npz",
		"profile --spec net.onnx --board systolic --roofline --out net.onnx",
	} {
		fail(t, statusFailed, line, "same file")
	}
}

func TestRunUsesTheBackendCompiledFor(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board PCCX-V002 --quant W4A8 --backend CPU_REF --out a.npu")
	succeed(t, "compile --spec net.onnx --quant w4a8 --backend cpu_ref --out boardless.npu")
	succeed(t, "compile --spec net.onnx --backend cpu_ref --out float.npu")
	contains(t, succeed(t, "run --artifact a.npu --input x.npz --out ref.npz --profile ref.json"), "on cpu_ref")
	contains(t, succeed(t, "run --artifact a.npu --input x.npz --out sim.npz --profile sim.json --backend npu_sim"), "on npu_sim")
	succeed(t, "run --artifact boardless.npu --input x.npz --out boardless.npz")
	succeed(t, "run --artifact float.npu --input x.npz --out float.npz")
	files := folder()
	if files["ref.npz"] != files["sim.npz"] || files["ref.json"] != files["sim.json"] {
		t.Error("the back ends' files differ")
	}
	if files["boardless.npz"] == files["float.npz"] {
		t.Error("with no board, --quant had no effect")
	}
}

func TestShapeSpellings(t *testing.T) {
	workspace(t)
	for _, shape := range []string{"3x16", "3X16", "3,16", "(3,16)", "[3,16]"} {
		contains(t, succeed(t, "compile --spec net.onnx --board systolic --out a.npu --shape x="+shape), "x: f32[3x16]", "y: f32[3x4]")
	}
}

func TestNumPyWritesInputsAndReadsOutputs(t *testing.T) {
	python := testenv.Python(t, "numpy")
	numpy := func(script string) {
		t.Helper()
		if out, err := exec.Command(python, "-c", "import json, numpy as np\n"+script).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	workspace(t)
	model, weights := onnxtest.MLP(), npu.Feed{}
	model.Nodes[2].Out, model.Outputs[0].Name = []string{"head/logits:0"}, "head/logits:0"
	model.Outputs = append(model.Outputs, onnxtest.Value{Name: "a", Dims: []any{"batch", 8}})
	for _, w := range model.Weights {
		weights[w.Name] = w.Tensor
	}
	write(t, "net.onnx", model.Bytes())
	writeArrays(t, "weights.npz", weights)
	numpy(`x = np.random.default_rng(1).normal(size=(16, 5)).T  # float64, in Fortran order
np.save("batch.npy", x)
np.savez_compressed("batch.npz", x)`)

	succeed(t, "compile --spec net.onnx --board systolic --shape x=5x16 --out a.npu")
	succeed(t, "run --artifact a.npu --input batch.npy --out sim.npz --profile p.json")
	succeed(t, "run --artifact a.npu --input batch.npz --out ref.npz --backend cpu_ref")
	numpy(`w = np.load("weights.npz")
a = np.maximum(np.load("batch.npy") @ w["w1"].T + w["b1"], 0)
for path in "sim.npz", "ref.npz":
    got = np.load(path)
    assert sorted(got) == ["a", "head/logits:0"], list(got)
    for name, want in ("a", a), ("head/logits:0", a @ w["w2"]):
        np.testing.assert_allclose(got[name], want.astype(np.float32), atol=1e-4, strict=True)
assert json.load(open("p.json"))["macs"] == 5 * (16 * 8 + 8 * 4)`)
}
