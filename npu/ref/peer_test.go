package ref_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

// cases makes random operands of awkward shapes, as constants of one graph.
type cases struct {
	*rand.Rand
	t *testing.T
	g *npu.Graph
}

func oneOf[T any](c cases, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c cases) size() int { return oneOf(c, 1, 2, 3, 5, 8, 19) }

func (c cases) ints(n, least, most int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = least + c.IntN(most-least+1)
	}
	return values
}

func (c cases) shape(rank int) []int {
	shape := make([]int, rank)
	for a := range shape {
		shape[a] = c.size()
	}
	return shape
}

// collapsed returns a shape that broadcasts to the given one.
func (c cases) collapsed(shape []int) []int {
	shape = slices.Clone(shape)
	for a := range shape {
		shape[a] = oneOf(c, 1, shape[a], shape[a])
	}
	return shape
}

func (c cases) uniform(dtype npu.DType, low, high float64, shape ...int) *npu.Value {
	values := make([]float64, npu.Shape(shape).Len())
	for i := range values {
		values[i] = low + (high-low)*c.Float64()
	}
	return c.g.Const("", tensor(c.t, dtype, values, shape...))
}

func (c cases) any(dtype npu.DType, shape ...int) *npu.Value {
	if dtype.IsFloat() {
		return c.uniform(dtype, -3, 3, shape...)
	}
	return c.uniform(dtype, -129, 128, shape...)
}

func (c cases) scales(shape ...int) *npu.Value { return c.uniform(npu.F32, 0.01, 2, shape...) }

func (c cases) float() npu.DType { return oneOf(c, npu.F32, npu.F32, npu.F16, npu.BF16) }

func (c cases) elementwise(op *npu.Op) *npu.Value {
	dtype, shape := c.float(), c.shape(c.IntN(4))
	operand := func(shape []int) *npu.Value {
		if slices.Contains([]string{"Div", "Pow", "Reciprocal", "Sqrt", "Log", "Quantize"}, op.Name) {
			return c.uniform(dtype, 0.01, 2, shape...)
		}
		return c.any(dtype, shape...)
	}
	switch {
	case op.Name == "Cast":
		return npu.Cast(c.any(npu.F32, shape...), oneOf(c, npu.F16, npu.I32, npu.Bool))
	case op.Name == "Saturate":
		return c.g.Apply(op.Name, npu.Attrs{"to": npu.F16}, c.uniform(npu.F32, -1e5, 1e5, shape...))
	case op.Name == "QuantizeLinear":
		zero := npu.Cast(c.uniform(npu.I8, 0, 100, c.collapsed(shape)...), npu.F32)
		return npu.QuantizeLinear(c.any(npu.F32, shape...), c.uniform(npu.F32, 0.01, 0.1, c.collapsed(shape)...), zero, oneOf(c, npu.I8, npu.U8, npu.I16))
	case op.Name == "Lookup":
		from := oneOf(c, npu.I8, npu.U8, npu.I16)
		if dtype = oneOf(c, dtype, npu.I8, npu.I32); from == npu.I16 {
			dtype = npu.I16
		}
		least, largest := from.Range()
		return npu.Lookup(c.uniform(from, least, largest, shape...), c.uniform(dtype, -3e4, 3e4, len(npu.TablePoints(from))).Data())
	case op.IntegerTernary != nil:
		x := c.uniform(npu.I32, -1<<31, 1<<31, shape...)
		if op == npu.ShortRounding.Op() {
			x = oneOf(c, x, c.uniform(npu.I64, -1<<40, 1<<40, shape...))
		}
		x = oneOf(c, x, c.any(npu.I32, shape...))
		multiplier := oneOf(c, c.uniform(npu.I32, -1<<31, 1<<31, c.collapsed(shape)...), c.g.Scalar(npu.I32, 1<<30)) // the second gives ties
		return c.g.Apply(op.Name, nil, x, multiplier, c.uniform(npu.I32, oneOf(c, -3.0, -40), 4, c.collapsed(shape)...))
	case op.Name == "Where":
		return npu.Where(npu.Cast(c.uniform(npu.I8, 0, 2, c.collapsed(shape)...), npu.Bool), operand(shape), operand(c.collapsed(shape)))
	case op.Unary != nil:
		return c.g.Apply(op.Name, nil, operand(shape))
	}
	return c.g.Apply(op.Name, nil, operand(c.collapsed(shape)), operand(c.collapsed(shape)[c.IntN(len(shape)+1):]))
}

func (c cases) product(op string) *npu.Value {
	batch, m, k, n := c.ints(c.IntN(3), 1, 3), c.size(), c.size(), c.size()
	left, right := append(c.collapsed(batch), m, k), append(c.collapsed(batch), k, n)
	if op == "MatMul" {
		dtype := c.float()
		return npu.MatMul(c.any(dtype, oneOf(c, left, left, left[len(batch)+1:])...), c.any(dtype, oneOf(c, right, right[len(batch):], []int{k})...))
	}
	group := oneOf(c, 0, 3, 8)
	x, w := c.any(oneOf(c, npu.I8, npu.I8, npu.F16), left...), c.any(oneOf(c, npu.I4, npu.I8), right...)
	scales := c.scales(slices.Concat(right[:len(batch)], []int{runs(k, group), n})...)
	if group > 0 {
		scales = npu.Cast(scales, c.float())
	}
	switch {
	case op == "QMatMul":
		return npu.QMatMul(x, c.scales(m, 1), w, scales, group)
	case group > 0:
		return npu.Dot(x, w, scales, group)
	}
	return oneOf(c, npu.Dot(x, w, nil, 0), npu.Dot(c.any(npu.F16, left...), c.any(npu.F16, right...), nil, 0))
}

func runs(k, group int) int {
	if group == 0 {
		return 1
	}
	return (k + group - 1) / group
}

func (c cases) window(op string) *npu.Value {
	rank, batch, groups, channels := 1+c.IntN(3), 1+c.IntN(2), 1+c.IntN(3), 1+c.IntN(3)
	kernel, outputs := c.ints(rank, 2, 3), groups*(1+c.IntN(3))
	window := npu.Window{Strides: c.ints(rank, 1, 2), Dilations: c.ints(rank, 1, 2), Pads: c.ints(2*rank, 0, 1)}
	shape := append([]int{batch, groups * channels}, c.ints(rank, 5, 8)...)
	switch op {
	case "MaxPool":
		return npu.MaxPool(c.any(npu.F32, shape...), kernel, window)
	case "AveragePool":
		window.CountPads = c.IntN(2) == 0
		return npu.AveragePool(c.any(npu.F32, shape...), kernel, window)
	}
	window.Groups = groups
	bias := oneOf(c, nil, c.any(npu.F32, outputs))
	if op == "Conv" {
		return npu.Conv(c.any(npu.F32, shape...), c.any(npu.F32, append([]int{outputs, channels}, kernel...)...), bias, window)
	}
	w, group := c.any(oneOf(c, npu.I4, npu.I8), slices.Concat([]int{outputs}, kernel, []int{channels})...), oneOf(c, 0, 5)
	wScale := c.scales(outputs, runs(w.Shape()[1:].Len(), group))
	return npu.QConv(c.any(npu.I8, shape...), c.scales(oneOf(c, 1, batch)), w, wScale, bias, window, group)
}

func (c cases) make(op *npu.Op) *npu.Value {
	rank := 1 + c.IntN(4)
	shape, axis := c.shape(rank), c.IntN(rank)
	anyType := oneOf(c, npu.F32, npu.F16, npu.I4, npu.I8, npu.I64)
	if v := c.special(op.Name, shape, axis, anyType); v != nil {
		return v
	}
	switch {
	case op.Kind == npu.KindElementwise:
		return c.elementwise(op)
	case op.Kind == npu.KindReduce || op.Name == "ReduceMean":
		return c.g.Apply(op.Name, npu.Attrs{"axes": c.Perm(rank)[axis:]}, c.any(c.float(), shape...))
	}
	switch op.Name {
	case "Reshape":
		return npu.Reshape(c.any(anyType, shape...), 1, 1, 1, shape[axis], -1)
	case "Transpose":
		return npu.Transpose(c.any(anyType, shape...), c.Perm(rank)...)
	case "Pad":
		return npu.Pad(c.any(anyType, shape...), -2, c.ints(2*rank, 0, 2)...)
	case "Unfold":
		shape[axis] += 4
		return npu.Unfold(c.any(anyType, shape...), axis, 1+c.IntN(3), 1+c.IntN(3), 1+c.IntN(2))
	case "Slice":
		shape[axis] += 6
		return npu.Slice(c.any(anyType, shape...), axis, c.IntN(3), 1+c.IntN(3), 1+c.IntN(2))
	case "Broadcast":
		return c.g.Apply(op.Name, npu.Attrs{"shape": shape}, c.any(anyType, c.collapsed(shape)[axis:]...))
	case "Concat":
		first := c.any(anyType, shape...)
		shape[axis] = c.size()
		return npu.Concat(axis, first, c.any(anyType, shape...), first)
	case "Prune":
		return npu.Prune(c.any(anyType, shape...), must(npu.NewSparsity(1+c.IntN(3), 3+c.IntN(3))), axis)
	case "DecodeBlocks": // Q8_0, with finite scales; package gguf checks every format
		return c.g.Apply(op.Name, npu.Attrs{"format": 8}, c.uniform(npu.U8, 0, 100, c.size(), 34*c.size()))
	case "DequantizeGroups":
		k, n := 3+c.size(), c.size()
		group := 2 + c.IntN(k-1)
		in := []*npu.Value{c.any(oneOf(c, npu.I4, npu.I8), k, n), c.scales(runs(k, group), n)}
		if c.IntN(2) == 0 {
			in = append(in, c.scales(runs(k, group), n))
		}
		if c.IntN(2) == 0 {
			in = append(in, c.g.Const("", must(npu.FromValues(npu.I32, lists.Map(c.Perm(k), func(i int) float64 { return float64(i) }), k, 1))))
		}
		return c.g.Apply(op.Name, npu.Attrs{"group": group}, in...)
	case "Gather":
		indices := c.uniform(npu.I64, float64(-shape[axis]), float64(shape[axis]), c.shape(c.IntN(3))...)
		return npu.Gather(c.any(anyType, shape...), indices, axis)
	case "Dot", "MatMul", "QMatMul":
		return c.product(op.Name)
	case "Conv", "QConv", "MaxPool", "AveragePool":
		return c.window(op.Name)
	case "DequantizeLinear":
		return npu.DequantizeLinear(c.any(npu.I8, shape...), c.scales(c.collapsed(shape)...), c.g.Scalar(npu.F32, float64(c.IntN(3))))
	case "Softmax":
		return npu.Softmax(c.any(npu.F32, shape...), oneOf(c, axis, -1))
	case "OnlineAttention":
		keys := c.size()
		return c.g.Apply(op.Name, npu.Attrs{"block": 1 + c.IntN(8)}, c.any(npu.F32, 2, c.size(), keys), c.any(npu.F32, 2, keys, c.size()))
	case "LayerNorm":
		gain := c.any(npu.F32, shape[rank-1])
		return npu.LayerNorm(c.any(npu.F32, shape...), gain, oneOf(c, nil, npu.Neg(gain)), 0.1)
	}
	c.t.Fatalf("the operator %s has no test case; add one here and in testdata/oracle.py", op.Name)
	return nil
}

func TestEveryOperatorAgreesWithNumPy(t *testing.T) {
	type array struct {
		Shape  []int
		Values []float64
	}
	type question struct {
		Op     string
		Attrs  npu.Attrs
		Inputs []array
	}
	eval := func(v *npu.Value) *npu.Tensor {
		result, err := ref.Eval(v)
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	c := cases{rand.New(rand.NewPCG(1, 2)), t, npu.NewGraph("cases")}
	var values []*npu.Value
	var questions []question
	for _, op := range oneChipOps() {
		for range 20 {
			v := c.make(op)
			q := question{Op: op.Name, Attrs: v.Attrs()}
			if op.Kind == npu.KindDot {
				q.Attrs = npu.Attrs{"group": v.Product().Group}
			}
			if op.Name == "Lookup" {
				q.Attrs["points"] = npu.TablePoints(v.Inputs()[0].DType())
			}
			for _, in := range v.Inputs() {
				q.Inputs = append(q.Inputs, array{in.Shape(), eval(in).Float64s()})
			}
			values, questions = append(values, v), append(questions, q)
		}
	}

	request, err := json.Marshal(questions)
	if err != nil {
		t.Fatal(err)
	}
	oracle := exec.Command(testenv.Python(t, "numpy", "onnx", "onnxruntime"), "testdata/oracle.py")
	oracle.Stdin, oracle.Stderr = bytes.NewReader(request), t.Output()
	reply, err := oracle.Output()
	if err != nil {
		t.Fatal(err)
	}
	var answers []array
	if err := json.Unmarshal(reply, &answers); err != nil {
		t.Fatal(err)
	}

	for i, v := range values {
		// Views and integers are exact. A float may be off by a rounding, and a sum by many in float32.
		tolerance := 0.0
		if v.Op().Kind != npu.KindView && v.Op().Name != "Cast" {
			tolerance = map[npu.DType]float64{npu.F32: 1e-5, npu.F16: 0x1p-10, npu.BF16: 0x1p-7}[v.DType()]
		}
		scale := max(1, math.Abs(slices.Min(answers[i].Values)), slices.Max(answers[i].Values))
		want := tensor(t, npu.F64, answers[i].Values, answers[i].Shape...)
		if diff := ref.Compare(eval(v), want); diff.MaxAbs > tolerance*scale {
			t.Errorf("%v on %v:\n%v", v, v.Inputs(), diff)
		}
	}
}

// oneChipOps leaves out the collectives, which package fabric tests.
func oneChipOps() []*npu.Op {
	return slices.DeleteFunc(npu.Ops(), func(op *npu.Op) bool { return op.Collective })
}
