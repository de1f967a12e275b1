package onnx_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models/onnx"
	"npulab/npu/ref"
	"npulab/test/onnxtest"
)

// quantizedModel adds random weights to a model.
type quantizedModel struct {
	model
	*rand.Rand
}

func (m *quantizedModel) weight(dtype npu.DType, shape ...int) string {
	values := make([]float64, npu.Shape(shape).Len())
	for i := range values {
		if values[i] = float64(m.IntN(256)); dtype.IsFloat() {
			values[i] = 0.5 + m.Float64()
		}
	}
	t, _ := npu.FromValues(dtype, values, shape...)
	m.Weights = append(m.Weights, onnxtest.Weight{Name: fmt.Sprint("w", len(m.Weights)), Tensor: t})
	return m.Weights[len(m.Weights)-1].Name
}

func (m *quantizedModel) byteType() npu.DType { return []npu.DType{npu.I8, npu.U8}[m.IntN(2)] }

// dequantize has one scale, one for each place on some axis, or one for each block of it.
func (m *quantizedModel) dequantize(name string, shape ...int) {
	axis, dtype := m.IntN(len(shape)), m.byteType()
	a, sizes := attrs{"axis": axis}, []int{}
	switch m.IntN(4) {
	case 0:
		sizes = shape[axis : axis+1]
	case 1:
		a["block_size"], sizes = 2, slices.Clone(shape)
		sizes[axis] = (shape[axis] + 1) / 2
	}
	in := []string{m.weight(dtype, shape...), m.weight(npu.F32, sizes...), m.weight(dtype, sizes...)}
	m.Nodes = append(m.Nodes, onnxtest.Node{Op: "DequantizeLinear", In: in[:2+m.IntN(2)], Out: []string{name}, Attrs: a})
}

func TestIntegerProductsEqualFloatOnes(t *testing.T) {
	r, integer := rand.New(rand.NewPCG(5, 6)), map[string]int{}
	for range 1000 {
		m := &quantizedModel{model{Opset: 21, Outputs: []onnxtest.Value{{Name: "y"}, {Name: "want"}}}, r}
		op, a := []string{"MatMul", "Gemm", "Conv"}[r.IntN(3)], attrs{}
		switch op {
		case "MatMul":
			m.dequantize("a", []int{2, 1, 3, 5}[r.IntN(4):]...)
			m.dequantize("b", [][]int{{5}, {5, 4}, {5, 4}, {3, 5, 4}}[r.IntN(4)]...)
		case "Gemm":
			a = attrs{"transA": 1, "transB": 1}
			m.dequantize("a", 5, 3)
			m.dequantize("b", 4, 5)
		default:
			a = attrs{"group": 2, "pads": []int{r.IntN(2), r.IntN(3)}}
			m.dequantize("a", 2, 4, 7)
			m.dequantize("b", 6, 2, 3)
		}
		// The negations hide where the operands come from.
		m.Nodes = append(m.Nodes, line("y = "+op+" a b", a), line("c = Neg a", nil), line("d = Neg b", nil), line("want = "+op+" c d", a))
		g := decode(t, m.model, nil)
		out, err := ref.Run(g, nil)
		check(t, err)
		if c := ref.Compare(out["y"], out["want"]); !(c.SQNR > 70) {
			t.Fatalf("%v\n%v", c, g)
		}
		g, err = g.Primitives()
		check(t, err)
		if slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Kind == npu.KindDot && v.Inputs()[0].DType() == npu.I8 }) {
			integer[op]++
		}
	}
	if min(integer["MatMul"], integer["Gemm"], integer["Conv"]) < 80 {
		t.Errorf("too few products stay in integers: %v", integer)
	}
}

// quantizedOperands has a letter for each input: quantized values, a scale, a
// zero point, floats, an integer bias, a condition, or packed weights.
var quantizedOperands = map[string]string{
	"QuantizeLinear": "fsz", "DequantizeLinear": "qsz", "DynamicQuantizeLinear": "f", "MatMulInteger": "qqzz", "ConvInteger": "qqzz",
	"QLinearMatMul": "qszqszsz", "QLinearConv": "qszqszszb",
	"DynamicQuantizeMatMul": "fqszs", "MatMulIntegerToFloat": "qqsszzs", "MatMulNBits": "fpsz", "QGemm": "qszqszbsz",
	"QLinearAdd": "qszqszsz", "QLinearAveragePool": "qszsz", "QLinearConcat": "szqszqsz", "QLinearGlobalAveragePool": "qszsz",
	"QLinearLeakyRelu": "qszsz", "QLinearSigmoid": "qszsz", "QLinearSoftmax": "qszsz", "QLinearWhere": "cqszqszsz",
}

// nearlyValid returns a model of one quantized operator, in which a few things are wrong.
func nearlyValid(r *rand.Rand, op string) model {
	m := &quantizedModel{model{Opset: 21, Outputs: []onnxtest.Value{{Name: "y"}}}, r}
	n := onnxtest.Node{Op: op, Out: []string{"y"}, Attrs: attrs{}}
	if !slices.Contains(onnx.Operators(), op) {
		n.Domain = "com.microsoft"
	}
	operand := slices.Repeat([]int{2}, r.IntN(5))
	for _, role := range quantizedOperands[op] {
		dtype := map[rune]npu.DType{'q': m.byteType(), 'z': m.byteType(), 's': npu.F32, 'f': npu.F32, 'b': npu.I32, 'c': npu.Bool, 'p': npu.U8}[role]
		shape := map[rune][]int{'q': operand, 'f': operand, 'b': {2}, 'p': {1, 1, 8}}[role]
		switch r.IntN(16) {
		case 0:
			dtype = []npu.DType{npu.F32, npu.F16, npu.I32, npu.I64, npu.Bool, npu.U8}[r.IntN(6)]
		case 1:
			shape = slices.Repeat([]int{r.IntN(4)}, r.IntN(5))
		case 2:
			shape = operand
		case 3:
			n.In = append(n.In, "")
			continue
		}
		n.In = append(n.In, m.weight(dtype, shape...))
	}
	maps.Copy(n.Attrs, map[string]attrs{"MatMulNBits": {"K": 2, "N": 1, "block_size": 16, "accuracy_level": 4 * r.IntN(2)}, "QLinearAveragePool": {"kernel_shape": []int{1}}}[op])
	for r.IntN(3) == 0 {
		name := []string{"axis", "block_size", "output_dtype", "precision", "group", "transB", "K", "N", "bits", "opset"}[r.IntN(10)]
		n.Attrs[name] = []int{0, 1, 2, 3, 9, -1, 1 << 29, 1 << 62}[r.IntN(8)]
	}
	m.Nodes = []onnxtest.Node{n}
	return m.model
}

func TestFaultyQuantizedNodesNeverPanic(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for _, op := range slices.Sorted(maps.Keys(quantizedOperands)) {
		loaded := 0
		for range 300 {
			if checkDecode(t, nearlyValid(r, op).Bytes()) {
				loaded++
			}
		}
		if loaded < 5 {
			t.Errorf("%s loaded only %d times, so its importer is hardly reached", op, loaded)
		}
	}
}
