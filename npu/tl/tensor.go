package tl

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Tensor is an input or an output in global memory, or a manual kernel's [Kernel.Buffer].
type Tensor struct {
	k       *Kernel
	operand traced.Operand
	view    traced.View
	rank    int
	shape   shape
	buffer  int    // -1 in global memory
	updates string // its name, if it is an output that starts with values
}

func (k *Kernel) global(operand traced.Operand, view traced.View) *Tensor {
	t := &Tensor{k: k, operand: operand, view: view, buffer: -1}
	return t.Axes(max(min(len(operand.Shape), tile.MaxRank), 1))
}

// Axes returns the tensor seen with 1, 2 or 3 axes. Leading axes are merged, or added.
func (t *Tensor) Axes(n int) *Tensor {
	if n < 1 || n > tile.MaxRank || t.buffer >= 0 || t.view.Transposed || t.view.Strides != nil && n != tile.MaxRank {
		fail("Axes takes 1 to %d, and an input or an output that is not transposed", tile.MaxRank)
	}
	seen := *t
	seen.rank, seen.view.Axes = n, n
	for a, size := range seen.view.Shape(t.operand.Shape) {
		seen.shape[a] = dim{n: size}
	}
	return &seen
}

// T returns the tensor with its last two axes swapped. No data moves.
func (t *Tensor) T() *Tensor {
	if t.buffer >= 0 {
		fail("a buffer cannot be transposed; transpose the tensor that is loaded into it")
	}
	seen := *t
	seen.rank, seen.view.Transposed = max(t.rank, 2), !t.view.Transposed
	seen.shape[1], seen.shape[2] = t.shape[2], t.shape[1]
	return &seen
}

// DType returns the type of the elements.
func (t *Tensor) DType() npu.DType { return t.operand.DType }

// Shape returns the shape that the tensor has in the graph.
func (t *Tensor) Shape() npu.Shape { return slices.Clone(t.operand.Shape) }

// Dim returns the size of an axis as the kernel sees it. A negative axis counts from the end.
func (t *Tensor) Dim(axis int) int {
	if axis < -t.rank || axis >= t.rank {
		fail("%s has %d axes, so no axis %d", t.operand.Name, t.rank, axis)
	}
	return t.shape[tile.MaxRank-t.rank+(axis+t.rank)%t.rank].n
}

// access is a box in a tensor.
type access struct {
	*Tensor
	ranges [tile.MaxRank]Range
	// pick is nil for a plain box. Controls are its tiles of indices, and then its mask.
	pick     *tile.Pick
	controls []*node
	loops    []*tile.Loop // around it
}

func (t *Tensor) at(index []any) *access {
	if len(index) != 0 && len(index) != t.rank {
		fail("%s has %d axes here, but %d indices are given; Axes(%[3]d) merges or adds leading axes", t.operand.Name, t.rank, len(index))
	}
	seen := *t
	a := &access{Tensor: &seen, ranges: [...]Range{All, All, All}, loops: t.k.nest()}
	for i, value := range index {
		r, isRange := rangeOf(value)
		if indices, ok := value.(*Tile); ok {
			r = a.indexBy(tile.MaxRank-t.rank+i, indices)
		} else if !isRange {
			fail("index %d of %s must be an int or a tl.Range, or a tl.Index or a tile of integers, not a %T", i+1, t.operand.Name, value)
		}
		a.ranges[tile.MaxRank-t.rank+i] = r
	}
	for axis, r := range a.ranges {
		if d := t.shape[axis]; r.all {
			a.ranges[axis] = Range{loop: d.loop, n: d.n, div: d.div, local: true}
		}
		t.k.checkRange(a.ranges[axis])
	}
	return a
}

func (a *access) String() string {
	axes := lists.Map(a.ranges[tile.MaxRank-a.rank:], Range.String)
	name := a.operand.Name
	if a.view.Transposed {
		name += ".T()"
	}
	if a.view.Padded() {
		return fmt.Sprintf("%s[%s] or %v", name, strings.Join(axes, ", "), float64(a.view.Fill))
	}
	return name + "[" + strings.Join(axes, ", ") + "]" + a.pickText()
}

// checkBounds leaves manual kernels to the program's checker, which knows addresses.
func (a *access) checkBounds(remedy string) {
	if a.pick != nil && a.pick.Masked {
		return
	}
	for axis, r := range a.ranges {
		first, end := a.k.reach(r)
		if size := a.shape[axis].n; !a.k.manual && (first < 0 || end > size) {
			fail("out of bounds: %v covers indices %d to %d of an axis of %d%s", a, first, end-1, size, remedy)
		}
	}
}

// Load returns a box of the tensor. Each index is a [Range], an [Index], an int or a tile of integers; none means the whole.
// An axis that a tile indexes counts as length 1, and the box is then broadcast with such tiles: a column of them gathers rows.
func (t *Tensor) Load(index ...any) *Tile {
	a := t.at(index)
	a.checkBounds("; LoadOr gives a value for what lies outside")
	return a.load()
}

// LoadOr is a masked [Tensor.Load]: what lies outside the tensor reads as other.
func (t *Tensor) LoadOr(other float64, index ...any) *Tile {
	if t.buffer >= 0 || t.view.Strides != nil {
		fail("LoadOr reads an input, not a buffer or a strided view")
	}
	a := t.at(index)
	if a.pick != nil || t.isUpdated() {
		a.picks().Lenient, a.picks().Other = true, layout.Number(t.DType().Round(other))
		return a.load()
	}
	for axis, r := range a.ranges {
		first, end := t.k.reach(r)
		a.view.Before[axis], a.view.After[axis] = max(-first, 0), max(end-t.shape[axis].n, 0)
	}
	if a.view.Padded() {
		a.view.Fill = layout.Number(t.DType().Round(other))
	}
	return a.load()
}

func (a *access) load() *Tile {
	if a.view.Output && !a.isUpdated() {
		fail("the output %s cannot be loaded; keep the tile that was stored, or declare it with k.Update or k.ZeroedOutput", a.operand.Name)
	}
	return a.k.add(&node{kind: load, access: a, args: slices.Clone(a.controls), dtype: a.DType(), shape: a.box()})
}

// transposed returns the same elements with the last two axes swapped.
func (a *access) transposed() *access {
	b := &access{Tensor: a.T(), ranges: a.ranges, loops: a.loops, pick: a.transposedPick(), controls: a.controls}
	b.ranges[1], b.ranges[2] = a.ranges[2], a.ranges[1]
	b.view.Before[1], b.view.Before[2] = a.view.Before[2], a.view.Before[1]
	b.view.After[1], b.view.After[2] = a.view.After[2], a.view.After[1]
	return b
}

// Store writes a tile or a number to a box of the tensor, broadcast and cast as needed.
// In a manual kernel it is one instruction, with all that computes the value.
func (t *Tensor) Store(value any, index ...any) *Instruction { return t.at(index).store(value) }

func (a *access) store(value any) *Instruction {
	k, t := a.k, a.Tensor
	if t.buffer < 0 && !t.view.Output {
		fail("%s is an input; declare a result with k.Output, or change it with k.Update", t.operand.Name)
	}
	if a.pick != nil && !t.isUpdated() {
		fail("a store to %v may leave elements as they are, and the output has no first values; declare it with k.Update or k.ZeroedOutput", a)
	}
	a.checkBounds("")
	v := k.operand(value, t.DType())
	if full, ok := broadcast(a.box(), v.shape); !ok || full != a.box() {
		fail("a tile of %v cannot be stored to %v, which is %v", v.shape, a, a.box())
	}
	converts := k.manual && v.kind == load && a.pick == nil // a copy may change the type on its way
	if v.shape != a.box() || v.dtype != t.DType() && !converts {
		v = k.add(&node{kind: each, operator: "Cast", args: []*node{v}, dtype: t.DType(), shape: a.box()}).node
	}
	k.checkDisjoint(a)
	return &Instruction{k, k.add(&node{kind: store, access: a, args: append([]*node{v}, a.controls...)}).node}
}
