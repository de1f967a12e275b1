package models_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/custom"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

// built returns the graph of a function of x, which draws its weights from w.
func built(shape []int, build func(x *npu.Value, w func(shape ...int) *npu.Value) *npu.Value) *npu.Graph {
	g := npu.NewGraph(`a <"net"> & more`)
	w := func(shape ...int) *npu.Value { return g.Const("", ref.Randn(len(g.Nodes()), shape...)) }
	g.Output("y", build(g.Input("x", npu.F32, shape...), w))
	return g
}

func exportedGraphs() map[string]*npu.Graph {
	type weights = func(...int) *npu.Value
	graphs := map[string]*npu.Graph{
		"mlp": built([]int{5, 256}, func(x *npu.Value, w weights) *npu.Value {
			return npu.Softmax(npu.MatMul(npu.Tanh(npu.GELU(npu.Add(npu.MatMul(x, w(256, 32)), w(32)))), w(32, 10)), -1)
		}),
		"cnn": built([]int{2, 3, 17, 19}, func(x *npu.Value, w weights) *npu.Value {
			x = npu.ReLU(npu.Conv(x, w(8, 3, 3, 3), w(8), npu.Window{Pads: []int{1, 0, 2, 1}, Strides: []int{1, 2}}))
			x = npu.MaxPool(x, []int{3, 2}, npu.Window{Strides: []int{2, 1}, Pads: []int{1, 1, 0, 0}})
			x = npu.Conv(x, w(12, 2, 2, 3), nil, npu.Window{Groups: 4, Dilations: []int{2, 1}})
			x = npu.AveragePool(x, []int{2, 2}, npu.Window{Pads: []int{1, 0, 0, 1}})
			x = npu.MaxPool(x, []int{2, 2}, npu.Window{Dilations: []int{2, 2}, Pads: []int{1, 0, 0, 1}})
			return npu.MatMul(npu.Reshape(npu.ReduceMean(x, 2, 3), 2, 12), w(12, 4))
		}),
		"attention": built([]int{2, 7, 16}, func(x *npu.Value, w weights) *npu.Value {
			h := npu.LayerNorm(x, w(16), w(16), 1e-5)
			heads := func(perm ...int) *npu.Value {
				return npu.Transpose(npu.Reshape(npu.MatMul(h, w(16, 16)), 2, 7, 4, 4), perm...)
			}
			scores := npu.Mul(npu.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1)), x.Graph().Scalar(npu.F32, 0.05))
			mixed := npu.MatMul(npu.Softmax(npu.Add(scores, w(7, 7)), -1), heads(0, 2, 1, 3))
			return npu.RMSNorm(npu.Add(x, npu.MatMul(npu.Reshape(npu.Transpose(mixed, 0, 2, 1, 3), 2, 7, 16), w(16, 16))), w(16), 1e-6)
		}),
		"views": built([]int{4, 9}, func(x *npu.Value, w weights) *npu.Value {
			g := x.Graph()
			g.Output("again, by another name", x)
			g.Output("where", g.Apply("Where", nil, g.Apply("Less", nil, x, w(9)), x, w(4, 1)))
			g.Output("sums", g.Apply("CumSum", npu.Attrs{"axis": 1}, x))
			joined := g.Apply("Concat", npu.Attrs{"axis": 1}, npu.Slice(x, 1, 1, 3, 2), npu.Slice(x, 1, 8, 4, -2))
			return npu.Broadcast(npu.Pad(joined, 2, 1, 0, 0, 3), 2, 5, 10)
		}),
		"operators": built([]int{3, 11}, func(x *npu.Value, w weights) *npu.Value {
			g, unit := x.Graph(), npu.Sigmoid(x)
			for _, op := range npu.Ops() {
				switch {
				case slices.Contains([]string{"Cast", "FloorPow2", "Mod", "FMod", "Log1p", "Expm1", "Exp2", "Log2", "FMax", "FMin", "ReduceFMax", "ReduceFMin", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}, op.Name):
				case op.Name == "Saturate":
					g.Output(op.Name, g.Apply(op.Name, npu.Attrs{"to": npu.F16}, npu.Mul(x.Graph().Apply("Sign", nil, x), g.Scalar(npu.F32, 1e5))))
				case op.Kind == npu.KindReduce:
					g.Output(op.Name, g.Apply(op.Name, npu.Attrs{"axes": []int{0}}, x))
				case op.Name == "Acosh" || op.Name == "Floor" || op.Name == "Round":
					g.Output(op.Name, g.Apply(op.Name, nil, npu.Reciprocal(unit)))
				case op.Unary != nil:
					g.Output(op.Name, g.Apply(op.Name, nil, unit))
				case op.Binary != nil:
					g.Output(op.Name, g.Apply(op.Name, nil, unit, w(11)))
				}
			}
			return unit
		}),
	}
	graphs["w8a8"] = must(quant.Quantize(smallClassifier(), quant.W8A8))
	graphs["w4a8"] = must(quant.Quantize(graphs["mlp"], quant.W4A8))
	graphs["uneven-groups"] = must(quant.Quantize(smallClassifier(), quant.W4A8))
	return graphs
}

// carriedGraph has a kernel for each carrier, and its twin has what the carriers compute.
func carriedGraph(twin bool) *npu.Graph {
	kernel := func(signature string, fn any, in ...*npu.Value) *npu.Value {
		return must(custom.Register("carried", fn, custom.Signature(signature))).Apply(in...)
	}
	return built([]int{2, 8}, func(x *npu.Value, w func(...int) *npu.Value) *npu.Value {
		other, twice := npu.Cast(w(2, 8), npu.F16), func(x float32) float32 { return 2 * x }
		second := func(carrier func(x, y *npu.Value) *npu.Value, name string, x, y *npu.Value) {
			if !twin {
				carrier = func(x, y *npu.Value) *npu.Value {
					return kernel("float, float -> float", func(a, b float32) float32 { return a * b }, x, y)
				}
			}
			x.Graph().Output(name, npu.Cast(carrier(x, y), npu.F32))
		}
		second(npu.Max, "row16", other, npu.Cast(w(1, 8), npu.F16))
		second(npu.Max, "scalar16", other, npu.Cast(w(1, 1), npu.F16))
		second(npu.Sub, "whole", x, w(2, 8))
		second(npu.Sub, "row", x, w(8))
		second(npu.Max, "scalar", x, w(1))
		if twin {
			return npu.Cast(npu.Max(npu.Cast(npu.Abs(x), npu.F16), other), npu.F32)
		}
		h := kernel("f16 -> f16", twice, kernel("f32 -> f16", twice, kernel("f32 -> f32", twice, x)))
		x.Graph().Output("five", kernel("f16, f16, f16, f16, f16 -> f16", func(a, b, c, d, e float32) float32 { return a + b + c + d + e }, h, other, h, other, h))
		return kernel("f16 -> f32", twice, kernel("f16, f16 -> f16", func(a, b float32) float32 { return a - b }, h, other))
	})
}

func TestOpenVINOGivesOurValues(t *testing.T) {
	t.Parallel()
	dir, graphs, want := t.TempDir(), exportedGraphs(), map[string]npu.Feed{}
	graphs["carried"] = carriedGraph(false)
	for name, g := range graphs {
		feed := npu.Feed{"x": ref.Randn(1, g.Inputs()[0].Shape()...)}
		for _, err := range []error{models.Save(filepath.Join(dir, name+".xml"), g), models.WriteArrays(filepath.Join(dir, name+".in.npz"), feed)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if name == "carried" {
			g = carriedGraph(true)
		}
		want[name] = must(ref.Run(g, feed))
	}
	if marks := strings.Count(string(must(os.ReadFile(filepath.Join(dir, "carried.xml")))), "DisablePrecisionConversion"); marks != 4 {
		t.Errorf("%d layers keep their precision, want the four in FP32", marks)
	}
	if out, err := exec.Command(testenv.Python(t, "numpy", "openvino"), "testdata/run_openvino.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name := range graphs {
		if text, err := os.ReadFile(filepath.Join(dir, name+".error")); err == nil {
			t.Fatalf("%s: %s", name, text)
		}
		got, least := must(models.ReadArrays(filepath.Join(dir, name+".out.npz"))), 100.0
		if name == "carried" {
			least = 60 // told to compute in f32, OpenVINO skips roundings to f16
		}
		for output, y := range want[name] {
			if got[output] == nil {
				t.Errorf("%s has no output %q", name, output)
			} else if c := ref.Compare(got[output], y); !c.Identical && !(c.SQNR > least) {
				t.Errorf("%s, %s:\n%v", name, output, c)
			} else if output == "y" {
				t.Logf("%s: %.0f dB", name, c.SQNR)
			}
		}
	}
}

func TestOpenVINOExportRefusesByName(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "net.XML")
	add := must(custom.Register("plus", func(x, y float32) float32 { return x + y }))
	for want, build := range map[string]func(x *npu.Value) *npu.Value{
		`node "rest" (Mod): the operator Mod`:                   func(x *npu.Value) *npu.Value { return x.Graph().ApplyNamed("rest", "Mod", nil, x, x) },
		"the operator Cast on f32":                              func(x *npu.Value) *npu.Value { return npu.Cast(x, npu.I8) },
		"Maximum(f32, f32 scalar -> f32): input 1 is broadcast": func(x *npu.Value) *npu.Value { return add.Apply(x, npu.Reshape(x, -1, 1)) },
		`both named "x"`:                                        func(x *npu.Value) *npu.Value { x.Graph().Output("x", npu.Neg(x)); return x },
	} {
		g := built([]int{4}, func(x *npu.Value, _ func(...int) *npu.Value) *npu.Value { return build(x) })
		if err := models.Save(path, g); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("error = %v, want %s and the path", err, want)
		}
	}
	if err := os.Mkdir(filepath.Join(dir, "net.bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := models.Save(path, smallClassifier()); err == nil || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("with no place for the weights: error = %v, and the folder has %v", err, must(os.ReadDir(dir)))
	}
}
