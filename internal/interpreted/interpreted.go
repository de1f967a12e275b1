// Package interpreted lets compiled code find out that a func value is a cell's
// function, without linking the interpreter.
package interpreted

import (
	"context"
	"runtime"
	"sync"
	"unsafe"
	"weak"
)

// Func describes a func value that a cell made.
type Func struct {
	// Source is a *scalar.Source.
	Source any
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
