package program

import (
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Step is one instruction of a run, with the loops unrolled and the addresses worked out.
// Whoever runs it reuses the step and its operands for the next.
type Step struct {
	// Kind is "call" at the start of a call, "wait", "set", the kind of Op, or a mnemonic of the device's own instruction set.
	Kind string
	Call int
	// Stmt is nil at the start of a call, and for a word of the device's own.
	Stmt *tile.Stmt
	Unit string
	// Core is the copy of the group that the loop around it goes across, or 0.
	Core int
	// Adds says that it adds to what its result held.
	Adds bool
	// Env has the loops' indices.
	Env *tile.Env
	// Word is the instruction as the device reads it, if Text, its disassembly, is set.
	Word uint64
	Text string

	Out, In []Operand
}

// Operand is a box of elements in one of the device's memories. Its Data are the simulator's, and lie elsewhere.
type Operand struct {
	layout.Region
	Name string
	// Memory is empty for a number that comes with the instruction.
	Memory string
	// Addr is the byte at which position Skip of the layout lies. In a ring, positions count modulo Ring.
	Addr, Skip, Ring int
	// It lies in so many Copies of the memory, from Copy on. Each has all of it, unless it is Split: they then take its rows in turn.
	Copy, Copies int
	Split        bool
	// Tensor numbers the program's, or is -1 for a buffer.
	Tensor int
}
