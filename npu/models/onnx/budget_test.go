package onnx_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models/onnx"
	"npulab/npu/ref"
	"npulab/test/onnxtest"
)

// repeated is a model of count copies of a node, the first of which gives its output.
func repeated(count int, op string, a attrs, in ...string) model {
	integers := func(name string, values any) onnxtest.Weight {
		return onnxtest.Weight{Name: name, Tensor: ref.Array(values)}
	}
	m := model{
		Inputs:  []onnxtest.Value{{Name: "steps", Dims: []any{4096, 1, 1}}, {Name: "one", Dims: []any{1}}},
		Outputs: []onnxtest.Value{{Name: "y0"}},
		Weights: []onnxtest.Weight{
			integers("0", 0), integers("1", 1), integers("4M", 4_000_000),
			integers("[4096]", []int{4096}), integers("[4M]", []int{4_000_000}), integers("[0 4M]", []int{0, 4_000_000}),
			{Name: "gates", Tensor: ref.Ones(1, 4, 1)}, {Name: "pixel", Tensor: ref.Ones(1, 1, 1, 1)},
		},
	}
	for i := range count {
		m.Nodes = append(m.Nodes, onnxtest.Node{Op: op, In: in, Out: []string{fmt.Sprint("y", i)}, Attrs: a})
	}
	return m
}

func TestLoadingHasOneBudget(t *testing.T) {
	for _, c := range []struct {
		count int
		op    string
		attrs attrs
		in    []string
	}{
		{1000, "Range", nil, []string{"0", "4M", "1"}},
		{20_000, "ConstantOfShape", attrs{"value": ref.Array([]int{7})}, []string{"[4096]"}},
		{1000, "LSTM", attrs{"hidden_size": 1}, []string{"steps", "gates", "gates"}},
		{1000, "Pad", attrs{"mode": "edge"}, []string{"one", "[0 4M]"}},
		{1000, "Resize", nil, []string{"one", "", "", "[4M]"}},
	} {
		t.Run(c.op, func(t *testing.T) {
			decode(t, repeated(1, c.op, c.attrs, c.in...), nil)
			_, err := onnx.Decode(repeated(c.count, c.op, c.attrs, c.in...).Bytes(), onnx.Options{})
			if err == nil || !strings.Contains(err.Error(), "over the loading budget") || !strings.Contains(err.Error(), c.op) {
				t.Errorf("error = %v", err)
			}
		})
	}
	_, err := onnx.Decode(repeated(1, "Sum", nil, slices.Repeat([]string{"one"}, 500_000)...).Bytes(), onnx.Options{})
	if err == nil || !strings.Contains(err.Error(), "loading budget") {
		t.Errorf("a sum of many operands: error = %v", err)
	}
}

func TestAConstantThatIsLargeInsideIsNotFolded(t *testing.T) {
	const far = 8000
	m := repeated(1, "MaxPool", attrs{"kernel_shape": []int{far + 1, far + 1}, "pads": []int{far, far, 0, 0}}, "pixel")
	m.Nodes = append(m.Nodes, onnxtest.Node{Op: "Cast", In: []string{"y0"}, Out: []string{"y"}, Attrs: attrs{"to": 7}})
	m.Outputs[0].Name = "y"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	y := decode(t, m, nil).Outputs()[0].Value
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 8<<20 || y.DType() != npu.I64 {
		t.Errorf("%d bytes were allocated for %v", bytes, y)
	}
}

func TestWeightsAreNotCopied(t *testing.T) {
	m := repeated(1, "Add", nil, "one", "large")
	m.Weights = append(m.Weights, onnxtest.Weight{Name: "large", Tensor: ref.Ones(8 << 20)})
	data := m.Bytes()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := onnx.Decode(data, onnx.Options{})
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; err != nil || bytes > 4<<20 {
		t.Errorf("%d bytes were allocated for a file of %d: %v", bytes, len(data), err)
	}
}
