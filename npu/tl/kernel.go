package tl

import (
	"fmt"
	"slices"

	"npulab/internal/callsite"
	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/tile"
)

// maxNodes ends a Go loop that was meant to be a [Kernel.Loop].
const maxNodes = 5000

// Kernel records what a kernel's function does. The first mistake ends the
// function, and becomes the graph's error, with its line.
type Kernel struct {
	trace  traced.Trace
	given  []traced.Operand
	blocks map[string]int // that the caller has set

	programs []*loop
	open     []*loop // the sequential loops around the line being traced
	nodes    []*node
	done     bool
	layouts  []*tile.Layout
	// line and variable are those of [Kernel.At].
	line, variable string
	variables      callsite.Namer
	lastCall       callsite.Call

	history history
	// These are set in the further traces that check the first.
	retrace *retrace
	onePass bool

	manual  bool
	buffers []tile.Tile
	tokens  []tile.Token
}

// fault unwinds a kernel's function.
type fault struct {
	line, message string
	atCaller      bool
}

func (f *fault) Error() string {
	if f.line == "" {
		return f.message
	}
	return f.line + ": " + f.message
}

func here() string { return callsite.Outside("npulab/npu/tl") }

func failAt(line, format string, args ...any) {
	panic(&fault{line, fmt.Sprintf(format, args...), false})
}

func fail(format string, args ...any) { panic(&fault{here(), fmt.Sprintf(format, args...), true}) }

func checkName(what, name string) {
	if !traced.IsName(name) {
		fail("the name of %s must be letters, digits and _, and start with a letter; %q is not", what, name)
	}
}

// Block returns a block size that [Op.With] and [Tune] can change.
func (k *Kernel) Block(name string, usual int) int {
	checkName("a block size", name)
	size, set := k.blocks[name]
	if !set {
		size = usual
	}
	k.trace.Blocks[name] = size
	return size
}

// Input returns the operator's next operand. If it has over three axes, the leading ones are merged; see [Tensor.Axes].
func (k *Kernel) Input(name string) *Tensor {
	id := len(k.trace.Inputs)
	if id == len(k.given) {
		fail("the kernel takes %q as input %d, but is applied to %d", name, id+1, len(k.given))
	}
	k.declare(name)
	operand := k.given[id]
	operand.Name = name
	k.trace.Inputs = append(k.trace.Inputs, operand)
	return k.global(operand, traced.View{Operand: id})
}

// Output declares the operator's next result. The kernel must store all of it.
func (k *Kernel) Output(name string, dtype npu.DType, shape ...int) *Tensor {
	k.declare(name)
	if g := npu.NewGraph(""); g.ShapeOnly(name, dtype, shape...).DType() == 0 {
		fail("output %s cannot be %v%v; it needs a type such as npu.F32, and positive sizes", name, dtype, npu.Shape(shape))
	}
	operand := traced.Operand{Name: name, DType: dtype, Shape: slices.Clone(shape)}
	k.trace.Outputs = append(k.trace.Outputs, operand)
	return k.global(operand, traced.View{Output: true, Operand: len(k.trace.Outputs) - 1})
}

// OutputLike declares a result with the type and the shape of x, seen with as many axes.
func (k *Kernel) OutputLike(name string, x *Tensor) *Tensor {
	return k.Output(name, x.DType(), x.Shape()...).Axes(x.rank)
}

func (k *Kernel) declare(name string) {
	checkName("a tensor", name)
	if len(k.open) > 0 {
		fail("declare %s outside the loop", name)
	}
	if slices.ContainsFunc(slices.Concat(k.trace.Inputs, k.trace.Outputs), func(o traced.Operand) bool { return o.Name == name }) {
		fail("the kernel has two tensors named %s", name)
	}
}

// Full returns a tile of one value. Each size is an int, or a [Range] for as many elements as that covers.
func (k *Kernel) Full(value float64, dtype npu.DType, sizes ...any) *Tile {
	checkType(dtype)
	return k.add(&node{kind: number, value: value, dtype: dtype, shape: k.shapeOf(sizes)})
}

// Zeros is [Kernel.Full] of 0.
func (k *Kernel) Zeros(dtype npu.DType, sizes ...any) *Tile { return k.Full(0, dtype, sizes...) }

// Arange returns the indices that a range covers, as a row of I32. [Tile.T] makes it a column.
// Of an [Index] it is one element.
func (k *Kernel) Arange(indices any) *Tile {
	r, isRange := indices.(Range)
	if !isRange {
		if x, ok := indices.(Index); ok {
			return k.indexTile(x)
		}
		fail("Arange takes a range such as tl.Span(0, n), or a tl.Index, not a %T", indices)
	}
	if r.all {
		fail("Arange cannot know the length of tl.All; use tl.Span(0, n)")
	}
	k.checkRange(r)
	return k.add(&node{kind: position, dtype: npu.I32, shape: shape{one, one, r.dim()}, axis: 2, origin: r.origin()})
}

func (k *Kernel) shapeOf(sizes []any) shape {
	if len(sizes) > tile.MaxRank {
		fail("a tile has at most %d axes, not %d", tile.MaxRank, len(sizes))
	}
	s := shape{one, one, one}
	for i, size := range sizes {
		r, isRange := size.(Range)
		if n, ok := size.(int); ok && n > 0 {
			r = Span(0, n)
		} else if !isRange || r.all {
			fail("size %d must be a positive int or a loop's range, not %v", i+1, size)
		}
		k.checkOpen(r.loop)
		s[tile.MaxRank-len(sizes)+i] = r.dim()
	}
	return s
}

func checkType(dtype npu.DType) {
	if dtype.Bits() == 0 {
		fail("%d is not an element type; use one such as npu.F32", dtype)
	}
}

// add records a node at the caller's line.
func (k *Kernel) add(n *node) *Tile {
	switch {
	case k.done:
		fail("tiles exist only while their kernel's function runs")
	case len(k.nodes) == maxNodes:
		fail("the kernel has over %d operations; a Go loop is written out iteration by iteration, so use k.Loop", maxNodes)
	}
	if k.retrace == nil { // finding the line is most of a trace's time
		k.locate(n)
	}
	n.within = k.innermost()
	k.nodes = append(k.nodes, n)
	k.noteMade(n)
	return &Tile{k, n}
}
