package graphfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"npulab/internal/lex"
	"npulab/npu"
	"npulab/npu/layout"
)

// nodeList is the graph in versions 1 and 2 of artifacts and profiles. Nodes refer to earlier ones by position.
type nodeList struct {
	Name    string   `json:"name,omitempty"`
	Nodes   []node   `json:"nodes,omitempty"`
	Outputs []output `json:"outputs,omitempty"`
}

type node struct {
	Name   string          `json:"name"`
	Op     string          `json:"op"`
	Inputs []int           `json:"inputs,omitempty"`
	Attrs  map[string]attr `json:"attrs,omitempty"`
	DType  npu.DType       `json:"dtype"`
	Shape  npu.Shape       `json:"shape,omitempty"`
	Source *source         `json:"source,omitempty"`
	Scalar []byte          `json:"scalar,omitempty"`
	Blob   *int            `json:"blob,omitempty"`
}

// attr has one field set.
type attr struct {
	Int   *int           `json:"int,omitempty"`
	Ints  *[]int         `json:"ints,omitempty"`
	Float *layout.Number `json:"float,omitempty"`
	DType *npu.DType     `json:"dtype,omitempty"`
}

type source struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type output struct {
	Name string `json:"name"`
	Node int    `json:"node"`
}

// asText migrates the list, and leaves it to the text's reader to find what is wrong with a node.
func (list *nodeList) asText() (lines []string, weights []*int, err error) {
	var references []string
	reference := func(i int) string {
		if i < 0 || i >= len(references) {
			err = fmt.Errorf("it refers to node %d, which does not come before that place", i)
			return ""
		}
		return references[i]
	}
	lines, taken := []string{fmt.Sprintf("graph %q", list.Name)}, lex.Namer{}
	for _, n := range list.Nodes {
		var args []string
		for _, i := range n.Inputs {
			args = append(args, reference(i))
		}
		attrs, fault := n.attrs()
		if fault != nil {
			return nil, nil, fmt.Errorf("node %q: %w", n.Name, fault)
		}
		for key, value := range attrs {
			args = append(args, fmt.Sprintf("%q=%v", key, value))
		}
		if n.Scalar != nil {
			args = append(args, strconv.Quote(string(n.Scalar)))
		} else if n.Op == "Const" {
			weights = append(weights, n.Blob)
		}
		name, mark, from := n.Name, "", cmp.Or(n.Source, &source{n.Name, n.Op})
		if n.Op != "Input" {
			name, mark = taken.Unique(name), "^" // Names that differed only in invalid UTF-8 are alike in JSON.
		}
		lines = append(lines, fmt.Sprintf("%q: %v%v = %q(%s) from %q:%q", name, n.DType, n.Shape, n.Op, strings.Join(args, ", "), from.Name, from.Type))
		references = append(references, mark+strconv.Quote(name))
	}
	for _, o := range list.Outputs {
		lines = append(lines, fmt.Sprintf("output %q = %s", o.Name, reference(o.Node)))
	}
	return lines, weights, err
}

func (n *node) attrs() (npu.Attrs, error) {
	attrs := npu.Attrs{}
	for key, a := range n.Attrs {
		switch {
		case a.Int != nil && a == attr{Int: a.Int}:
			attrs[key] = *a.Int
		case a.Ints != nil && a == attr{Ints: a.Ints}:
			attrs[key] = *a.Ints
		case a.Float != nil && a == attr{Float: a.Float}:
			attrs[key] = float64(*a.Float)
		case a.DType != nil && a == attr{DType: a.DType}:
			attrs[key] = *a.DType
		default:
			return nil, fmt.Errorf("attribute %q must have one of int, ints, float and dtype", key)
		}
	}
	switch op := npu.LookupOp(n.Op); {
	case op == nil:
	case op.Kind == npu.KindDot:
		maps.DeleteFunc(attrs, func(key string, value any) bool { return reflect.TypeOf(value) != reflect.TypeOf(dotAttributes[key]) })
	default:
		attrs = op.Stored(attrs)
	}
	return attrs, nil
}

// dotAttributes are those that had an effect on a Dot, each with its type. The text's reader makes an [npu.Product] of them.
var dotAttributes = npu.Attrs{
	"group": 0, "accumulator_bits": 0, "saturates": 0, "quantizes": 0, "result": npu.F32, "stepwise": 0, "nearest_away": 0, "toward_zero": 0,
}
