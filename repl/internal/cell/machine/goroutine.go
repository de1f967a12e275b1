package machine

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
	"unsafe"

	"npulab/internal/memory"
)

// A goroutine is the state of one goroutine that is running cell code.
type goroutine struct {
	run          *Run
	top          *frame
	stop         *signal    // at first the run's, then the grace that deferred calls get
	skipDefer    bool       // set by os.Exit
	stackChecked uintptr    // how deep the stack may be before it is looked at again
	passing      *panicking // the panic on its way to the calling frame
}

// goroutines finds that state by the run time's own record, since compiled
// code that calls back into a cell has no argument to pass it in.
var goroutines sync.Map

// runtimeG is the start of the run time's record of a goroutine.
type runtimeG struct{ _, stackHigh uintptr }

func current() *goroutine {
	g, _ := goroutines.Load(getG())
	state, _ := g.(*goroutine)
	return state
}

// Idle reports whether no goroutine is running cell code.
func Idle() bool {
	for range goroutines.Range {
		return false
	}
	return true
}

// adopt runs body as part of r. A panic that leaves it fails the run instead
// of the process. It reports whether body returned.
func (r *Run) adopt(body func()) (returned bool) {
	g := &goroutine{run: r, stop: r.stop, stackChecked: 1 << 20}
	goroutines.Store(getG(), g)
	defer goroutines.Delete(getG())
	r.watch(1)
	defer r.watch(-1)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // for mapped files that have changed
	root := &frame{g: g}
	root.try(func() { body(); returned = true })
	if root.panic != nil {
		r.fail(root.panic.failure())
	}
	return returned
}

// callFromOutside calls f on a goroutine that compiled code has started.
// There is no telling whether that code survives a panic, so a call that
// fails ends the goroutine.
func (f *Function) callFromOutside(args []reflect.Value) (results []reflect.Value) {
	if !f.Machine.running().adopt(func() { results = f.Call(args) }) {
		runtime.Goexit()
	}
	return results
}

// abort ends the goroutine. Unlike a panic, this cannot be recovered from.
func (g *goroutine) abort() {
	g.stop = g.run.grace
	runtime.Goexit()
}

// failHere ends the run with a failure at the current line.
func failHere(kind, message string) {
	g := current()
	if g == nil { // Compiled code was given a replacement, and has called it on a goroutine of its own.
		runtime.Goexit()
	}
	g.run.fail(&Failure{Kind: kind, Message: message, Stack: g.stack()})
	g.abort()
}

// Stop ends the calling goroutine, whose run has been stopped.
func Stop() {
	g := current()
	g.run.noteStopped(g)
	g.abort()
}

// maxStackBytes keeps well clear of the gigabyte at which Go ends the process.
const maxStackBytes = 240 << 20

// checkStack fails a recursion that is too deep, or whose stack, which grows by doubling, might not fit.
func (g *goroutine) checkStack() {
	used := stackUsed()
	if used > maxStackBytes {
		crash("stack overflow: the recursion is too deep, or never ends")
	}
	g.stackChecked = min(used+used/2, maxStackBytes)
	if err := memory.Check(3 * int(used)); err != nil {
		crash("stack overflow: " + err.Error())
	}
}

func stackUsed() uintptr {
	var here byte
	return getG().stackHigh - uintptr(unsafe.Pointer(&here))
}
