package onnx

import (
	"cmp"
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
	graphProto
	opset     int
	functions map[functionID]*functionProto
}

type graphProto struct {
	nodes        []*nodeProto
	initializers []*tensorProto
	inputs       []valueInfo
	outputs      []valueInfo
	free         map[string]bool // kept by freeNames
}

type nodeProto struct {
	name, opType, domain string
	inputs, outputs      []string // "" stands for one that is left out
	attributes           [][]byte // parsed when the node is imported
	overload             string
	subgraphs            map[string]*graphProto // by attribute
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
	m := &modelProto{functions: map[functionID]*functionProto{}}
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
		case 25: // functions
			fn := parseFunction(f.bytes())
			m.functions[fn.id] = fn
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
		m.parse(graph, 0)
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

func (g *graphProto) parse(message []byte, depth int) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			g.nodes = appendEntry(g.nodes, parseNode(f.bytes(), depth))
		case 5:
			g.initializers = appendEntry(g.initializers, parseTensor(f.bytes()))
		case 11:
			g.inputs = appendEntry(g.inputs, parseValueInfo(f.bytes()))
		case 12:
			g.outputs = appendEntry(g.outputs, parseValueInfo(f.bytes()))
		case 15: // sparse_initializer
			refuse("sparse weights are not supported; export the model with dense ones")
		}
	}
}

func parseNode(message []byte, depth int) *nodeProto {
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
			n.parseSubgraph(f.bytes(), depth)
		case 7:
			n.domain = f.text()
		case 8:
			n.overload = f.text()
		}
	}
	n.name = cmp.Or(n.name, cmp.Or(n.outputs...))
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
			if d.symbol = f.text(); d.symbol == "?" { // Paddle's mark for any size
				d.symbol = ""
			}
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

	stringsType attributeType = 8
)

var attributeTypeNames = map[attributeType]string{
	floatType: "a float", intType: "an integer", stringType: "a string", tensorType: "a tensor",
	floatsType: "a list of floats", intsType: "a list of integers", stringsType: "a list of strings",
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
	texts  []string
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
		case 9:
			a.texts = appendEntry(a.texts, f.text())
		case 20:
			a.kind = attributeType(f.int())
		}
	}
	return a
}
