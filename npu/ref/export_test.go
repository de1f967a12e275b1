package ref_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

// otherTypes repeats an operator on the types for which runtimes have few kernels, as far as it takes them.
func (c cases) otherTypes(v *npu.Value) (values []*npu.Value) {
	overflows := slices.Contains([]string{"Pow", "ReduceProd", "CumProd"}, v.Op().Name)
	if kind := v.Op().Kind; kind == npu.KindComposite || kind == npu.KindDot || overflows {
		return nil
	}
	for _, dtype := range []npu.DType{npu.I4, npu.I8, npu.U8, npu.I16, npu.U16, npu.I32, npu.I64, npu.Bool} {
		if dtype == npu.I64 && strings.HasPrefix(v.Op().Name, "Bitwise") {
			continue // the reader refuses it
		}
		build := func(g *npu.Graph) *npu.Value {
			in := v.Inputs()
			for i, operand := range in {
				in[i] = g.Const("", operand.Data())
				if operand.DType().IsFloat() {
					in[i] = g.Const("", c.uniform(dtype, 1, 8, operand.Shape()...).Data())
				}
			}
			return g.Apply(v.Op().Name, v.Attrs(), in...)
		}
		if build(npu.NewGraph("trial")).DType() != 0 {
			values = append(values, build(c.g))
		}
	}
	return values
}

func TestEveryOperatorExportsToONNX(t *testing.T) {
	dir, r := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	want := map[string]npu.Feed{}
	compare := func(reader, op string, g *npu.Graph, got npu.Feed) {
		for _, out := range g.Outputs() {
			v := out.Value.Inputs()[0].Inputs()[0]
			tolerance := map[npu.DType]float64{npu.F32: 1e-5, npu.F16: 0x1p-9, npu.BF16: 0x1p-6}[v.DType()]
			peak := 1.0
			for _, x := range want[op][out.Name].Float64s() {
				if math.Abs(x) > peak && !math.IsInf(x, 0) {
					peak = math.Abs(x)
				}
			}
			if diff := ref.Compare(got[out.Name], want[op][out.Name]); !(diff.MaxAbs <= tolerance*peak) {
				t.Errorf("%s: %v on %v:\n%v", reader, v, v.Inputs(), diff)
			}
		}
	}
	graphs := map[string]*npu.Graph{}
	for _, op := range oneChipOps() {
		c := cases{r, t, npu.NewGraph(op.Name)}
		var values []*npu.Value
		for range 12 {
			values = append(values, c.make(op))
		}
		for i, v := range append(values, c.otherTypes(values[0])...) {
			// NumPy has no bf16 or i4.
			c.g.Output(fmt.Sprint("y", i), c.g.Apply("Cast", npu.Attrs{"to": npu.F64}, c.g.Apply("Reshape", npu.Attrs{"shape": []int(v.Shape())}, v)))
		}
		var err error
		if want[op.Name], err = ref.Run(c.g, nil); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, op.Name+".onnx")
		if err := models.Save(path, c.g); err != nil {
			t.Fatal(err)
		}
		graphs[op.Name] = c.g
		back, err := models.Load(path)
		if err != nil {
			t.Error(err)
			continue
		}
		got, err := ref.Run(back, nil)
		if err != nil {
			t.Fatal(err)
		}
		compare("loaded back", op.Name, c.g, got)
	}

	peer := exec.Command(testenv.Python(t, "numpy", "onnx", "onnxruntime"), filepath.Join("..", "models", "testdata", "run_exports.py"), dir)
	if out, err := peer.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for op, g := range graphs {
		got, err := models.ReadArrays(filepath.Join(dir, op+".out.npz"))
		if err != nil {
			t.Error(err)
			continue
		}
		compare("onnxruntime", op, g, got)
	}
}
