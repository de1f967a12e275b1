package npu

import (
	"errors"

	"npulab/internal/lists"
)

// Value is a node of a graph, and the tensor that it computes.
type Value struct {
	graph  *Graph
	index  int // among the graph's nodes, or -1 if a rewrite has dropped it
	name   string
	op     *Op
	attrs  Attrs
	inputs []*Value
	source *Source // shared with the nodes of the same operator
	dtype  DType   // zero if the node, or one before it, is faulty
	varies bool    // it depends on an input
	shape  Shape
	data   *Tensor
}

// Graph returns the graph that holds the value.
func (v *Value) Graph() *Graph { return v.graph }

// Index returns the value's place in [Graph.Nodes].
func (v *Value) Index() int { return v.index }

// IsConstant reports whether the value depends on no input.
func (v *Value) IsConstant() bool { return !v.varies }

// Name returns the value's name.
func (v *Value) Name() string { return v.name }

// Named names a layer for profiles, errors, pins and quantization's patterns, as
// [Graph.ApplyNamed] does: npu.MatMul(x, w).Named("fc"). A name that is taken gets a suffix.
// All the nodes of an [Einsum], a [GRU] or an [LSTM] then count as that layer. Inside [Graph.Within]
// or a rule of [Graph.Rewrite], only the node is named, and it stays part of the enclosing operator.
//
// Feeds and weights go by their names, so an input or a constant keeps its own. For one of those,
// Named returns a view under the new name, which costs nothing. A function that has nothing to do, such as
// a [Cast] to the same type, returns its operand, so Named then renames that.
func (v *Value) Named(name string) *Value {
	switch {
	case v == nil || v.graph == nil || name == "" || name == v.name:
		return v
	case v.op.Kind == KindInput || v.op.Kind == KindConst:
		return v.graph.ApplyNamed(name, "Reshape", Attrs{"shape": v.shape}, v)
	}
	g := v.graph
	g.mutex.Lock()
	defer g.mutex.Unlock()
	old, alone := *v.source, g.source == nil && *v.source == v.ownSource()
	if !g.inputNames[v.name] { // An input may have the same name.
		delete(g.names, v.name)
	}
	g.setName(v, name)
	switch renamed := (Source{Name: v.name, Type: old.Type}); {
	case g.compounds[old]:
		for _, part := range g.nodes {
			if *part.source == old {
				part.source = &renamed
			}
		}
	case alone:
		v.source = &renamed
	}
	if fault, ok := errors.AsType[*nodeError](g.err); ok && fault.source == old {
		g.err = &nodeError{*v.source, fault.err}
	}
	return v
}

// ownSource is the source of a node that is a whole operator of the model.
func (v *Value) ownSource() Source { return Source{Name: v.name, Type: v.op.Type()} }

// Op returns the operator that computes the value.
func (v *Value) Op() *Op { return v.op }

// Attrs returns a copy of the node's attributes.
func (v *Value) Attrs() Attrs { return v.attrs.clone() }

// Inputs returns the node's operands.
func (v *Value) Inputs() []*Value { return copyOf(v.inputs) }

// Source returns the operator of the user's model that the node is part of.
func (v *Value) Source() Source {
	if v.source == nil {
		return Source{}
	}
	return *v.source
}

// DType returns the element type, or zero if the node is faulty.
func (v *Value) DType() DType { return v.dtype }

// Shape returns a copy of the inferred shape.
func (v *Value) Shape() Shape { return copyOf(v.shape) }

// copyOf is slices.Clone, but a short copy can stay on the caller's stack. Passes make millions of them.
func copyOf[S ~[]E, E any](s S) S {
	if s == nil {
		return nil
	}
	c := make(S, len(s))
	copy(c, s)
	return c
}

// AppendKey appends bytes that are equal for nodes with the same operator, attributes, type and shape.
func (v *Value) AppendKey(key []byte) []byte {
	key = append(append(key, v.op.Name...), 0, byte(v.dtype))
	return v.attrs.appendKey(lists.AppendKey(key, v.shape...))
}

// Data returns a constant's tensor. It is nil for every other node, and for a
// constant declared with [Graph.ShapeOnly].
func (v *Value) Data() *Tensor { return v.data }
