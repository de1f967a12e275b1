package models_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func products(g *npu.Graph) (all []npu.Product) {
	for _, v := range must(g.Primitives()).Nodes() {
		if v.Op().Kind == npu.KindDot {
			all = append(all, v.Product())
		}
	}
	return all
}

func TestMinifloatsGoToONNXAndBack(t *testing.T) {
	t.Parallel()
	dir, feed, graphs := t.TempDir(), npu.Feed{"x": ref.Mul(ref.Randn(1, 2, 5, 70), ref.Exp(ref.Mul(ref.Randn(2, 70), 2)))}, map[string]*npu.Graph{}
	for _, dtype := range []npu.DType{npu.E4M3, npu.E5M2, npu.E2M1} {
		g := npu.NewGraph("minifloats")
		x, w := g.Input("x", npu.F32, 2, 5, 70), g.Const("w", ref.AsType(ref.Randn(2, 70, 9), dtype))
		elements, scales := npu.Microscale(x, dtype, npu.MXBlock)
		narrow := npu.Saturate(x, dtype)
		g.Output("elements", elements)
		g.Output("scales", scales)
		g.Output("mx", npu.QMatMul(elements, scales, w, g.Const("ws", ref.AsType(ref.Exp(ref.Randn(3, 3, 9)), npu.E8M0)), npu.MXBlock))
		g.Output("channels", npu.QMatMul(narrow, g.Scalar(npu.F32, 0.3), w, g.Const("cs", ref.Randn(4, 1, 9)), 0))
		g.Output("groups", npu.QMatMul(narrow, nil, w, g.Const("gs", ref.Randn(5, 5, 9)), 16))
		graphs[fmt.Sprint(dtype)] = g
		must(0, models.Save(filepath.Join(dir, fmt.Sprint(dtype, ".onnx")), g))
	}
	must(0, models.WriteArrays(filepath.Join(dir, "in.npz"), feed))
	agree := func(name, by string, got npu.Feed) {
		for output, want := range must(ref.Run(graphs[name], feed)) {
			if c := ref.Compare(got[output], want); !(c.SQNR > 120) || want.DType().IsMinifloat() && c.MaxAbs != 0 {
				t.Errorf("%s of %s, by %s:\n%v", output, name, by, c)
			}
		}
	}
	for name, g := range graphs {
		back := must(models.Load(filepath.Join(dir, name+".onnx")))
		agree(name, "cpu_ref", must(ref.Run(back, feed)))
		if got, want := products(back), products(g); !slices.Equal(got, want) {
			t.Errorf("%s comes back with the products %v, want %v", name, got, want)
		}
	}
	python(t, "testdata/run_reference.py", dir)
	for name := range graphs {
		agree(name, "ONNX's reference", must(models.ReadArrays(filepath.Join(dir, name+".npz"))))
	}
}

func TestSparseWeightsAreSavedWithTheirZeros(t *testing.T) {
	g, feed := npu.NewGraph("sparse"), npu.Feed{"x": ref.Randn(1, 4, 64)}
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 64), g.Const("w", ref.Randn(2, 64, 32))))
	for _, scheme := range []quant.Scheme{quant.None, quant.W8A8} {
		q, path := must(quant.Quantize(g, scheme, quant.Sparse(2, 4))), filepath.Join(t.TempDir(), "sparse.onnx")
		must(0, models.Save(path, q))
		got := must(ref.Run(must(models.Load(path)), feed))["y"]
		if same, dense := ref.Compare(got, must(ref.Run(q, feed))["y"]), ref.Compare(got, must(ref.Run(g, feed))["y"]); !(same.SQNR > 100) || dense.SQNR > 15 {
			t.Errorf("%v: %.0f dB against the sparse graph, and %.0f against the dense one", scheme, same.SQNR, dense.SQNR)
		}
	}
}
