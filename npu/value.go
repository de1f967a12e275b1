package npu

import (
	"maps"
	"slices"
)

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

// Attrs are an operator's settings. A value is an int, a []int, a float64 or a [DType].
// The getters give the zero value for a key that is absent or of another type.
type Attrs map[string]any

// Int returns an int attribute, or the only element of a list.
func (a Attrs) Int(key string) int {
	if list := a.Ints(key); len(list) == 1 {
		return list[0]
	}
	v, _ := a[key].(int)
	return v
}

// Ints returns a []int attribute.
func (a Attrs) Ints(key string) []int { v, _ := a[key].([]int); return v }

// Float returns a float64 attribute.
func (a Attrs) Float(key string) float64 { v, _ := a[key].(float64); return v }

// DType returns a [DType] attribute.
func (a Attrs) DType(key string) DType { v, _ := a[key].(DType); return v }

func (a Attrs) clone() Attrs {
	out := maps.Clone(a)
	for key, v := range out {
		if ints, ok := v.([]int); ok {
			out[key] = slices.Clone(ints)
		}
	}
	return out
}
