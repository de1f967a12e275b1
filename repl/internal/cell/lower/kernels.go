package lower

import (
	"go/types"
	"reflect"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"npulab/internal/interpreted"
	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

// offerAsKernel keeps what package custom needs of a function, should it be
// registered as a kernel or be called by one.
func (p *Program) offerAsKernel(fn *ssa.Function, lowered *machine.Function) {
	if interpreted.IsScalar(fn.Signature) && !isWrapper(fn) {
		lowered.Source = p.scalarSource(fn)
	}
	if params := fn.Signature.Params(); params.Len() == 0 || !holdsFloats(params.At(0).Type()) {
		return
	}
	isolate := p.machine.Isolate // not p itself, since a kernel outlives its session
	lowered.Made = func(value rtype.Word, captured []reflect.Value) {
		f := &interpreted.Func{Source: lowered.Source, Isolate: isolate}
		if lowered.Source != nil {
			f.Captured = make([]unsafe.Pointer, len(captured))
			for i := range captured {
				f.Captured[i] = captured[i].UnsafePointer()
			}
		}
		interpreted.Describe(value, f)
	}
}

func holdsFloats(t types.Type) bool {
	if slice, ok := t.Underlying().(*types.Slice); ok {
		t = slice.Elem()
	}
	return isBasic(t, types.IsFloat)
}

// scalarSource resolves names now, since a later cell may hide them.
func (p *Program) scalarSource(fn *ssa.Function) *interpreted.Source {
	source := &interpreted.Source{
		Fset: p.library.Fset, Params: fn.Params, FreeVars: fn.FreeVars, Blocks: fn.Blocks,
		Callees: map[*ssa.Function]func() *interpreted.Source{}, Globals: map[*ssa.Global]unsafe.Pointer{},
	}
	for _, b := range fn.Blocks {
		for _, instr := range b.Instrs {
			switch instr := instr.(type) {
			case *ssa.UnOp:
				if global, ok := instr.X.(*ssa.Global); ok {
					source.Globals[global] = p.address(global)
				}
			case *ssa.Call:
				callee, ok := instr.Call.Value.(*ssa.Function)
				if !ok || !interpreted.IsScalar(callee.Signature) {
					continue
				}
				if slot := p.resolve(callee).slot; slot != nil {
					source.Callees[callee] = func() *interpreted.Source {
						return slot.Load().Source
					}
				}
			}
		}
	}
	return source
}
