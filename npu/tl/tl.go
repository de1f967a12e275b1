// Package tl is a tile language in the manner of Triton. A kernel is a Go
// function that loads blocks of tensors, computes on them and stores them.
// Applying it to a graph's values runs it, with tiles that have shapes but
// no numbers, and what it does is recorded as tile IR.
package tl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/tile"
)

// Op is a kernel as an operator of graphs.
type Op struct {
	name     string
	body     func(*Kernel)
	manual   bool
	unlisted bool
	blocks   npu.Attrs
	kernel   *npu.Kernel
}

// Define makes an operator of a kernel's function. The compiler picks memories, units, buffering and waits.
// The name then means this kernel in [npu.Graph.Apply], YAML specs and ONNX nodes of domain "npulab".
func Define(name string, body func(k *Kernel)) *Op { return define(&Op{name: name, body: body}) }

// Manual is [Define] for a kernel that places everything but addresses itself,
// with [Kernel.Buffer], [Kernel.Token] and [Instruction.On].
func Manual(name string, body func(k *Kernel)) *Op {
	return define(&Op{name: name, body: body, manual: true})
}

// definitions tells kernels of one name apart. Graphs hold only their traces.
var definitions atomic.Int64

func define(op *Op) *Op {
	k := &npu.Kernel{
		Name: op.name, In: make([]npu.Operand, 1), Out: make([]npu.Operand, 1), Form: traced.Form,
		Code: strconv.AppendInt(nil, definitions.Add(1), 10), Specialize: op.specialize,
	}
	register := npu.RegisterKernel
	if op.unlisted {
		register = npu.DefineKernel
	}
	if !traced.IsName(op.name) {
		k.Name, register = "kernel", npu.DefineKernel // so that a graph can take the error
	}
	var err error
	if op.kernel, err = register(k); err != nil {
		return define(op) // another kernel has the same digest
	}
	return op
}

// With returns the operator with another value for a [Kernel.Block].
func (op *Op) With(block string, size int) *Op {
	changed := *op
	changed.blocks = npu.Attrs{}
	maps.Copy(changed.blocks, op.blocks)
	changed.blocks[block] = size
	return &changed
}

// Apply traces the kernel for its inputs, adds it to their graph, and returns its first output.
// As with any operator, the graph keeps an error for whatever runs or compiles it.
func (op *Op) Apply(in ...*npu.Value) *npu.Value {
	for _, v := range in {
		if v != nil && v.Graph() != nil {
			return v.Graph().Apply(op.kernel.Ops()[0].Name, op.blocks, in...)
		}
	}
	return nil
}

// ApplyAll is [Op.Apply] for all of the outputs. After an error it gives one faulty value.
func (op *Op) ApplyAll(in ...*npu.Value) []*npu.Value {
	out := []*npu.Value{op.Apply(in...)}
	if first := out[0]; first != nil && first.DType() != 0 {
		for _, other := range first.Op().Kernel.Ops()[1:] {
			out = append(out, first.Graph().Apply(other.Name, nil, in...))
		}
	}
	return out
}

// Trace returns the tile IR of the kernel for such inputs, and adds nothing to their graph.
func (op *Op) Trace(in ...*npu.Value) (*tile.Kernel, error) {
	t, err := op.trace(in, op.blocks)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", op.name, err)
	}
	return t.Kernel, nil
}

// String names the kernel, and the block sizes that [Op.With] has set.
func (op *Op) String() string {
	text := "kernel " + op.name
	for _, name := range slices.Sorted(maps.Keys(op.blocks)) {
		text += fmt.Sprintf(" %s=%v", name, op.blocks[name])
	}
	return text
}

func (op *Op) specialize(in []*npu.Value, attrs npu.Attrs) (*npu.Kernel, error) {
	t, err := op.trace(in, attrs)
	if err != nil {
		return nil, err
	}
	k, err := t.Operator()
	if err != nil {
		return nil, err
	}
	return npu.DefineKernel(k)
}

func (op *Op) trace(in []*npu.Value, blocks npu.Attrs) (*traced.Trace, error) {
	if !traced.IsName(op.name) || op.body == nil {
		return nil, fmt.Errorf("a kernel needs a function, and a name of letters, digits and _ that starts with a letter; %q lacks one", op.name)
	}
	var given []traced.Operand
	for i, v := range in {
		if v == nil || v.DType() == 0 {
			return nil, fmt.Errorf("input %d is nil or faulty", i+1)
		}
		given = append(given, traced.Operand{DType: v.DType(), Shape: v.Shape()})
	}
	sizes := map[string]int{}
	for name, value := range blocks {
		if sizes[name] = blocks.Int(name); sizes[name] < 1 {
			return nil, fmt.Errorf("block size %s must be a positive int, not %v", name, value)
		}
	}
	run := func(k *Kernel) error {
		k.manual, k.given, k.blocks, k.trace.Blocks = op.manual, given, sizes, map[string]int{}
		defer func() { k.done = true }()
		return k.catch(func() { op.body(k) })
	}
	k := &Kernel{}
	err := run(k)
	if err == nil {
		err = k.complete()
	}
	if err == nil {
		err = k.checkCounts(run)
	}
	if err == nil {
		err = k.history.checkEmptyLoops(run)
	}
	if err == nil {
		k.dropReplacements()
		err = k.catch(func() { k.trace.Kernel = k.lower(op.name) })
	}
	return &k.trace, err
}

// catch returns what ended a function early.
func (k *Kernel) catch(f func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case *fault:
			if err = p; p.atCaller && k.line != "" {
				p.line = k.line
			}
		default:
			err = fmt.Errorf("its function panicked%s: %v", k.progress(), p)
		}
	}()
	f()
	return nil
}

func (k *Kernel) progress() string {
	if len(k.nodes) == 0 {
		return ""
	}
	return " after " + k.nodes[len(k.nodes)-1].line
}

// complete checks what only the end of the function shows.
func (k *Kernel) complete() error {
	if len(k.trace.Inputs) != len(k.given) || len(k.given) == 0 {
		return fmt.Errorf("it declares %d inputs with k.Input, but is applied to %d", len(k.trace.Inputs), len(k.given))
	}
	if len(k.trace.Outputs) == 0 {
		return errors.New("it has no result; declare one with k.Output")
	}
	for id, o := range k.trace.Outputs {
		if !slices.ContainsFunc(k.nodes, func(n *node) bool { return n.kind == store && n.access.view.Output && n.access.view.Operand == id }) {
			return fmt.Errorf("nothing stores to its output %s", o.Name)
		}
	}
	known := slices.Sorted(maps.Keys(k.trace.Blocks))
	for _, name := range slices.Sorted(maps.Keys(k.blocks)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("it has no k.Block named %q%s", name, spell.HintOrList(name, known))
		}
	}
	return nil
}
