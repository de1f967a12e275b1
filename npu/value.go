package npu

import "slices"

// Value is a node of a graph, and the tensor that it computes.
type Value struct {
	graph  *Graph
	index  int // among the graph's nodes, or -1 if a rewrite has dropped it
	name   string
	op     *Op
	attrs  Attrs
	inputs []*Value
	source Source
	dtype  DType // zero if the node, or one before it, is faulty
	shape  Shape
	data   *Tensor
}

// Graph returns the graph that holds the value.
func (v *Value) Graph() *Graph { return v.graph }

// Name returns the value's name.
func (v *Value) Name() string { return v.name }

// Op returns the operator that computes the value.
func (v *Value) Op() *Op { return v.op }

// Attrs returns a copy of the node's attributes.
func (v *Value) Attrs() Attrs { return v.attrs.clone() }

// Inputs returns the node's operands.
func (v *Value) Inputs() []*Value { return slices.Clone(v.inputs) }

// Source returns the operator of the user's model that the node is part of.
func (v *Value) Source() Source { return v.source }

// DType returns the element type, or zero if the node is faulty.
func (v *Value) DType() DType { return v.dtype }

// Shape returns a copy of the inferred shape.
func (v *Value) Shape() Shape { return slices.Clone(v.shape) }

// Data returns a constant's tensor. It is nil for every other node, and for a
// constant declared with [Graph.ShapeOnly].
func (v *Value) Data() *Tensor { return v.data }
