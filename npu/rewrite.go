package npu

import (
	"slices"
)

// Rewrite builds a new graph from the nodes that g's outputs need. For each
// operator, rule gets the node and its operands in the new graph, and returns
// the replacement, or nil to keep the node. What rule adds inherits the node's
// [Source]. Inputs and constants are carried over.
func (g *Graph) Rewrite(rule func(old *Value, in []*Value) *Value) (*Graph, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	out := &Graph{name: g.name, nodes: make([]*Value, 0, len(g.nodes)), names: make(map[string]bool, len(g.nodes)), portRoles: g.PortRoles(), quantization: g.Quantization(), missingFile: g.MissingWeights()}
	live, replacement := g.live(), make([]*Value, len(g.nodes))
	var room []*Value // for lists of operands
	for at, v := range g.nodes {
		switch {
		case v.op.Kind == KindInput:
			replacement[at] = out.Input(v.name, v.dtype, v.shape...)
		case !live[at]:
		case v.op.Kind == KindConst:
			replacement[at] = out.keep(v, nil)
		default:
			n := len(v.inputs)
			if len(room) < n {
				room = make([]*Value, max(n, min(len(g.nodes), 512)))
			}
			in := room[:n:n]
			room = room[n:]
			for i, operand := range v.inputs {
				in[i] = replacement[operand.index]
			}
			out.source = v.source
			if replacement[at] = rule(v, in); replacement[at] == nil {
				replacement[at] = out.keep(v, in)
			}
			out.source = nil
		}
	}
	for _, o := range g.outputs {
		out.Output(o.Name, replacement[o.Value.index])
	}
	if err := out.Err(); err != nil {
		return nil, err
	}
	out.dropDead()
	return out, nil
}

// keep adds a node of another graph. Its shape is inferred again only if its operands' have changed.
func (g *Graph) keep(old *Value, in []*Value) *Value {
	v := g.add(old.op, old.name, old.attrs, in)
	alike := func(a, b *Value) bool {
		return a != nil && a.graph == g && a.dtype == b.dtype && slices.Equal(a.shape, b.shape)
	}
	if old.op.Kernel != nil || !slices.EqualFunc(in, old.inputs, alike) {
		return g.check(v)
	}
	v.dtype, v.shape, v.data = old.dtype, old.shape, old.data
	v.varies = slices.ContainsFunc(in, func(operand *Value) bool { return operand.varies })
	return v
}

func (g *Graph) dropDead() {
	live, kept := g.live(), g.nodes[:0]
	for at, v := range g.nodes {
		if v.index = -1; live[at] || v.op.Kind == KindInput {
			v.index, kept = len(kept), append(kept, v)
		}
	}
	clear(g.nodes[len(kept):])
	g.nodes = kept
}

// Primitives returns the graph with every composite operator expanded.
func (g *Graph) Primitives() (*Graph, error) {
	for {
		expanded, err := g.Rewrite(func(old *Value, in []*Value) *Value {
			if old.op.Kind != KindComposite {
				return nil
			}
			// Shape inference has run this expansion on the same types, so it cannot fail.
			v, _ := old.op.expand(in, old.attrs)
			return v
		})
		if err != nil || !slices.ContainsFunc(expanded.nodes, func(v *Value) bool { return v.op.Kind == KindComposite }) {
			return expanded, err
		}
		g = expanded
	}
}

// live says, for each node, whether the outputs depend on it.
func (g *Graph) live() []bool {
	live := make([]bool, len(g.nodes))
	for _, o := range g.outputs {
		live[o.Value.index] = true
	}
	for at, v := range slices.Backward(g.nodes) {
		if live[at] {
			for _, in := range v.inputs {
				live[in.index] = true
			}
		}
	}
	return live
}
