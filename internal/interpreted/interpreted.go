// Package interpreted lets compiled code find out that a func value is a cell's
// function, without linking the interpreter.
package interpreted

import (
	"context"
	"go/token"
	"go/types"
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"golang.org/x/tools/go/ssa"
)

// Func describes a func value that a cell made.
type Func struct {
	// Source is set if the function [IsScalar].
	Source *Source
	// Captured has the addresses of the variables that the function closes over.
	Captured []unsafe.Pointer
	// Isolate runs body, which calls the function, apart from any cell. It returns
	// when that ends or fails, or ctx ends. The error starts with the line.
	Isolate func(ctx context.Context, body func()) error
}

// funcs goes by address, since no weak pointer can be made to a compiled function.
var funcs sync.Map // uintptr to *entry

type entry struct {
	*Func
	value weak.Pointer[byte] // tells a later value at the same address from this one
}

// Describe records a func value, which is on the heap, for as long as it lives.
func Describe(value unsafe.Pointer, f *Func) {
	e := &entry{f, weak.Make((*byte)(value))}
	funcs.Store(uintptr(value), e)
	runtime.AddCleanup((*byte)(value), func(address uintptr) { funcs.CompareAndDelete(address, e) }, uintptr(value))
}

// Find returns what is known of a func value, or nil if it is compiled.
func Find(value unsafe.Pointer) *Func {
	if found, ok := funcs.Load(uintptr(value)); ok && found.(*entry).value.Value() == (*byte)(value) {
		return found.(*entry).Func
	}
	return nil
}

// ValueOf returns the func value that fn holds.
func ValueOf(fn any) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&fn))[1] }

// Source is a function as go/ssa reduces its syntax tree, with what its names refer to.
type Source struct {
	Fset     *token.FileSet
	Params   []*ssa.Parameter
	FreeVars []*ssa.FreeVar
	Blocks   []*ssa.BasicBlock
	// Callees gives the present definition of each function that it calls, or nil.
	Callees map[*ssa.Function]func() *Source
	Globals map[*ssa.Global]unsafe.Pointer
}

// IsScalar reports whether a function takes and gives only real numbers and bools.
func IsScalar(signature *types.Signature) bool {
	for _, tuple := range []*types.Tuple{signature.Params(), signature.Results()} {
		for v := range tuple.Variables() {
			if basic, ok := v.Type().Underlying().(*types.Basic); !ok || basic.Info()&(types.IsBoolean|types.IsInteger|types.IsFloat) == 0 {
				return false
			}
		}
	}
	return signature.Recv() == nil
}
