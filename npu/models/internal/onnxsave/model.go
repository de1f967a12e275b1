package onnxsave

import (
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/onnxpb"
)

const (
	// Opset 21 is the first with 4-bit integers and scales for blocks.
	opset     = 21
	irVersion = 10
	// A model with E2M1 or E8M0 needs these.
	mxOpset     = 24
	mxIRVersion = 12

	maxModelBytes = math.MaxInt32
	// Shapes and axes must stay in the model, where shape inference can read them.
	minExternalBytes = 1 << 10
)

type model struct {
	graph   *onnxpb.Graph // all but the weights
	weights []weight

	hasKernels, hasMXTypes bool
}

// typed notes a tensor's type, on which the file's versions depend.
func (m *model) typed(name string, dtype npu.DType) tensor {
	m.hasMXTypes = m.hasMXTypes || dtype == npu.E2M1 || dtype == npu.E8M0
	return tensor{name, dtype}
}

type weight struct {
	name string
	*npu.Tensor
}

// attrs are a node's attributes. Each is an int, a []int, a float64 or a string.
type attrs map[string]any

// node adds one that is named after its last result.
func (m *model) node(op string, a attrs, in []tensor, results ...string) *onnxpb.Node {
	n := &onnxpb.Node{Name: results[len(results)-1], OpType: op, Input: lists.Map(in, func(x tensor) string { return x.name }), Output: results}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		attribute := &onnxpb.Attribute{Name: name}
		switch v := a[name].(type) {
		case float64:
			attribute.Type, attribute.F = onnxpb.Attribute_FLOAT, new(float32(v))
		case int:
			attribute.Type, attribute.I = onnxpb.Attribute_INT, new(int64(v))
		case string:
			attribute.Type, attribute.S = onnxpb.Attribute_STRING, &v
		case []int:
			attribute.Type, attribute.Ints = onnxpb.Attribute_INTS, int64s(v)
		}
		n.Attribute = append(n.Attribute, attribute)
	}
	m.graph.Node = append(m.graph.Node, n)
	return n
}

func int64s(values []int) []int64 { return lists.Map(values, func(v int) int64 { return int64(v) }) }

func (m *model) input(name string, v *npu.Value) tensor {
	m.graph.Input = append(m.graph.Input, valueInfo(name, v))
	return m.typed(name, v.DType())
}

func (m *model) weight(name string, t *npu.Tensor) tensor {
	m.weights = append(m.weights, weight{name, t})
	return m.typed(name, t.DType())
}

func valueInfo(name string, v *npu.Value) *onnxpb.ValueInfo {
	t := &onnxpb.TensorType{ElemType: onnxpb.DataTypes[v.DType()], Shape: &onnxpb.TensorType_Shape{}}
	for _, size := range v.Shape() {
		t.Shape.Dim = append(t.Shape.Dim, &onnxpb.Dimension{DimValue: new(int64(size))})
	}
	return &onnxpb.ValueInfo{Name: name, Type: &onnxpb.ValueInfo_Type{TensorType: t}}
}

// save writes the weights' file while the model's is still a temporary one, so
// that a failure in either almost always leaves both as they were.
func (m *model) save(path string, limit int) error {
	whole, _ := m.encode("")
	if whole.size() <= limit {
		return fileio.Write(path, "ONNX", fileio.Bytes(whole...))
	}
	lean, data := m.encode(filepath.Base(path) + ".data")
	return fileio.Write(path, "ONNX", func(w io.Writer) error {
		if err := fileio.Bytes(lean...)(w); err != nil {
			return err
		}
		return fileio.Write(path+".data", "ONNX weights", fileio.Bytes(data...))
	})
}

// encode puts large weights in a data file, if it is given that file's name.
func (m *model) encode(location string) (file, data pieces) {
	graph, offset := marshal(m.graph), 0
	for _, w := range m.weights {
		t, content := &onnxpb.Tensor{Name: w.name, DataType: onnxpb.DataTypes[w.DType()], Dims: int64s(w.Shape())}, w.Bytes()
		if location == "" || len(content) < minExternalBytes {
			graph = append(graph, append(marshal(t), pieces{content}.asField(onnxpb.RawData)...).asField(onnxpb.GraphInitializer)...)
			continue
		}
		t.DataLocation = true
		t.ExternalData = []*onnxpb.Entry{{Key: "location", Value: location}, {Key: "offset", Value: strconv.Itoa(offset)}, {Key: "length", Value: strconv.Itoa(len(content))}}
		const page = 4096 // Runtimes map the file.
		padding := -len(content) & (page - 1)
		graph, data = append(graph, marshal(t).asField(onnxpb.GraphInitializer)...), append(data, content, make([]byte, padding))
		offset += len(content) + padding
	}
	// Fields go in the order of their numbers, as other writers have them.
	head, tail := &onnxpb.Model{IrVersion: irVersion, ProducerName: "npulab"}, &onnxpb.Model{OpsetImport: []*onnxpb.OperatorSet{{Domain: new(""), Version: opset}}}
	if m.hasMXTypes {
		head.IrVersion, tail.OpsetImport[0].Version = mxIRVersion, mxOpset
	}
	if m.hasKernels {
		tail.OpsetImport = append(tail.OpsetImport, &onnxpb.OperatorSet{Domain: new(onnxpb.KernelDomain), Version: 1})
	}
	return slices.Concat(marshal(head), graph.asField(onnxpb.ModelGraph), marshal(tail)), data
}

// pieces are bytes that follow each other in a file, but not in memory. So weights are never copied.
type pieces [][]byte

func marshal(message proto.Message) pieces {
	encoded, _ := proto.Marshal(message) // It fails only for required fields and checked text, and the schema has neither.
	return pieces{encoded}
}

func (p pieces) size() (n int) {
	for _, piece := range p {
		n += len(piece)
	}
	return n
}

func (p pieces) asField(field protowire.Number) pieces {
	return append(pieces{protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(p.size()))}, p...)
}
