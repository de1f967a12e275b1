// Package program is the one form that every device runs, with its checker.
//
// # Queues
//
// A program is a list of calls to routines. A routine is a tree of loops, and each statement in it belongs to one unit
// of the device, such as a DMA engine or a matrix array. A unit's queue is its instruction stream: the tree with the
// other units' statements left out. The queues run side by side, each in order, and all drain before the next call starts.
//
// # Semaphores
//
// Queues are ordered only by counting semaphores, which the text and the code call tokens. Each has one unit that sets
// it and one that waits for it. A set adds one once the setter's earlier results have landed. A wait blocks until the
// count is above zero, and takes one.
//
// # Buffers and slots
//
// A buffer holds a tile in one memory. It is a ring of slots at fixed addresses: two slots make a double buffer, in which
// one unit fills a slot while another reads the other. Operations use the slot under the buffer's cursor, which "next"
// moves on, and which keeps its place from one loop to the next. A buffer usually has two semaphores: "full", which the
// writer sets, and "free", which the reader sets and which starts at the number of slots.
//
// A buffer in global memory is a workspace, through which units with no route between them pass data.
//
// # Cores
//
// The iterations of the loops that go across a group are assigned to its cores in turn. Each core has its own queues,
// semaphores and cursors. If the routine is split over a group inside the core, each copy of that group holds and works
// on a share of every tile's rows.
//
// # Software pipelining
//
// "behind" cuts a loop's body into stages. Each queue runs the first stage of an iteration, then the second stage of the
// iteration before, and so on. A stage sees the cursors as its own iteration moved them.
//
// # Branches
//
// A call may have conditions, each an outcome of a flag that an earlier call has set. The host skips it unless they are all met,
// and with it the calls since the flag was set whose results only skipped calls read. Timing counts each flag's slower side.
//
// # Text order
//
// The text order must itself be a legal serial run: no wait comes before its set, and each loop body sets a semaphore
// as often as it waits for it. So values and the checker walk the tree, and only timing needs queues. It also means that
// a missing wait never changes the values; [Program.Check] is what finds it.
package program

import (
	"iter"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/tile"
)

// Program is a model compiled for a device.
type Program struct {
	Name   string          `json:"name"`
	Device *devices.Device `json:"-"`
	// Model is the graph as it was given to the compiler.
	Model *npu.Graph `json:"-"`
	// Graph is Model in primitives, with the device's casts written in.
	// Evaluating it gives the same bits as running the program.
	Graph *npu.Graph `json:"-"`
	// Tiles is the level between Graph and the program. Artifacts do not keep it.
	Tiles *tile.Module `json:"-"`

	Tensors  []Tensor    `json:"tensors"`
	Inputs   []tile.Port `json:"inputs"`
	Outputs  []tile.Port `json:"outputs"`
	Routines []*Routine  `json:"routines"`
	Calls    []tile.Call `json:"calls"`
}

// Tensor is a tensor at its address in its memory.
type Tensor = tile.Tensor

// Routine is a kernel placed on the device.
type Routine struct {
	tile.Signature
	Buffers []Buffer     `json:"buffers,omitempty"`
	Tokens  []tile.Token `json:"tokens,omitempty"`
	Body    []tile.Stmt  `json:"body"`
	// Split names a group inside the core whose copies each take a share of every tile's rows.
	Split string `json:"split,omitempty"`
}

// Buffer is a tile at its address in a memory.
type Buffer struct {
	tile.Tile
	Addr int `json:"addr"`
	// Pitch is the distance in bytes from one copy of the tile, or of a core's share of its rows, to the next.
	Pitch int `json:"pitch"`
	// Replicas is the number of cores that share the memory, and each need the buffer.
	Replicas int `json:"replicas"`
}

// At returns the address of a slot, for the given core.
func (b *Buffer) At(slot, core int) int { return b.Addr + (slot*b.Replicas+core%b.Replicas)*b.Pitch }

// End returns the address after the buffer's last slot.
func (b *Buffer) End() int { return b.At(b.Slots, 0) }

// Operand returns the type and the layout of what a reference points into.
func (r *Routine) Operand(call *tile.Call, ref *tile.Ref) (npu.DType, *tile.Layout) {
	if ref.Global {
		return r.Params[ref.ID].DType, &call.Args[ref.ID].Layout
	}
	return r.Buffers[ref.ID].DType, &r.Buffers[ref.ID].Layout
}

// DType returns the type of what a reference points into.
func (r *Routine) DType(ref *tile.Ref) npu.DType {
	if ref.Global {
		return r.Params[ref.ID].DType
	}
	return r.Buffers[ref.ID].DType
}

// WrittenParams reports for each parameter whether the routine writes it, or updates its tensor.
func (r *Routine) WrittenParams() []bool {
	written := lists.Map(r.Params, func(p tile.Param) bool { return p.Updates != "" })
	for op := range r.Ops() {
		if op.Out.Global {
			written[op.Out.ID] = true
		}
	}
	return written
}

// Ops yields the routine's operations in text order.
func (r *Routine) Ops() iter.Seq[*tile.Op] { return tile.Ops(r.Body) }
