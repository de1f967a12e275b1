package onnx

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file reads the graphs that lie within a model: functions and branches.

type functionID struct{ domain, name, overload string }

type functionProto struct {
	graphProto
	id       functionID
	opset    int
	defaults [][]byte // attributes
}

func (n *nodeProto) functionID() functionID { return functionID{n.domain, n.opType, n.overload} }

func (n *nodeProto) isIf() bool { return n.opType == "If" && isDefaultDomain(n.domain) }

func parseFunction(message []byte) *functionProto {
	fn := &functionProto{}
	for f := range fields(message) {
		switch f.number {
		case 1:
			fn.id.name = f.text()
		case 4:
			fn.inputs = appendEntry(fn.inputs, valueInfo{name: f.text()})
		case 5:
			fn.outputs = appendEntry(fn.outputs, valueInfo{name: f.text()})
		case 7:
			fn.nodes = appendEntry(fn.nodes, parseNode(f.bytes(), 1))
		case 9:
			if domain, version := parseOpset(f.bytes()); isDefaultDomain(domain) {
				fn.opset = version
			}
		case 10:
			fn.id.domain = f.text()
		case 11:
			fn.defaults = appendEntry(fn.defaults, f.bytes())
		case 13:
			fn.id.overload = f.text()
		}
	}
	return fn
}

// parseSubgraph notes the graph that an attribute holds, if any.
func (n *nodeProto) parseSubgraph(attribute []byte, depth int) {
	for f := range fields(attribute) {
		if f.number != 6 { // g
			continue
		}
		if depth >= maxDepth {
			refuse("branches are nested over %d deep", maxDepth)
		}
		if n.subgraphs == nil {
			n.subgraphs = map[string]*graphProto{}
		}
		name, _ := attributeNames(attribute)
		n.subgraphs[name] = &graphProto{}
		n.subgraphs[name].parse(f.bytes(), depth+1)
		return
	}
}

// reads returns a node's inputs, and the names that its subgraphs take from around them.
func (n *nodeProto) reads() []string {
	if n.subgraphs == nil {
		return n.inputs
	}
	free := map[string]bool{}
	for _, g := range n.subgraphs {
		maps.Copy(free, g.freeNames())
	}
	return slices.Concat(n.inputs, slices.Sorted(maps.Keys(free)))
}

func (g *graphProto) freeNames() map[string]bool {
	if g.free != nil {
		return g.free
	}
	g.free = map[string]bool{}
	for _, out := range g.outputs {
		g.free[out.name] = true
	}
	for _, n := range g.nodes {
		for _, name := range n.reads() {
			g.free[name] = true
		}
	}
	for _, n := range g.nodes {
		for _, name := range n.outputs {
			delete(g.free, name)
		}
	}
	for _, in := range g.inputs {
		delete(g.free, in.name)
	}
	for _, w := range g.initializers {
		delete(g.free, w.name)
	}
	return g.free
}

// attributeNames returns an attribute's name, and that of the call's attribute for which it stands, if any.
func attributeNames(message []byte) (name, reference string) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			name = f.text()
		case 21:
			reference = f.text()
		}
	}
	return name, reference
}

// renameAttribute relies on the last occurrence of a field being the one that counts.
func renameAttribute(message []byte, name string) []byte {
	return protowire.AppendString(protowire.AppendTag(slices.Clip(message), 1, protowire.BytesType), name)
}
