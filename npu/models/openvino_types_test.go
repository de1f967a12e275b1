package models_test

import (
	"fmt"
	"math"
	"os"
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

var allTypes = []npu.DType{npu.F32, npu.F16, npu.BF16, npu.F64, npu.I4, npu.I8, npu.U8, npu.I16, npu.U16, npu.I32, npu.U32, npu.I64, npu.U64, npu.Bool}

// operands makes a graph's inputs, with small values, and for narrow integers the largest too.
type operands struct {
	*npu.Graph
	dtype npu.DType
	feed  npu.Feed
	small bool
}

func (o operands) of(dtype npu.DType, shape ...int) *npu.Value {
	choices := []float64{1, 2, 0, 1, 2}
	switch {
	case dtype.IsFloat():
		choices = []float64{0.25, -0.5, 1.5, 0, 2.5, -2.5, 0.75, 1, -1.25}
	case dtype == npu.Bool:
		choices = []float64{1, 0, 0, 1, 1}
	case dtype.Round(-1) < 0:
		choices = []float64{1, -2, 0, 2, -1}
	}
	if !dtype.IsFloat() && dtype != npu.Bool && dtype.Bits() < 32 && !o.small {
		choices[3] = dtype.Round(float64(int(1)<<(dtype.Bits()-1) - 1))
		choices[0] = dtype.Round(-choices[3] - 1)
	}
	values, name := make([]float64, npu.Shape(shape).Len()), fmt.Sprint("x", len(o.feed))
	for i := range values {
		values[i] = choices[(i+i/len(choices)*len(o.feed))%len(choices)]
	}
	o.feed[name] = must(npu.FromValues(dtype, values, shape...))
	return o.Input(name, dtype, shape...)
}

func (o operands) x(shape ...int) *npu.Value { return o.of(o.dtype, shape...) }

// apply uses an operator in one or more ways. It returns nil for one that it does not know.
func (o operands) apply(op *npu.Op) []*npu.Value {
	one := func(attrs npu.Attrs, in ...*npu.Value) []*npu.Value {
		return []*npu.Value{o.Apply(op.Name, attrs, in...)}
	}
	indices := func(shape ...int) *npu.Value {
		return o.Const("", must(npu.FromValues(npu.I64, []float64{2, 0, -1, 1}[:npu.Shape(shape).Len()], shape...)))
	}
	padded := npu.Window{Pads: []int{1, 0, 0, 1}}
	switch op.Name {
	case "Where":
		return one(nil, o.of(npu.Bool, 3, 15), o.x(3, 15), o.x(15))
	case "Div", "Pow": // Integers leave division by zero undefined.
		o.small = true
		right := o.Const("", must(npu.FromValues(o.dtype, []float64{1, 2, 3}, 3, 1)))
		return one(nil, o.x(3, 15), right)
	case "Saturate":
		return one(npu.Attrs{"to": npu.F16}, npu.Mul(o.x(3, 15), o.Scalar(o.dtype, min(4e4, o.dtype.Largest()/4))))
	case "Quantize":
		return one(nil, o.x(3, 15), o.Scalar(npu.F32, 0.015))
	case "QuantizeLinear":
		return one(npu.Attrs{"to": npu.I8}, o.x(3, 15), o.Scalar(npu.F32, 0.015), o.Scalar(npu.F32, -7))
	case "DequantizeLinear":
		return one(nil, o.x(3, 15), o.Scalar(npu.F32, 0.015), o.Scalar(npu.F32, -7))
	case "Dot", "MatMul":
		o.small = o.dtype.Bits() > 8 // OpenVINO's CPU device adds up products in float32.
		return one(nil, o.x(2, 3, 2), o.x(2, 2, 5))
	case "Conv":
		return []*npu.Value{npu.Conv(o.x(1, 1, 4, 5), o.x(3, 1, 1, 2), nil, padded)}
	case "MaxPool":
		return []*npu.Value{npu.MaxPool(o.x(1, 2, 4, 5), []int{2, 2}, padded)}
	case "AveragePool":
		return []*npu.Value{npu.AveragePool(o.x(1, 2, 4, 5), []int{2, 2}, padded)}
	case "LayerNorm":
		return []*npu.Value{npu.LayerNorm(o.x(3, 15), o.x(15), o.x(15), 1e-5)}
	case "RMSNorm":
		return []*npu.Value{npu.RMSNorm(o.x(3, 15), o.x(15), 1e-5)}
	case "Softmax", "CumSum", "CumProd":
		return one(npu.Attrs{"axis": 1}, o.x(15, 2))
	case "Concat":
		return one(npu.Attrs{"axis": 1}, o.x(3, 3), o.x(3, 5))
	case "Gather":
		return []*npu.Value{npu.Gather(o.x(5, 3), indices(2, 2), 1), npu.Gather(o.x(3, 5), indices(), 0)}
	case "Broadcast":
		return []*npu.Value{npu.Broadcast(o.x(3, 1), 2, 3, 5)}
	case "Reshape":
		return []*npu.Value{npu.Reshape(o.x(3, 5), 5, 3), npu.Reshape(o.x(1))}
	case "Transpose":
		return []*npu.Value{npu.Transpose(o.x(2, 3, 5), 2, 0, 1)}
	case "Slice":
		return []*npu.Value{npu.Slice(o.x(3, 9), 1, 1, 3, 2), npu.Slice(o.x(3, 9), 1, 8, 5, -2), npu.Slice(o.x(3, 9), 1, 7, 3, -1)}
	case "Pad":
		return []*npu.Value{npu.Pad(o.x(3, 5), 1, 1, 0, 0, 2)}
	case "Unfold":
		return one(npu.Attrs{"axis": 1, "size": 3, "stride": 2, "dilation": 2}, o.x(2, 11))
	}
	switch {
	case op.Kind == npu.KindReduce || op.Name == "ReduceMean":
		return one(npu.Attrs{"axes": []int{1}}, o.x(15, 2))
	case op.Kind == npu.KindElementwise && op.Arity() == 1:
		return one(nil, o.x(3, 15))
	case op.Kind == npu.KindElementwise:
		return one(nil, o.x(5, 15), o.x(5, 1))
	}
	return nil
}

// Other tests have the quantized operators. The rest of these are refused, or are only ever made by the compiler.
var untried = []string{
	"FloorPow2", "Prune",
	"QConv", "QMatMul", "OnlineAttention", "DecodeBlocks", "DequantizeGroups", "DFT", "Requantize", "RequantizeShort", "RequantizeSingle",
	"BitwiseAnd", "BitwiseOr", "BitwiseXor", "CumProd", "Expm1", "Log1p", "Mod", "FMod", "GatherND", "ScatterND", "TopK", "Lookup",
	"Exp2", "Log2", "FMax", "FMin", "ReduceFMax", "ReduceFMin", "If", "Experts", "SortChoices", "NonZero", "NonMaxSuppression", "RoiAlign",
}

func TestOpenVINOTakesEveryOperatorInEveryType(t *testing.T) {
	t.Parallel()
	python := testenv.Python(t, "numpy", "openvino")
	dir, want := t.TempDir(), map[string]npu.Feed{}
	add := func(name string, dtype npu.DType, build func(operands) []*npu.Value) {
		o := operands{npu.NewGraph(name), dtype, npu.Feed{}, false}
		for i, y := range build(o) {
			o.Output(fmt.Sprint("y", i), y)
		}
		if o.Err() != nil {
			return // The operator does not take this type.
		}
		if err := models.Save(filepath.Join(dir, name+".xml"), o.Graph); err != nil {
			op, _, _ := strings.Cut(name, "-")
			if !strings.Contains(err.Error(), "cannot be written as OpenVINO IR") || !slices.Contains(untried, op) && (op != "Cast" || !dtype.IsFloat()) {
				t.Error(err)
			}
			return
		}
		if err := models.WriteArrays(filepath.Join(dir, name+".in.npz"), o.feed); err != nil {
			t.Fatal(err)
		}
		want[name] = must(ref.Run(o.Graph, o.feed))
	}
	for _, op := range npu.Ops() {
		before := len(want)
		for _, dtype := range allTypes {
			name := fmt.Sprint(op.Name, "-", dtype)
			if op.Name != "Cast" {
				add(name, dtype, func(o operands) []*npu.Value { return o.apply(op) })
				continue
			}
			for _, to := range allTypes {
				add(fmt.Sprint(name, "-", to), dtype, func(o operands) []*npu.Value { return []*npu.Value{npu.Cast(o.x(3, 15), to)} })
			}
		}
		if len(want) == before && !op.Collective && !slices.Contains(untried, op.Name) {
			t.Errorf("%s was exported in no type", op.Name)
		}
	}
	if out, err := exec.Command(python, "testdata/run_openvino.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, outputs := range want {
		if text, err := os.ReadFile(filepath.Join(dir, name+".error")); err == nil {
			t.Errorf("%s: %s", name, strings.Join(strings.Fields(string(text)), " "))
			continue
		}
		got := must(models.ReadArrays(filepath.Join(dir, name+".out.npz")))
		for output, y := range outputs {
			if fault := differ(got[output], y); fault != "" {
				t.Errorf("%s, %s: %s", name, output, fault)
			}
		}
	}
	t.Log(len(want), "exports")
}

// differ allows floats the rounding of their type, and of the float32 that OpenVINO's CPU device computes in.
func differ(got, want *npu.Tensor) string {
	if got == nil || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Sprintf("got %v, want the shape %v", got, want.Shape())
	}
	tolerance := map[npu.DType]float64{npu.F64: 1e-5, npu.F32: 1e-5, npu.F16: 2e-3, npu.BF16: 2e-2}[want.DType()]
	gots := got.Float64s()
	for i, w := range want.Float64s() {
		if want.DType() == npu.F64 {
			w = max(-math.MaxFloat32, min(w, math.MaxFloat32))
		}
		if g := gots[i]; g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= tolerance*max(1, math.Abs(w)) && !math.IsInf(w, 0)) {
			return fmt.Sprintf("element %d is %v, want %v", i, g, w)
		}
	}
	return ""
}
