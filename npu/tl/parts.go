package tl

import (
	"slices"

	"npulab/npu/tile"
)

// T swaps the last two axes. That is free for a tile that comes straight from a load,
// [Kernel.Full] or [Kernel.Arange]. Any other is an instruction of a vector unit.
func (t *Tile) T() *Tile {
	x := t.use(nil)
	y := t.k.add(&node{kind: transpose, args: []*node{x}, dtype: x.dtype, shape: shape{x.shape[0], x.shape[2], x.shape[1]}})
	if t.k.manual { // nothing is carried, and a Store must know a copy when it sees one
		y.node.fold()
	}
	return y
}

// Head returns the leading part of the tile, at no cost. The sizes are those of the last axes.
// Each is an int, a [Range] for as many elements as that covers, or [All].
func (t *Tile) Head(sizes ...any) *Tile {
	return t.Slice(mapped(sizes, func(size any) any {
		switch size := size.(type) {
		case int:
			return Span(0, size)
		case Range:
			return size.Local()
		}
		fail("a size must be a positive int or a tl.Range, not a %T", size)
		return nil
	})...)
}

// Slice returns a box of the tile, at no cost. The indices are those of the last axes, and each is an int, a [Range] or an [Index].
// It is a copy if it is pinned to a memory, or if the tile is and a [Dot] reads the slice.
func (t *Tile) Slice(index ...any) *Tile {
	x := t.use(nil)
	if len(index) > tile.MaxRank {
		fail("a tile has at most %d axes, not %d", tile.MaxRank, len(index))
	}
	n, whole := &node{kind: slice, args: []*node{x}, dtype: x.dtype, shape: x.shape}, true
	for i, value := range index {
		axis := tile.MaxRank - len(index) + i
		r, isRange := rangeOf(value)
		if !isRange {
			fail("index %d of a Slice must be an int, a tl.Range or a tl.Index, not a %T", i+1, value)
		}
		if r.all {
			continue
		}
		t.k.checkRange(r)
		n.from[axis], n.shape[axis] = r.origin(), r.dim()
		first, end := t.k.reach(r)
		same := n.shape[axis] == x.shape[axis] && n.from[axis].Equal(tile.Expr{})
		if least := t.k.least(x.shape[axis]); !same && (first < 0 || end > least) {
			fail("out of bounds: %v covers indices %d to %d, and that axis of %v may have only %d", r, first, end-1, t, least)
		}
		whole = whole && same
	}
	if whole {
		return t
	}
	return t.k.add(n)
}

// Last returns the last column, at no cost, however long a ragged tile's rows are.
func (t *Tile) Last() *Tile {
	x := t.use(nil)
	if x.shape[2] == one {
		return t
	}
	n := &node{kind: slice, args: []*node{x}, dtype: x.dtype, shape: shape{x.shape[0], x.shape[1], one}}
	n.from[2] = x.shape[2].extent()
	n.from[2].Const -= max(n.from[2].Div, 1)
	return t.k.add(n)
}

// withColumns is Head for as many columns as the caller knows the tile to have.
func (t *Tile) withColumns(d dim) *Tile {
	x := t.node
	if x.shape[2] == d {
		return t
	}
	return t.k.add(&node{kind: slice, args: []*node{x}, dtype: x.dtype, shape: shape{x.shape[0], x.shape[1], d}})
}

// least is the shortest that an axis gets.
func (k *Kernel) least(d dim) int {
	if d.loop == nil {
		return d.n
	}
	least, _ := k.extremes(d.loop.variable(tile.ExtentVar))
	return (least-1)/max(d.div, 1) + 1
}

// Concat joins tiles of one type along the last axis, on which none may be ragged.
func Concat(first *Tile, others ...*Tile) *Tile {
	k := first.kernel()
	if len(others) == 0 {
		return first
	}
	n := &node{kind: join, dtype: first.node.dtype, shape: first.node.shape}
	n.shape[2] = dim{}
	for _, t := range slices.Concat([]*Tile{first}, others) {
		x := t.use(k)
		if x.dtype != n.dtype || x.shape[0] != n.shape[0] || x.shape[1] != n.shape[1] || x.shape[2].loop != nil {
			fail("Concat cannot join %v to %v; they need one type, the same rows, and a last axis of a fixed size", t, first)
		}
		n.args, n.columns = append(n.args, x), append(n.columns, n.shape[2].n)
		n.shape[2].n += x.shape[2].n
	}
	return k.add(n)
}

// Joined is [Concat] over the iterations of a [Kernel.Loop], of a tile whose last axis is the loop's block.
// The result can be read once the loop has ended. Pinned with [Tile.In], it may be larger than a vector unit's memory.
func (t *Tile) Joined(blocks Range) *Tile {
	x, l := t.use(nil), blocks.loop
	if l == nil || l != t.k.innermost() || !blocks.origin().Is(tile.IndexVar, l.depth) || len(l.Bound.Terms)+len(l.Starts)+len(l.Limits) > 0 {
		fail("Joined takes the range of the innermost k.Loop, which must go from 0 to a fixed size")
	}
	if x.shape[2] != blocks.dim() || x.shape[0].loop == l || x.shape[1].loop == l {
		fail("Joined needs a tile that has %v on its last axis, and on no other, not %v", blocks.dim(), t)
	}
	n := &node{kind: joinedBlocks, args: []*node{x}, dtype: x.dtype, shape: shape{x.shape[0], x.shape[1], dim{n: l.Bound.Const}}}
	n.from[2] = blocks.origin()
	return t.k.add(n)
}

// filled returns a tile whose rows are ragged with zeros after them, up to their full length.
func (t *Tile) filled() *Tile {
	x := t.use(nil)
	if x.shape[2].loop == nil {
		return t
	}
	full := shape{x.shape[0], x.shape[1], dim{n: x.shape[2].n}}
	if t.k.least(x.shape[2]) == full[2].n {
		return t.withColumns(full[2])
	}
	zeros := t.k.add(&node{kind: number, dtype: x.dtype, shape: full}).node
	return t.k.add(&node{kind: join, args: []*node{zeros, x}, columns: []int{0, 0}, dtype: x.dtype, shape: full})
}

// mapped is lists.Map inside this package, so that what f records or refuses gets the line of the kernel.
func mapped[T any](list []T, f func(T) T) []T {
	list = slices.Clone(list)
	for i := range list {
		list[i] = f(list[i])
	}
	return list
}
