package models_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func smallClassifier() *npu.Graph {
	g := npu.NewGraph("classifier")
	x := npu.Conv(g.Input("x", npu.F32, 2, 24, 6, 6), g.Const("w1", ref.Randn(1, 8, 24, 3, 3)), g.Const("b1", ref.Randn(2, 8)), npu.Window{Pads: []int{1, 0, 1, 2}})
	g.Output("y", npu.MatMul(npu.Reshape(npu.ReLU(x), 2, -1), g.Const("w2", ref.Randn(3, 288, 10))))
	return g
}

// weightTypes lists what g's products multiply by.
func weightTypes(g *npu.Graph) (types []npu.DType) {
	for _, v := range must(g.Primitives()).Nodes() {
		if v.Op().Kind == npu.KindDot {
			types = append(types, v.Inputs()[1].DType())
		}
	}
	return types
}

func TestQuantizedGraphsGoToONNXAndBack(t *testing.T) {
	t.Parallel()
	dir, g, feed := t.TempDir(), smallClassifier(), npu.Feed{"x": ref.Randn(4, 2, 24, 6, 6)}
	graphs := map[string]*npu.Graph{
		"float": g, "w8a8": must(quant.Quantize(g, quant.W8A8)), "w4a8": must(quant.Quantize(g, quant.W4A8)),
		"calibrated": must(quant.Quantize(g, quant.W4A8, quant.Calibrate(feed))),
	}
	agree := func(name string, got npu.Feed) {
		if c := ref.Compare(got["y"], must(ref.Run(graphs[name], feed))["y"]); !(c.SQNR > 100) {
			t.Errorf("%s:\n%v", name, c)
		}
	}
	for name, g := range graphs {
		path := filepath.Join(dir, name+".onnx")
		if err := models.Save(path, g); err != nil {
			t.Fatal(err)
		}
		back := must(models.Load(path))
		agree(name, must(ref.Run(back, feed)))
		if got, want := weightTypes(back), weightTypes(g); !slices.Equal(got, want) {
			t.Errorf("%s comes back with weights of %v, want %v", name, got, want)
		}
		if err := models.WriteArrays(filepath.Join(dir, name+".in.npz"), feed); err != nil {
			t.Fatal(err)
		}
	}
	python(t, "testdata/run_exports.py", dir, "optimized")
	for name := range graphs {
		agree(name, must(models.ReadArrays(filepath.Join(dir, name+".out.npz"))))
	}
}

func TestSaveKeepsTheNamesOfInputsAndOutputs(t *testing.T) {
	g := npu.NewGraph("")
	w := g.Const("x", ref.Randn(1, 3))
	x := g.Input("x", npu.F32, 3)
	sum := g.ApplyNamed("y", "Add", nil, x, w)
	g.Output("x", x)
	g.Output("y", npu.Mul(sum, g.ShapeOnly("untrained", npu.F32, 3)))
	g.Output("constant", sum)
	g.Output("again", sum)
	path := filepath.Join(t.TempDir(), "Names.ONNX")
	if err := models.Save(path, g); err != nil {
		t.Fatal(err)
	}
	tensor := func(values ...float32) *npu.Tensor { return must(npu.FromFloat32s(values, 3)) }
	got := must(ref.Run(must(models.Load(path)), npu.Feed{"x": tensor(0, 0, 0), "untrained": tensor(1, 1, 1)}))
	for name, want := range (npu.Feed{"x": tensor(0, 0, 0), "y": w.Data(), "constant": w.Data(), "again": w.Data()}) {
		if c := ref.Compare(got[name], want); !c.Identical {
			t.Errorf("the output %q:\n%v", name, c)
		}
	}
}

func TestSaveRefuses(t *testing.T) {
	dir := t.TempDir()
	negation := func(output string) *npu.Graph {
		g := npu.NewGraph("")
		g.Output(output, npu.Neg(g.Input("x", npu.F32)))
		return g
	}
	for _, c := range []struct {
		file string
		g    *npu.Graph
		want string
	}{
		{"a.onnx", nil, "the graph is nil"}, {"a.onnx", npu.NewGraph(""), "has no output"},
		{"a.onnx", negation("x"), `both named "x"`}, {"a.onnx", negation(""), "has no name"},
		{"a.gguf", negation("y"), "end the name in .onnx"}, {"absent/a.onnx", negation("y"), "does not exist"},
	} {
		path := filepath.Join(dir, c.file)
		if err := models.Save(path, c.g); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("error = %v, want %s and the path", err, c.want)
		}
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("these were left behind: %v", left)
	}
}
