// Package onnxtest writes small ONNX files, good and bad, for tests that run
// without Python. It shares no code with the reader.
package onnxtest

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"npulab/npu"
	"npulab/npu/ref"
)

// What failed downloads leave in a model's place.
const (
	LFSPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0000000000000000000000000000000000000000000000000000000000000000\nsize 26454\n"
	HTMLPage   = "\n<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head></html>\n"
)

// Model is an ONNX model. Nothing in it is checked.
type Model struct {
	Opset     int // 18 if zero
	Inputs    []Value
	Outputs   []Value
	Weights   []Weight
	Nodes     []Node
	Functions []Function
}

// Function is a model-local function of the domain "local".
type Function struct {
	Name     string
	In, Out  []string
	Defaults map[string]any
	Nodes    []Node
}

// Reference is an attribute that stands for the named one of a function's call.
type Reference string

// Value is an F32 input or output. Each of its Dims is an int, or a string for a symbolic size.
type Value struct {
	Name string
	Dims []any
}

// Weight is an initializer. Dims, if set, is written in place of the tensor's shape.
type Weight struct {
	Name     string
	Tensor   *npu.Tensor
	Dims     []int
	External map[string]string // if set, written in place of the tensor's data
}

// Node is an operator. An attribute is an int, a []int, a float64, a string,
// a *npu.Tensor, a Reference, or a Model for a subgraph.
type Node struct {
	Op, Name, Domain string
	In, Out          []string
	Attrs            map[string]any
}

// MLP returns a valid model from "x", [batch x 16], to "y", [batch x 4].
func MLP() Model {
	return Model{
		Inputs:  []Value{{"x", []any{"batch", 16}}},
		Outputs: []Value{{"y", []any{"batch", 4}}},
		Weights: []Weight{
			{Name: "w1", Tensor: ref.Randn(1, 8, 16)}, {Name: "b1", Tensor: ref.Randn(2, 8)}, {Name: "w2", Tensor: ref.Randn(3, 8, 4)},
		},
		Nodes: []Node{
			{Op: "Gemm", Name: "fc1", In: []string{"x", "w1", "b1"}, Out: []string{"h"}, Attrs: map[string]any{"transB": 1}},
			{Op: "Relu", Name: "relu", In: []string{"h"}, Out: []string{"a"}},
			{Op: "MatMul", Name: "fc2", In: []string{"a", "w2"}, Out: []string{"y"}},
		},
	}
}

// Write saves the model as net.onnx in a new temporary folder, and returns its path.
func (m Model) Write(t testing.TB) string { return WriteFile(t, "net.onnx", m.Bytes()) }

// WriteFile saves data in a new temporary folder, and returns its path.
func WriteFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// Bytes serializes the model.
func (m Model) Bytes() []byte {
	if m.Opset == 0 {
		m.Opset = 18
	}
	const irVersion = 8
	opset := message{}.ints(2, m.Opset)
	model := message{}.ints(1, irVersion).bytes(7, m.graph()).bytes(8, opset)
	for _, f := range m.Functions {
		function := withAttributes(message{}.text(1, f.Name).text(4, f.In...).text(5, f.Out...).bytes(9, opset).text(10, "local"), 11, f.Defaults)
		for _, n := range f.Nodes {
			function = function.bytes(7, n.encode())
		}
		model = model.bytes(25, function)
	}
	return model
}

func (m Model) graph() message {
	var graph message
	for _, n := range m.Nodes {
		graph = graph.bytes(1, n.encode())
	}
	graph = graph.text(2, "test")
	for _, w := range m.Weights {
		graph = graph.bytes(5, w.encode())
	}
	for _, v := range m.Inputs {
		graph = graph.bytes(11, v.encode())
	}
	for _, v := range m.Outputs {
		graph = graph.bytes(12, v.encode())
	}
	return graph
}

func (n Node) encode() message {
	return withAttributes(message{}.text(1, n.In...).text(2, n.Out...).text(3, n.Name).text(4, n.Op).text(7, n.Domain), 5, n.Attrs)
}

func withAttributes(m message, field protowire.Number, attrs map[string]any) message {
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		a := message{}.text(1, name)
		switch v := attrs[name].(type) {
		case float64:
			a = protowire.AppendFixed32(protowire.AppendTag(a.ints(20, 1), 2, protowire.Fixed32Type), math.Float32bits(float32(v)))
		case int:
			a = a.ints(20, 2).ints(3, v)
		case string:
			a = a.ints(20, 3).text(4, v)
		case *npu.Tensor:
			a = a.ints(20, 4).bytes(5, Weight{Tensor: v}.encode())
		case []int:
			a = a.ints(20, 7).ints(8, v...)
		case Model:
			a = a.ints(20, 5).bytes(6, v.graph())
		case Reference:
			a = a.text(21, string(v))
		default:
			panic(fmt.Sprintf("onnxtest: attribute %s has type %T", name, v))
		}
		m = m.bytes(field, a)
	}
	return m
}

var dataTypes = map[npu.DType]int{npu.F32: 1, npu.U8: 2, npu.I8: 3, npu.I32: 6, npu.I64: 7, npu.Bool: 9, npu.F16: 10}

func (w Weight) encode() message {
	if w.Dims == nil {
		w.Dims = w.Tensor.Shape()
	}
	m := message{}.ints(1, w.Dims...).ints(2, dataTypes[w.Tensor.DType()]).text(8, w.Name)
	if w.External == nil {
		return m.bytes(9, w.Tensor.Bytes())
	}
	for _, key := range slices.Sorted(maps.Keys(w.External)) {
		m = m.bytes(13, message{}.text(1, key).text(2, w.External[key]))
	}
	return m.ints(14, 1)
}

func (v Value) encode() message {
	var shape message
	for _, d := range v.Dims {
		if symbol, ok := d.(string); ok {
			shape = shape.bytes(1, message{}.text(2, symbol))
		} else {
			shape = shape.bytes(1, message{}.ints(1, d.(int)))
		}
	}
	tensorType := message{}.ints(1, dataTypes[npu.F32]).bytes(2, shape)
	return message{}.text(1, v.Name).bytes(2, message{}.bytes(1, tensorType))
}

// message is protobuf, whose fields go by their numbers in onnx.proto. Its methods append a field, once for each value.
type message []byte

func (m message) ints(field protowire.Number, values ...int) message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
	}
	return m
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, values ...string) message {
	for _, v := range values {
		m = m.bytes(field, []byte(v))
	}
	return m
}
