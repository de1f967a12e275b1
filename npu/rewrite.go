package npu

import "slices"

// Rewrite builds a new graph from the nodes that g's outputs need. For each
// operator, rule gets the node and its operands in the new graph, and returns
// the replacement, or nil to keep the node. What rule adds inherits the node's
// [Source]. Inputs and constants are carried over.
func (g *Graph) Rewrite(rule func(old *Value, in []*Value) *Value) (*Graph, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	out := NewGraph(g.name)
	live := g.live()
	replacement := make(map[*Value]*Value, len(g.nodes))
	for _, v := range g.nodes {
		switch {
		case v.op.Kind == KindInput:
			replacement[v] = out.Input(v.name, v.dtype, v.shape...)
		case !live[v]:
		case v.op.Kind == KindConst:
			replacement[v] = out.leaf(constOp, v.name, v.dtype, v.shape)
			replacement[v].data = v.data
		default:
			in := make([]*Value, len(v.inputs))
			for i, operand := range v.inputs {
				in[i] = replacement[operand]
			}
			replacement[v] = out.Within(v.source, func() *Value {
				if r := rule(v, in); r != nil {
					return r
				}
				return out.check(out.add(v.op, v.name, v.attrs, in))
			})
		}
	}
	for _, o := range g.outputs {
		out.Output(o.Name, replacement[o.Value])
	}
	if err := out.Err(); err != nil {
		return nil, err
	}
	live = out.live()
	out.nodes = slices.DeleteFunc(out.nodes, func(v *Value) bool { return !live[v] && v.op.Kind != KindInput })
	return out, nil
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

// live returns the nodes that the outputs depend on.
func (g *Graph) live() map[*Value]bool {
	live := make(map[*Value]bool, len(g.nodes))
	for _, o := range g.outputs {
		live[o.Value] = true
	}
	for _, v := range slices.Backward(g.nodes) {
		if live[v] {
			for _, in := range v.inputs {
				live[in] = true
			}
		}
	}
	return live
}
