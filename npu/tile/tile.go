// Package tile is the compiler's middle level: loops over tiles, with no
// memories, addresses or waits yet.
//
// A [Module] is a list of calls to kernels. A kernel takes sizes and views of
// global tensors as parameters, so that like layers share one. Its loops step
// through an axis; the last tile is clamped rather than peeled off.
//
// The device program is made of the same loops and operations.
package tile

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"sync"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/layout"
)

// Layout maps indices to positions in storage. It prints each axis as
// size:stride, or as several such digits in brackets.
type Layout = layout.Layout

// Module is a whole graph in tiles.
type Module struct {
	Name    string
	Tensors []Tensor
	Inputs  []Port
	Outputs []Port
	Kernels []*Kernel
	Calls   []Call
}

// Port is an input or an output: a row-major tensor.
type Port struct {
	Name   string    `json:"name"`
	Tensor int       `json:"tensor"`
	Shape  npu.Shape `json:"shape"`
}

// Tensor is storage that outlives a call. Views give it a shape.
type Tensor struct {
	Name  string    `json:"name"`
	DType npu.DType `json:"dtype"`
	Len   int       `json:"len"`
	// Memory names the memory that holds it, unless that is global memory. A constant in an on-chip one is resident:
	// it is loaded before the first run, and stays.
	Memory string `json:"memory,omitempty"`
	// Addr is where it starts. In a module, 0 leaves that to the compiler, as it must in global memory.
	Addr int `json:"addr"`
	// Ring, if set, makes it a rolling buffer of so many elements, in which element i lies at i modulo Ring.
	Ring int `json:"ring,omitempty"`
	// Part, if set, shares it out in a memory of which each core has a copy: the first core keeps so many elements, the next the next, and so on.
	Part int `json:"part,omitempty"`
	// Constant is set for weights.
	Constant *Constant `json:"-"`
	// StoredBits, if set, says that a constant is compressed to so many bits an element, on average. Its addresses and
	// the traffic of the copies that expand it go by that. Constant still has the plain elements.
	StoredBits float64 `json:"stored_bits,omitempty"`
}

// Bytes returns the space that the tensor takes in its memory.
func (t Tensor) Bytes() int { return StoredBytes(t.DType, t.StoredBits, cmp.Or(t.Ring, t.Part, t.Len)) }

// StoredBytes returns the space of n elements, which are compressed to storedBits each unless that is zero.
func StoredBytes(dtype npu.DType, storedBits float64, n int) int {
	if storedBits == 0 {
		return dtype.Bytes(n)
	}
	return int(math.Ceil(float64(n) * storedBits / 8))
}

// Constant is a weight's bytes. They are made when first needed, which timing never does.
type Constant struct {
	mu   sync.Mutex
	make func(context.Context) ([]byte, error)
	data []byte
}

// NewConstant returns a constant whose bytes come from one successful call of make.
func NewConstant(make func(context.Context) ([]byte, error)) *Constant { return &Constant{make: make} }

// Bytes returns the bytes, which must not be changed.
func (c *Constant) Bytes(ctx context.Context) (_ []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.make != nil {
		defer memory.BeginGuard().End(&err)
		data, err := c.make(ctx)
		if err != nil {
			return nil, err
		}
		c.data, c.make = data, nil
	}
	return c.data, nil
}

// Signature is what a kernel takes.
type Signature struct {
	Name   string   `json:"name"`
	Params []Param  `json:"params"`
	Sizes  []string `json:"sizes"`
	// Parsed names the text that the kernel was read from, if it was.
	Parsed string `json:"parsed,omitempty"`
}

// Param is a view of a tensor that each call supplies.
type Param struct {
	Name  string    `json:"name"`
	DType npu.DType `json:"dtype"`
	// Memory and StoredBits are those of the tensor.
	Memory     string  `json:"memory,omitempty"`
	StoredBits float64 `json:"stored_bits,omitempty"`
	// Updates, if set, says that the kernel changes the tensor in place: it may read it, and what it does not write stays.
	// Parameters with the same name here are views of one tensor.
	Updates string `json:"updates,omitempty"`
	// PickedBy, if set, names the parameter whose ids say where each index of the first axis lies. See [Signature.Picker].
	PickedBy string `json:"picked_by,omitempty"`
}

// Kernel is loops over tiles. A tile is a variable: any operation may write it,
// and the compiler moves its value to the memories of those that read it.
type Kernel struct {
	Signature
	Tiles []Tile
	Body  []Stmt
	// Manual says that the author has placed everything but addresses: each
	// tile's memory and slots, each operation's unit, and all tokens and cursors.
	Manual bool
	Tokens []Token
	// IsRoutine says that this is a view of a program's routine, so that messages use the words of a program's text.
	IsRoutine bool `json:"-"`
}

// title names the kernel or one of its tiles for a message, as in "tile a". A program's text calls these a routine and a buffer.
func (k *Kernel) title(noun, name string) string {
	if k.IsRoutine {
		noun = map[string]string{"kernel": "routine", "tile": "buffer"}[noun]
	}
	return noun + " " + name
}

// Tile is on-chip storage for the largest tile of an operand.
type Tile struct {
	Name   string    `json:"name"`
	DType  npu.DType `json:"dtype"`
	Layout Layout    `json:"layout"`
	// Memory holds the tile, in a ring of Slots copies. A kernel may leave either to the compiler.
	Memory string `json:"memory,omitempty"`
	Slots  int    `json:"slots,omitempty"`
}

// Bytes returns the space that the tile takes.
func (t *Tile) Bytes() int {
	_, end := t.Layout.Span()
	return t.DType.Bytes(end)
}

// Call runs a kernel. All of its work lands before the next call starts.
type Call struct {
	// Callee numbers a module's kernel, or a program's routine.
	Callee int   `json:"callee"`
	Args   []Arg `json:"args"`
	Sizes  []int `json:"sizes"`
	// Sources are the model's operators whose work this is; it is charged to the first.
	Sources []npu.Source `json:"sources"`
	// Lacking lists what the device cannot do, if the work went to the host.
	Lacking []string `json:"lacking,omitempty"`
	// Stripe counts, from 1, the calls that each do some of the rows of one piece of work. It is 0 for a call that does all.
	Stripe int `json:"stripe,omitempty"`
	// When lists conditions, which must all be met for the host to start the call. See [Module.Branches].
	When []Condition `json:"when,omitempty"`
}

// Arg is a view of a tensor.
type Arg struct {
	Tensor int    `json:"tensor"`
	Layout Layout `json:"layout"`
}

// Key is equal for calls that do the same work, if on other tensors or elsewhere in them.
func (c *Call) Key() string {
	var space [256]byte
	key := binary.AppendVarint(space[:0], int64(c.Callee))
	key = binary.AppendVarint(key, int64(len(c.Sizes)))
	for _, size := range c.Sizes {
		key = binary.AppendVarint(key, int64(size))
	}
	for i := range c.Args {
		view := c.Args[i].Layout
		view.Offset = 0
		key = view.AppendKey(key)
	}
	return string(key)
}
