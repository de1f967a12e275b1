package onnx

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file reads the messages of onnx.proto, by their field numbers there.

// The versions of the default operator set whose operators are known.
const (
	oldestOpset = 7
	newestOpset = 29
)

type modelProto struct {
	opset        int
	nodes        []*nodeProto
	initializers []*tensorProto
	inputs       []valueInfo
	outputs      []valueInfo
}

type nodeProto struct {
	name, opType, domain string
	inputs, outputs      []string // "" stands for one that is left out
	attributes           [][]byte // parsed when the node is imported
}

type valueInfo struct {
	name     string
	isTensor bool
	dataType int
	hasShape bool
	dims     []dimension
}

// dimension is open if its size is negative.
type dimension struct {
	size   int
	symbol string
}

func isDefaultDomain(domain string) bool { return domain == "" || domain == "ai.onnx" }

func parseModel(data []byte) *modelProto {
	m := &modelProto{}
	var graphs [][]byte
	importsOpsets := false
	for f := range scan(data, refuseTruncated) {
		switch f.number {
		case 7: // graph
			graphs = appendEntry(graphs, f.bytes())
		case 8: // opset_import
			importsOpsets = true
			if domain, version := parseOpset(f.bytes()); isDefaultDomain(domain) {
				m.opset = version
			}
		}
	}
	// A cut between two fields leaves valid protobuf, so only what is missing shows it.
	switch {
	case len(graphs) == 0:
		refuseTruncated("it holds no graph")
	case !importsOpsets:
		refuseTruncated("it does not say which operator set it uses")
	}
	for _, graph := range graphs { // protobuf merges the occurrences of a message
		m.parseGraph(graph)
	}
	return m
}

func parseOpset(message []byte) (domain string, version int) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			domain = f.text()
		case 2:
			version = f.int()
		}
	}
	return domain, version
}

func (m *modelProto) parseGraph(message []byte) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			m.nodes = appendEntry(m.nodes, parseNode(f.bytes()))
		case 5:
			m.initializers = appendEntry(m.initializers, parseTensor(f.bytes()))
		case 11:
			m.inputs = appendEntry(m.inputs, parseValueInfo(f.bytes()))
		case 12:
			m.outputs = appendEntry(m.outputs, parseValueInfo(f.bytes()))
		case 15: // sparse_initializer
			refuse("sparse weights are not supported; export the model with dense ones")
		}
	}
}

func parseNode(message []byte) *nodeProto {
	n := &nodeProto{}
	for f := range fields(message) {
		switch f.number {
		case 1:
			n.inputs = appendEntry(n.inputs, f.text())
		case 2:
			n.outputs = appendEntry(n.outputs, f.text())
		case 3:
			n.name = f.text()
		case 4:
			n.opType = f.text()
		case 5:
			n.attributes = appendEntry(n.attributes, f.bytes())
		case 7:
			n.domain = f.text()
		}
	}
	if n.name == "" && len(n.outputs) > 0 {
		n.name = n.outputs[0]
	}
	return n
}

func parseValueInfo(message []byte) valueInfo {
	var v valueInfo
	for f := range fields(message) {
		switch f.number {
		case 1:
			v.name = f.text()
		case 2: // type
			for f := range fields(f.bytes()) {
				if f.number == 1 { // tensor_type
					v.parseTensorType(f.bytes())
				}
			}
		}
	}
	return v
}

func (v *valueInfo) parseTensorType(message []byte) {
	v.isTensor = true
	for f := range fields(message) {
		switch f.number {
		case 1: // elem_type
			v.dataType = f.int()
		case 2: // shape
			v.hasShape = true
			for f := range fields(f.bytes()) {
				if f.number == 1 { // dim
					v.dims = appendEntry(v.dims, parseDimension(f.bytes()))
				}
			}
		}
	}
}

func parseDimension(message []byte) dimension {
	d := dimension{size: -1}
	for f := range fields(message) {
		switch f.number {
		case 1:
			d.size = f.int()
		case 2:
			d.symbol = f.text()
		}
	}
	return d
}

// attributeType is AttributeProto.AttributeType.
type attributeType int

const (
	floatType  attributeType = 1
	intType    attributeType = 2
	stringType attributeType = 3
	tensorType attributeType = 4
	floatsType attributeType = 6
	intsType   attributeType = 7
)

var attributeTypeNames = map[attributeType]string{
	floatType: "a float", intType: "an integer", stringType: "a string", tensorType: "a tensor",
	floatsType: "a list of floats", intsType: "a list of integers",
}

type attribute struct {
	name   string
	kind   attributeType
	float  float64
	int    int
	text   string
	tensor []byte
	floats []float64
	ints   []int
}

func parseAttribute(message []byte) *attribute {
	a := &attribute{}
	for f := range fields(message) {
		switch f.number {
		case 1:
			a.name = f.text()
		case 2:
			a.float = float64(math.Float32frombits(uint32(f.expect(protowire.Fixed32Type).scalar)))
		case 3:
			a.int = f.int()
		case 4:
			a.text = f.text()
		case 5:
			a.tensor = f.bytes()
		case 7:
			for bits := range f.scalars(protowire.Fixed32Type) {
				a.floats = appendEntry(a.floats, float64(math.Float32frombits(uint32(bits))))
			}
		case 8:
			a.ints = f.appendInts(a.ints)
		case 20:
			a.kind = attributeType(f.int())
		}
	}
	return a
}
