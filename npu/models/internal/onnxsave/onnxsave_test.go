package onnxsave

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models/onnx"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The values of each operator's export are checked in package ref, beside its other peers.
func TestEveryPrimitiveHasAnExport(t *testing.T) {
	for _, op := range npu.Ops() {
		if op.Kind != npu.KindComposite && !op.Collective && op.Name != unpackOp && op.Name != "Prune" && exporters[op.Name] == nil {
			t.Errorf("the operator %s has no export to ONNX; add a row to exporters", op.Name)
		}
	}
	for name := range exporters {
		if npu.LookupOp(name) == nil {
			t.Errorf("%s has an export, but is no operator", name)
		}
	}
}

func TestRowsOfAPackedTableAreLookedUp(t *testing.T) {
	const q8Format, blockBytes = 8, 34
	packed := make([]byte, 3*blockBytes)
	for i := range packed {
		packed[i] = byte(i)
	}
	g := npu.NewGraph("embedding")
	table := g.Const("table", must(npu.FromBytes(npu.U8, packed, 3, blockBytes)))
	g.Output("y", g.Apply(unpackOp, npu.Attrs{"format": q8Format}, npu.Gather(table, g.Input("ids", npu.I64, 2), 0)))
	file, _ := must(convert(g)).encode("")
	back, feed := must(onnx.Decode(slices.Concat(file...), onnx.Options{})), npu.Feed{"ids": must(npu.FromValues(npu.I64, []float64{2, 0}, 2))}
	if c := ref.Compare(must(ref.Run(back, feed))["y"], must(ref.Run(g, feed))["y"]); !c.Identical {
		t.Error(c)
	}
}

func TestWeightsOverTheLimitGoToASecondFile(t *testing.T) {
	g := npu.NewGraph("large")
	hidden := npu.MatMul(g.Input("x", npu.F32, 2, 50), g.Const("w1", ref.Randn(1, 50, 30)))
	g.Output("y", npu.Reshape(npu.MatMul(hidden, g.Const("w2", ref.Randn(2, 30, 20))), -1))
	const limit = 1000
	path := filepath.Join(t.TempDir(), "large.onnx")
	if err := must(convert(g)).save(path, limit); err != nil {
		t.Fatal(err)
	}
	data := must(os.ReadFile(path))
	back, feed := must(onnx.Decode(data, onnx.Options{Folder: filepath.Dir(path)})), npu.Feed{"x": ref.Randn(3, 2, 50)}
	if c := ref.Compare(must(ref.Run(back, feed))["y"], must(ref.Run(g, feed))["y"]); !c.Identical || len(data) > limit {
		t.Errorf("the model has %d bytes, and gives\n%v", len(data), c)
	}
	const script = "import onnx, onnxruntime, sys; onnx.checker.check_model(sys.argv[1], full_check=True); onnxruntime.InferenceSession(sys.argv[1])"
	if out, err := exec.Command(testenv.Python(t, "onnx", "onnxruntime"), "-c", script, path).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
