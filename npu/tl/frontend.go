package tl

import (
	"slices"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// These serve front ends, such as package triton, that write kernels of another language in this one.

// Unlisted is [Define] for an operator that is only applied directly, and so takes no name from any other.
func Unlisted(name string, body func(k *Kernel)) *Op {
	return define(&Op{name: name, body: body, unlisted: true})
}

// At gives what follows a line of other source, as "file:line", and the name of the variable that it assigns there, or "".
func (k *Kernel) At(line, variable string) {
	if k.line, k.variable = line, variable; !traced.IsName(variable) {
		k.variable = ""
	}
}

func (k *Kernel) here() string {
	if k.line != "" {
		return k.line
	}
	return here()
}

// Strided returns the tensor's elements, in row-major order, as a layout of three axes sees them.
func (t *Tensor) Strided(view layout.Layout) *Tensor {
	if t.buffer >= 0 || t.view.Transposed || t.view.Strides != nil {
		fail("Strided takes an input or an output as it is declared")
	}
	if err := traced.CheckStrides(&view, t.operand); err != nil {
		fail("%v", err)
	}
	k, seen := t.k, *t
	at := slices.IndexFunc(k.layouts, view.Equal)
	if at < 0 { // views are compared by their layouts' addresses
		at, k.layouts = len(k.layouts), append(k.layouts, &view)
	}
	seen.view.Strides, seen.view.Fill = k.layouts[at], view.Fill
	return seen.Axes(tile.MaxRank)
}

// ArangeAlong is [Kernel.Arange] along axis 0, 1 or 2 of a tile's three.
func (k *Kernel) ArangeAlong(axis int, r Range) *Tile {
	if axis < 0 || axis >= tile.MaxRank {
		fail("a tile has no axis %d", axis)
	}
	t := k.Arange(r)
	t.node.axis, t.node.shape[axis], t.node.shape[2] = axis, t.node.shape[2], t.node.shape[axis]
	return t
}

// Broadcast repeats the tile to fill a shape, whose sizes are as for [Kernel.Full].
func (t *Tile) Broadcast(sizes ...any) *Tile { return t.broadcastTo(t.kernel().shapeOf(sizes)) }

// NanMax is [Tile.Max] of the elements that are not NaN.
func (t *Tile) NanMax() *Tile { return t.reduce(forFloats(t.DType(), "ReduceFMax", "ReduceMax")) }

// NanMin is [Tile.Min] of the elements that are not NaN.
func (t *Tile) NanMin() *Tile { return t.reduce(forFloats(t.DType(), "ReduceFMin", "ReduceMin")) }

func forFloats(dtype npu.DType, operator, otherwise string) string {
	if dtype.IsFloat() {
		return operator
	}
	return otherwise
}
