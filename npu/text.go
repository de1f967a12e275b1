package npu

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/lists"
)

// String prints the graph, a node a line, as text that the compiler reads back.
// Of the constants, only those of one element show their values.
func (g *Graph) String() string {
	if g == nil {
		return "<no graph>"
	}
	var b strings.Builder
	for _, v := range g.nodes {
		fmt.Fprintf(&b, "\n  %v", v)
	}
	for _, o := range g.outputs {
		fmt.Fprintf(&b, "\n  output %s = %s%s", lex.Quote(o.Name), o.Value.reference(), g.holds(o.Name))
	}
	if q := g.quantization; q.Recipe != "" {
		fmt.Fprintf(&b, "\n  quantized by %s to %v bits", lex.Quote(q.Recipe), q.BitsPerWeight)
	}
	if file := g.MissingWeights(); file != "" {
		fmt.Fprintf(&b, "\n  missing weights in %s", lex.Quote(file))
	}
	if g.err != nil {
		fmt.Fprintf(&b, "\n  error: %v", g.err)
	}
	least := 1
	if g.hasRoles() {
		least = lex.Roles
	}
	return "graph " + lex.Quote(g.name) + lex.Format(b.String(), least) + b.String()
}

// String prints the node as a line of its graph.
func (v *Value) String() string {
	args := lists.Map(v.inputs, (*Value).reference)
	for _, key := range slices.Sorted(maps.Keys(v.attrs)) {
		if p, ok := v.attrs[key].(Product); ok {
			args = append(args, p.arguments()...)
		} else {
			args = append(args, lex.Quote(key)+"="+attrText(v.attrs[key]))
		}
	}
	if v.data != nil && v.data.Len() == 1 {
		args = append(args, v.data.firstElement())
	}
	line := fmt.Sprintf("%s: %v%v = %s(%s)", lex.Quote(v.name), v.dtype, v.shape, lex.Quote(v.op.Name), strings.Join(args, ", "))
	if len(v.inputs) > 0 && (v.source.Name != v.name || v.source.Type != v.op.Type()) {
		line += "  from " + lex.Quote(v.source.Name) + ":" + lex.Quote(v.source.Type)
	}
	if v.op == inputOp {
		line += v.graph.holds(v.name)
	} else if len(v.inputs) > 0 && v.source.Role != "" {
		line += " as " + lex.Quote(string(v.source.Role))
	}
	return line
}

// holds ends the line of an input or an output whose role has been set.
func (g *Graph) holds(port string) string {
	if role, ok := g.portRoles[port]; ok {
		return "  holds " + lex.Quote(string(role))
	}
	return ""
}

func (g *Graph) hasRoles() bool {
	return len(g.portRoles) > 0 || slices.ContainsFunc(g.nodes, func(v *Value) bool { return v.source.Role != "" })
}

// reference marks a node whose name an input has too.
func (v *Value) reference() string {
	if v.op != inputOp && v.graph.hasInput(v.name) {
		return "^" + lex.Quote(v.name)
	}
	return lex.Quote(v.name)
}

// attrText keeps 2.0 apart from 2.
func attrText(value any) string {
	text := fmt.Sprint(value)
	if _, isFloat := value.(float64); isFloat && !strings.ContainsAny(text, ".eIN") {
		return text + ".0"
	}
	return text
}

func (t *Tensor) firstElement() string {
	if t.dtype == I64 || t.dtype == U64 {
		return t.words([]int{0})[0]
	}
	return lex.Float(t.Float64s()[0], t.dtype.IsFloat() && t.dtype != F64)
}
