package tl

import (
	"slices"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

func (t *Tile) pin() *pins {
	n := t.use(nil)
	if t.k.manual {
		fail("a manual kernel has only the buffers of k.Buffer; name a unit on the Store")
	}
	return &n.pins
}

// Named gives the tile its name in the IR and in the debugger, and returns it.
func (t *Tile) Named(name string) *Tile {
	checkName("a tile", name)
	t.pin().name = name
	return t
}

// In pins the tile to a memory of the device, and returns it.
func (t *Tile) In(memory string) *Tile {
	t.pin().memory = memory
	return t
}

// Slots pins the number of the tile's copies, 2 for double buffering, and returns it.
func (t *Tile) Slots(n int) *Tile {
	checkSlots(n)
	t.pin().slots = n
	return t
}

// On pins the unit that computes the tile, and returns it.
func (t *Tile) On(unit string) *Tile {
	t.pin().unit = unit
	return t
}

const maxSlots = 8

func checkSlots(n int) {
	if n < 1 || n > maxSlots {
		fail("a tile has from 1 to %d slots, not %d", maxSlots, n)
	}
}

// Instruction is a [Tensor.Store].
type Instruction struct {
	k    *Kernel
	node *node
}

// On names the unit that runs the instruction. A manual kernel must name each.
func (in *Instruction) On(unit string) *Instruction {
	in.node.unit = unit
	return in
}

// Over makes a manual kernel's product or reduction add to its buffer, but on the first iteration of the loops.
func (in *Instruction) Over(loops ...Range) *Instruction {
	in.k.needManual("Over")
	if kind := in.node.args[0].kind; kind != dot && kind != reduce {
		fail("only a Dot or a reduction accumulates over a loop")
	}
	for _, r := range loops {
		if in.k.checkOpen(r.loop); r.loop == nil || r.loop.Independent {
			fail("Over takes the ranges of k.Loop")
		}
		in.node.over = append(in.node.over, r.loop.depth)
	}
	return in
}

func (k *Kernel) needManual(what string) {
	if !k.manual {
		fail("%s belongs in a kernel of tl.Manual; here the compiler places tiles and waits", what)
	}
}

// Buffer declares a ring of slots in an on-chip memory of a manual kernel. Sizes are as for [Kernel.Full].
func (k *Kernel) Buffer(name, memory string, slots int, dtype npu.DType, sizes ...any) *Tensor {
	k.needManual("k.Buffer")
	checkName("a buffer", name)
	checkSlots(slots)
	checkType(dtype)
	s := k.shapeOf(sizes)
	buffer := tile.Tile{Name: name, DType: dtype, Layout: layout.Dense(s.largest()...), Memory: memory, Slots: slots}
	// Tracing runs a loop's body three times, so a declaration in one is met again.
	id := slices.IndexFunc(k.buffers, func(t tile.Tile) bool { return t.Name == name })
	if id < 0 {
		id, k.buffers = len(k.buffers), append(k.buffers, buffer)
	} else if old := k.buffers[id]; old.DType != dtype || old.Memory != memory || old.Slots != slots || !slices.Equal(old.Layout.Shape(), s.largest()) {
		fail("the kernel has two buffers named %s", name)
	}
	rank := max(len(sizes), 1)
	return &Tensor{k: k, operand: traced.Operand{Name: name, DType: dtype, Shape: s.largest()[tile.MaxRank-rank:]}, rank: rank, shape: s, buffer: id}
}

// Next moves a buffer on to its next slot.
func (t *Tensor) Next() {
	if t.buffer < 0 {
		fail("%s is not a buffer, so it has no slots", t.operand.Name)
	}
	t.k.signal(tile.Next, t.buffer)
}

// Token is a counting semaphore, by which one unit of a manual kernel holds back another.
type Token struct {
	k  *Kernel
	id int
}

// Token declares a semaphore that the setter adds to, and that the waiter takes from.
func (k *Kernel) Token(name, setter, waiter string, initial int) *Token {
	k.needManual("k.Token")
	checkName("a token", name)
	token := tile.Token{Name: name, Setter: setter, Waiter: waiter, Initial: initial}
	id := slices.IndexFunc(k.tokens, func(t tile.Token) bool { return t.Name == name })
	if id < 0 {
		id, k.tokens = len(k.tokens), append(k.tokens, token)
	} else if k.tokens[id] != token {
		fail("the kernel has two tokens named %s", name)
	}
	return &Token{k, id}
}

// Set adds one, once the setter's earlier results have landed.
func (t *Token) Set() { t.k.signal(tile.Set, t.id) }

// Wait holds the waiter until it can take one.
func (t *Token) Wait() { t.k.signal(tile.Wait, t.id) }

func (k *Kernel) signal(kind tile.StmtKind, id int) {
	k.add(&node{kind: signal, signal: tile.Stmt{Kind: kind, ID: id}})
}
