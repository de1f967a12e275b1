package machine

import (
	"fmt"
	"go/token"
	"reflect"
	"sync/atomic"
	"unsafe"

	"npulab/internal/interpreted"
	"npulab/internal/memory"
	"npulab/repl/internal/cell/rtype"
)

// A Function is a lowered function.
type Function struct {
	Machine *Machine
	Name    string
	Type    reflect.Type // erased, with any captured variables first
	Sites   []token.Pos  // the places that Code may say it has reached
	Frame   int          // the bytes of its large variables
	Wrapper bool         // made by the lowering: invisible to recover
	Hidden  bool         // left out of tracebacks

	// Code is func(at *int, live *bool, parameters...) results. It stores an
	// index of Sites in *at before it does anything that can fail, and calls
	// Stop soon after *live is cleared.
	Code reflect.Value

	// Source and Made, if set, serve package interpreted. Made is told of each func value of the function.
	Source *interpreted.Source
	Made   func(value rtype.Word, captured []reflect.Value)
}

// A Slot holds the current definition of a function.
type Slot struct{ atomic.Pointer[Function] }

// A Site is a line of a traceback.
type Site struct {
	Function string
	Pos      token.Pos
}

type frame struct {
	at       int
	function *Function
	g        *goroutine
	caller   *frame
	defers   []func()
	panic    *panicking
	results  map[int]rtype.Word // where named results live, for after a recover
}

type panicking struct {
	value     any
	kind      string
	stack     []Site
	recovered bool
}

func (p *panicking) failure() *Failure {
	return &Failure{Kind: p.kind, Message: fmt.Sprint(p.value), Stack: p.stack}
}

// Call calls f with erased arguments.
func (f *Function) Call(args []reflect.Value) (results []reflect.Value) {
	g := current()
	switch {
	case g == nil:
		return f.callFromOutside(args)
	case !g.stop.live:
		Stop()
	case stackUsed() > g.stackChecked:
		g.checkStack()
	}
	if f.Frame > 0 {
		Need(f.Frame)
	}
	fr := &frame{function: f, g: g, caller: g.top}
	g.top = fr
	defer fr.leave()
	all := append(make([]reflect.Value, 0, 8), reflect.ValueOf(&fr.at), reflect.ValueOf(&g.stop.live))
	fr.try(func() { results = f.Code.Call(append(all, args...)) })
	if fr.panic == nil {
		return results
	}
	return fr.unwind()
}

// try runs body and keeps its panic. Catching a panic in every frame keeps
// unwinding linear in the depth of the stack.
func (fr *frame) try(body func()) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		g := fr.g
		if fr.panic, g.passing = g.passing, nil; fr.panic == nil || !sameBits(fr.panic.value, value) {
			fr.panic = &panicking{value: value, kind: KindPanic, stack: g.stack()}
			if err := memory.ExplainFault(value); err != nil {
				fr.panic.value, fr.panic.kind = err, KindError
			}
		}
	}()
	body()
}

func sameBits(a, b any) bool {
	return *(*rtype.Interface)(unsafe.Pointer(&a)) == *(*rtype.Interface)(unsafe.Pointer(&b))
}

// unwind runs the deferred calls of a frame that has panicked.
func (fr *frame) unwind() []reflect.Value {
	fr.runDefers()
	results := make([]reflect.Value, fr.function.Type.NumOut())
	for i := range results {
		results[i] = reflect.Zero(fr.function.Type.Out(i))
		if address := fr.results[i]; address != nil {
			results[i] = reflect.NewAt(results[i].Type(), address).Elem()
		}
	}
	return results
}

// runDefers passes on a panic that none of the deferred calls recovers from.
func (fr *frame) runDefers() {
	for len(fr.defers) > 0 {
		fr.try(fr.nextDefer())
	}
	if p := fr.panic; p != nil && !p.recovered {
		fr.g.passing = p
		panic(p.value)
	}
}

// leave pops the frame. Deferred calls remain only if the goroutine is exiting.
func (fr *frame) leave() {
	if len(fr.defers) == 0 || fr.g.skipDefer {
		fr.g.top = fr.caller
		return
	}
	defer fr.leave()
	fr.panic = nil
	fr.runDefers()
}

func (fr *frame) nextDefer() func() {
	last := len(fr.defers) - 1
	call := fr.defers[last]
	fr.defers = fr.defers[:last]
	return call
}

func (g *goroutine) stack() (sites []Site) {
	for fr := g.top; fr != nil; fr = fr.caller {
		if f := fr.function; !f.Hidden {
			sites = append(sites, Site{f.Name, f.Sites[fr.at]})
		}
	}
	return sites
}

// RunDefers runs the calling function's deferred calls as it returns.
func RunDefers() {
	for fr := current().top; len(fr.defers) > 0; {
		fr.nextDefer()()
	}
}

// Frame identifies the calling function's frame to [Defer].
func Frame() rtype.Word { return rtype.Word(current().top) }

// KeepResult says where result i of the calling function lives.
func KeepResult(i int, address rtype.Word) {
	fr := current().top
	if fr.results == nil {
		fr.results = map[int]rtype.Word{}
	}
	fr.results[i] = address
}

// Panic is the built-in panic.
func Panic(value any) { panic(value) }

// BadIterator panics, in Go's words, for the misuse of a range loop's yield
// function that go/ssa describes in its own.
func BadIterator(description any) {
	if description == "yield function called after range loop exit" {
		panic(runtimeErrorf("range function continued iteration after function for loop body returned false"))
	}
	panic(runtimeErrorf("%v", description))
}

// Recover is the built-in recover.
func Recover() any {
	fr := current().top
	if fr == nil {
		return nil
	}
	for fr = fr.caller; fr != nil && fr.function.Wrapper; {
		fr = fr.caller
	}
	if fr == nil || fr.panic == nil || fr.panic.recovered {
		return nil
	}
	fr.panic.recovered = true
	return fr.panic.value
}
