// Package translate turns Go functions of numbers, as go/ssa gives them, into the programs of package scalar.
package translate

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"npulab/internal/interpreted"
	"npulab/internal/lists"
	"npulab/npu/internal/scalar"
)

// Func translates a func value whose parameters and results are floats.
// Variables outside the function count with the values that they have now.
func Func(fn any) (*scalar.Program, error) {
	t := reflect.TypeOf(fn)
	target, ok := targetOf(interpreted.ValueOf(fn))
	if !ok {
		return nil, errors.New("it is compiled code, whose source is not at hand")
	}
	narrow := lists.Map(slices.Collect(t.Ins()), func(in reflect.Type) bool { return in.Kind() == reflect.Float32 })
	return translate(target, narrow, t.NumOut())
}

// target is what a call reaches: a function of package math, or source.
type target struct {
	math     string
	source   *interpreted.Source
	captured []unsafe.Pointer
}

func targetOf(value unsafe.Pointer) (target, bool) {
	if value == nil {
		return target{}, false
	}
	if f := interpreted.Find(value); f != nil {
		return target{source: f.Source, captured: f.Captured}, f.Source != nil
	}
	name, ok := scalar.MathNames[*(*uintptr)(value)]
	return target{math: name}, ok
}

// refusal is the panic by which translation gives up.
type refusal struct{ error }

// translator writes one program. Calls are written out in place.
type translator struct {
	scalar.Program
	// constants gives the register of some bits, and bits is its inverse.
	constants map[uint64]int
	bits      map[int]uint64
	// labels gives the number of each block that has been started.
	labels  []int
	current *scalar.Block
	calling []*interpreted.Source
	where   string
}

// translate takes, for each parameter, whether it is a float32.
func translate(f target, narrow []bool, results int) (p *scalar.Program, err error) {
	t := &translator{constants: map[uint64]int{}, bits: map[int]uint64{}}
	defer func() {
		if fault := recover(); fault != nil {
			r, ok := fault.(refusal)
			if !ok {
				panic(fault)
			}
			p, err = nil, r.error
		}
	}()
	t.Params, t.Registers = len(narrow), len(narrow)
	t.start(t.label())
	args := make([]int, len(narrow))
	for i := range args {
		if args[i] = i; narrow[i] {
			args[i] = t.emit("float32", i)
		}
	}
	t.Results = t.call(f, args, results)
	for _, b := range t.Blocks {
		for i, label := range b.Next {
			b.Next[i] = t.labels[label]
		}
	}
	return &t.Program, nil
}

func (t *translator) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %s", t.where, fmt.Sprintf(format, args...))})
}

func (t *translator) register() int {
	if t.Registers++; t.Registers > scalar.MaxRegisters {
		t.refuse("it is longer than %d operations", scalar.MaxRegisters)
	}
	return t.Registers - 1
}

func (t *translator) constant(bits uint64) int {
	if _, ok := t.constants[bits]; !ok {
		t.constants[bits] = t.register()
		t.bits[t.constants[bits]] = bits
		t.Constants = append(t.Constants, scalar.Constant{Register: t.constants[bits], Bits: bits})
	}
	return t.constants[bits]
}

// emit works out now what depends only on constants, as a compiler would.
func (t *translator) emit(op string, args ...int) int {
	if !slices.ContainsFunc(args, func(register int) bool { _, known := t.bits[register]; return !known }) {
		var operands [3]uint64
		for i, register := range args {
			operands[i] = t.bits[register]
		}
		return t.constant(scalar.Evaluate(op, operands))
	}
	to := t.register()
	t.current.Code = append(t.current.Code, scalar.Instruction{Op: op, To: to, Args: args})
	return to
}

func (t *translator) move(to, from int) {
	t.current.Code = append(t.current.Code, scalar.Instruction{Op: "move", To: to, Args: []int{from}})
}

func (t *translator) panicIf(condition int, message string) {
	t.current.Code = append(t.current.Code, scalar.Instruction{Op: scalar.OpPanic, Args: []int{condition}, Message: t.where + ": panic: " + message})
}

func (t *translator) label() int {
	if len(t.labels) > scalar.MaxRegisters {
		t.refuse("it has more than %d branches and calls", scalar.MaxRegisters)
	}
	t.labels = append(t.labels, 0)
	return len(t.labels) - 1
}

func (t *translator) start(label int) {
	t.current, t.labels[label] = &scalar.Block{}, len(t.Blocks)
	t.Blocks = append(t.Blocks, t.current)
}

func (t *translator) jump(labels ...int) { t.current.Next, t.current.Where = labels, t.where }

// frame is one call being written out.
type frame struct {
	*translator
	target
	values  map[ssa.Value][]int // the registers of each; a tuple has several
	entries map[*ssa.BasicBlock]int
	results []int
	done    int
}

func (t *translator) call(callee target, args []int, results int) []int {
	registers := make([]int, results)
	if callee.math != "" {
		for i := range registers {
			registers[i] = t.emit(scalar.MathOperation(callee.math, i), args...)
		}
		return registers
	}
	if slices.Contains(t.calling, callee.source) {
		t.refuse("it calls itself")
	}
	t.calling = append(t.calling, callee.source)
	f := &frame{t, callee, map[ssa.Value][]int{}, map[*ssa.BasicBlock]int{}, registers, t.label()}
	for i := range registers {
		registers[i] = t.register()
	}
	for i, param := range callee.source.Params {
		f.values[param] = args[i : i+1]
	}
	order := inOrder(callee.source.Blocks[0])
	for _, b := range order {
		f.entries[b] = t.label()
	}
	t.jump(f.entries[order[0]])
	for _, b := range order {
		f.block(b)
	}
	t.start(f.done)
	t.calling = t.calling[:len(t.calling)-1]
	return registers
}

// inOrder puts each block after those that lead to it, and a loop's exit after its body.
func inOrder(entry *ssa.BasicBlock) (order []*ssa.BasicBlock) {
	seen := map[*ssa.BasicBlock]bool{}
	var visit func(b *ssa.BasicBlock)
	visit = func(b *ssa.BasicBlock) {
		if seen[b] {
			return
		}
		seen[b] = true
		for _, next := range slices.Backward(b.Succs) {
			visit(next)
		}
		order = append(order, b)
	}
	visit(entry)
	slices.Reverse(order)
	return order
}

func (f *frame) block(b *ssa.BasicBlock) {
	f.start(f.entries[b])
	for _, instr := range b.Instrs {
		if p := f.source.Fset.Position(instr.Pos()); p.IsValid() {
			f.where = fmt.Sprintf("%s:%d", p.Filename, p.Line)
		} else if p := f.source.Fset.Position(b.Parent().Pos()); f.where == "" {
			f.where = fmt.Sprintf("%s:%d", p.Filename, p.Line)
		}
		switch instr := instr.(type) {
		case *ssa.Jump:
			f.edge(b, b.Succs[0])
		case *ssa.If:
			ways := []int{f.label(), f.label()}
			f.current.Condition = f.value(instr.Cond)
			f.jump(slices.Clone(ways)...)
			for i, way := range ways {
				f.start(way)
				f.edge(b, b.Succs[i])
			}
		case *ssa.Return:
			for i, v := range instr.Results {
				f.move(f.results[i], f.value(v))
			}
			f.jump(f.done)
		default:
			f.instruction(instr)
		}
	}
}

// edge gives a block's variables the values that they have on the way from another.
func (f *frame) edge(from, to *ssa.BasicBlock) {
	var moves [][2]int
	for _, instr := range to.Instrs {
		if phi, ok := instr.(*ssa.Phi); ok {
			if f.values[phi] == nil {
				f.kind(phi.Type())
				f.values[phi] = []int{f.register()}
			}
			// By way of a copy, since one may be the old value of another.
			moves = append(moves, [2]int{f.values[phi][0], f.emit("move", f.value(phi.Edges[slices.Index(to.Preds, from)]))})
		}
	}
	for _, m := range moves {
		f.move(m[0], m[1])
	}
	f.jump(f.entries[to])
}
