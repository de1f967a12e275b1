package onnxsave

import (
	"cmp"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"npulab/internal/fileio"
	"npulab/internal/protowrite"
	"npulab/npu"
)

// This file writes the messages of onnx.proto, by their field numbers there.

const (
	// Opset 21 is the first with 4-bit integers and scales for blocks.
	opset     = 21
	irVersion = 10

	maxModelBytes = math.MaxInt32
	// Shapes and axes must stay in the model, where shape inference can read them.
	minExternalBytes = 1 << 10
)

// dataTypes is TensorProto.DataType.
var dataTypes = map[npu.DType]int{
	npu.F32: 1, npu.U8: 2, npu.I8: 3, npu.U16: 4, npu.I16: 5, npu.I32: 6, npu.I64: 7, npu.Bool: 9,
	npu.F16: 10, npu.F64: 11, npu.U32: 12, npu.U64: 13, npu.BF16: 16, npu.I4: 22,
}

type model struct {
	name    string
	graph   message // all but the weights, which are never copied
	weights []weight

	hasKernels bool
}

type weight struct {
	name string
	*npu.Tensor
}

// attrs are a node's attributes. Each is an int, a []int, a float64 or a string.
type attrs map[string]any

// node adds one that is named after its last result.
func (m *model) node(op string, a attrs, in []tensor, results ...string) {
	var n message
	for _, x := range in {
		n = n.Text(1, x.name)
	}
	for _, name := range results {
		n = n.Text(2, name)
	}
	n = n.Text(3, results[len(results)-1]).Text(4, op)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		attribute := message{}.Text(1, name)
		switch v := a[name].(type) {
		case float64:
			attribute = protowire.AppendFixed32(protowire.AppendTag(attribute.Ints(20, 1), 2, protowire.Fixed32Type), math.Float32bits(float32(v)))
		case int:
			attribute = attribute.Ints(20, 2).Ints(3, v)
		case string:
			attribute = attribute.Ints(20, 3).Text(4, v)
		case []int:
			attribute = attribute.Ints(20, 7).Ints(8, v...)
		}
		n = n.Bytes(5, attribute)
	}
	m.graph = m.graph.Bytes(1, n)
}

func (m *model) input(name string, v *npu.Value) tensor {
	m.graph = m.graph.Bytes(11, valueInfo(name, v))
	return tensor{name, v.DType()}
}

func (m *model) output(name string, v *npu.Value) { m.graph = m.graph.Bytes(12, valueInfo(name, v)) }

func (m *model) weight(name string, t *npu.Tensor) tensor {
	m.weights = append(m.weights, weight{name, t})
	return tensor{name, t.DType()}
}

func valueInfo(name string, v *npu.Value) message {
	var shape message
	for _, size := range v.Shape() {
		shape = shape.Bytes(1, message{}.Ints(1, size))
	}
	return message{}.Text(1, name).Bytes(2, message{}.Bytes(1, message{}.Ints(1, dataTypes[v.DType()]).Bytes(2, shape)))
}

// save writes the weights' file while the model's is still a temporary one, so
// that a failure in either all but surely leaves both as they were.
func (m *model) save(path string, limit int) error {
	whole, _ := m.encode("")
	if whole.size() <= limit {
		return fileio.Write(path, "ONNX", whole.write)
	}
	lean, data := m.encode(filepath.Base(path) + ".data")
	return fileio.Write(path, "ONNX", func(w io.Writer) error {
		if err := lean.write(w); err != nil {
			return err
		}
		return fileio.Write(path+".data", "ONNX weights", data.write)
	})
}

// encode puts large weights in a data file, if it is given that file's name.
func (m *model) encode(location string) (file, data pieces) {
	graph, offset := pieces{m.graph, message{}.Text(2, cmp.Or(m.name, "graph"))}, 0
	for _, w := range m.weights {
		head, content := message{}.Ints(1, w.Shape()...).Ints(2, dataTypes[w.DType()]).Text(8, w.name), w.Bytes()
		if location == "" || len(content) < minExternalBytes {
			graph = append(graph, append(pieces{head}, pieces{content}.asField(9)...).asField(5)...)
			continue
		}
		for _, entry := range [][2]string{{"location", location}, {"offset", strconv.Itoa(offset)}, {"length", strconv.Itoa(len(content))}} {
			head = head.Bytes(13, message{}.Text(1, entry[0]).Text(2, entry[1]))
		}
		const page = 4096 // runtimes map the file
		padding := -len(content) & (page - 1)
		graph, data = append(graph, message{}.Bytes(5, head.Ints(14, 1))), append(data, content, make([]byte, padding))
		offset += len(content) + padding
	}
	head, tail := message{}.Ints(1, irVersion).Text(2, "npulab"), message{}.Bytes(8, message{}.Text(1, "").Ints(2, opset))
	if m.hasKernels {
		tail = tail.Bytes(8, message{}.Text(1, kernelDomain).Ints(2, 1))
	}
	return slices.Concat(pieces{head}, graph.asField(7), pieces{tail}), data
}

// message is protobuf, whose fields go by their numbers in onnx.proto.
type message = protowrite.Message

// pieces are bytes that follow each other in a file, but not in memory.
type pieces [][]byte

func (p pieces) size() (n int) {
	for _, piece := range p {
		n += len(piece)
	}
	return n
}

func (p pieces) asField(field protowire.Number) pieces {
	return append(pieces{protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(p.size()))}, p...)
}

func (p pieces) write(w io.Writer) error {
	for _, piece := range p {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
