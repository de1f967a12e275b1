package tl

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Update returns the operator's next operand, which is also its next result. What the kernel does not store keeps its value,
// and a program that loads from it sees its own earlier stores. It is changed in place, unless something else needs the old value.
func (k *Kernel) Update(name string) *Tensor {
	result := k.Input(name).operand
	k.trace.Outputs = append(k.trace.Outputs, result)
	t := k.global(result, traced.View{Output: true, Operand: len(k.trace.Outputs) - 1})
	t.updates = name
	return t
}

// ZeroedOutput is [Kernel.Output] for a result that starts as zeros. The kernel may then treat it as one of [Kernel.Update].
func (k *Kernel) ZeroedOutput(name string, dtype npu.DType, shape ...int) *Tensor {
	t := k.Output(name, dtype, shape...)
	t.updates = name
	return t
}

func (t *Tensor) isUpdated() bool { return t.updates != "" }

// LoadWhere is [Tensor.Load] of the elements whose mask holds. The rest are other, a number or a tile, and may lie anywhere.
func (t *Tensor) LoadWhere(mask *Tile, other any, index ...any) *Tile {
	a := t.at(index).where(mask)
	if _, isTile := other.(*Tile); isTile {
		return Where(mask, a.load(), other)
	}
	a.pick.Other = layout.Number(t.DType().Round(numberOf(other)))
	return a.load()
}

// StoreWhere is [Tensor.Store] of the elements whose mask holds. The rest are not touched, and may lie anywhere.
func (t *Tensor) StoreWhere(mask *Tile, value any, index ...any) *Instruction {
	return t.at(index).where(mask).store(value)
}

// AtomicAdd adds a tile or a number to a box of the tensor. Programs and indices may collide:
// the terms are added in the order of the programs, and then of the elements.
func (t *Tensor) AtomicAdd(value any, index ...any) *Instruction {
	return t.at(index).atomic("Add", value)
}

// AtomicMax is like [Tensor.AtomicAdd], and keeps the larger.
func (t *Tensor) AtomicMax(value any, index ...any) *Instruction {
	return t.at(index).atomic("Max", value)
}

// AtomicMin is like [Tensor.AtomicAdd], and keeps the smaller.
func (t *Tensor) AtomicMin(value any, index ...any) *Instruction {
	return t.at(index).atomic("Min", value)
}

// AtomicAddWhere is [Tensor.AtomicAdd] of the elements whose mask holds.
func (t *Tensor) AtomicAddWhere(mask *Tile, value any, index ...any) *Instruction {
	return t.at(index).where(mask).atomic("Add", value)
}

// AtomicMaxWhere is [Tensor.AtomicMax] of the elements whose mask holds.
func (t *Tensor) AtomicMaxWhere(mask *Tile, value any, index ...any) *Instruction {
	return t.at(index).where(mask).atomic("Max", value)
}

// AtomicMinWhere is [Tensor.AtomicMin] of the elements whose mask holds.
func (t *Tensor) AtomicMinWhere(mask *Tile, value any, index ...any) *Instruction {
	return t.at(index).where(mask).atomic("Min", value)
}

// picks returns the access's pick, which it gives one if need be.
func (a *access) picks() *tile.Pick {
	if a.buffer >= 0 {
		fail("%s is a buffer; only a tensor in global memory takes tiles of indices, a mask or an atomic", a.operand.Name)
	}
	if a.pick == nil {
		a.pick = &tile.Pick{}
	}
	return a.pick
}

// indexBy moves the elements along an axis by a tile of indices, and returns that axis's range.
func (a *access) indexBy(axis int, indices *Tile) Range {
	n := indices.use(a.k)
	if !tile.IsIndex(n.dtype) {
		fail("a tile of indices must hold integers, not %v; Cast it to npu.I32", n.dtype)
	}
	a.picks().Axes, a.controls = append(a.picks().Axes, axis), append(a.controls, n)
	return Span(0, 1)
}

func (a *access) where(mask *Tile) *access {
	n, box := mask.use(a.k), a.box()
	if n.dtype != npu.Bool {
		fail("a mask must be a tile of %v, as comparisons give, not %v", npu.Bool, n.dtype)
	}
	if full, ok := broadcast(box, n.shape); !ok || full != box {
		fail("a mask of %v does not broadcast to %v, which is %v", n.shape, a, box)
	}
	a.picks().Masked, a.controls = true, append(a.controls, n)
	return a
}

func (a *access) atomic(operator string, value any) *Instruction {
	if err := tile.CheckCombines(a.DType()); err != nil {
		fail("%v", err)
	}
	a.picks().Combine = operator
	return a.store(value)
}

// box returns the shape of the tile that is loaded or stored.
func (a *access) box() shape {
	box := shape{a.ranges[0].dim(), a.ranges[1].dim(), a.ranges[2].dim()}
	for _, n := range a.controls {
		seen := n.shape
		if a.pick.Transposed {
			seen[1], seen[2] = seen[2], seen[1]
		}
		joined, ok := broadcast(box, seen)
		if !ok {
			fail("indices of %v do not broadcast with %v, which is %v; a column of indices picks rows, and T() makes one of a row", seen, a, box)
		}
		box = joined
	}
	return box
}

// transposedPick returns the pick of the same elements, with the last two axes swapped.
func (a *access) transposedPick() *tile.Pick {
	if a.pick == nil {
		return nil
	}
	p := *a.pick
	varies := slices.ContainsFunc(a.controls, func(n *node) bool { return n.shape[1] != one || n.shape[2] != one })
	p.Axes, p.Transposed = slices.Clone(p.Axes), varies && !p.Transposed
	for i, axis := range p.Axes {
		p.Axes[i] = [...]int{0, 2, 1}[axis]
	}
	return &p
}

// pickText tells accesses apart by their picks, for messages and keys.
func (a *access) pickText() (text string) {
	if a.pick == nil {
		return ""
	}
	for _, axis := range a.pick.Axes {
		text += fmt.Sprintf(" with indices on axis %d", axis-tile.MaxRank+a.rank)
	}
	if a.pick.Masked {
		text += " under a mask"
	}
	if a.pick.Lenient || a.pick.Other != 0 {
		text += fmt.Sprintf(" or %v", float64(a.pick.Other))
	}
	if a.pick.Combine != "" {
		text += " by " + a.pick.Combine
	}
	return text
}

// withPick gives a copy the pick of a load or a store, whose last arguments are its indices and its mask.
func (l *lowering) withPick(op *tile.Op, n *node) *tile.Op {
	if n.access.pick == nil {
		return op
	}
	if op.Kind != tile.Copy || op.Pick != nil {
		failAt(n.line, "in a manual kernel such a store is one copy, so store its value to a buffer first")
	}
	op.Pick = n.access.pick
	for _, arg := range n.args[len(n.args)-len(n.access.controls):] {
		op.In = append(op.In, l.ref(arg))
	}
	return op
}
