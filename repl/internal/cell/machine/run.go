// Package machine is the compiled half of a running cell. The interpreter
// does a function's jumps, arithmetic, loads and stores; calls, defers,
// panics, goroutines, interfaces, maps and channels are done here.
//
// Most exported functions make an operation: a function value, fitted to the
// types at one place in a cell, for lowered code to call.
package machine

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"npulab/internal/callsite"
	"npulab/internal/memory"
)

// A Machine runs the cells of one session.
type Machine struct {
	// Report is told of a failure in a goroutine that outlived its cell.
	Report func(*Failure)
	// Files gives the lines of sites.
	Files  *token.FileSet
	active atomic.Pointer[Run]
}

// The kinds of failure.
const (
	KindPanic     = "Panic"
	KindError     = "Error"
	KindInterrupt = "Interrupt"
	KindExit      = "Exit"
)

// A Failure is why a run ended early.
type Failure struct {
	Kind, Message string
	Stack         []Site // innermost first
}

// A Run is one cell being run, with the goroutines that it starts.
type Run struct {
	machine     *Machine
	host        Host
	ctx         context.Context // cancelled when the run fails, and only then
	cancel      context.CancelFunc
	stop, grace *signal

	mu      sync.Mutex
	failure *Failure
	over    bool
}

// A Host receives what a cell tells its session.
type Host interface {
	Display(values []any) error
	Result(values []any) error
	Declared(statements int)
}

const (
	// graceTime is how long deferred calls may run after a failure.
	graceTime = 300 * time.Millisecond
	// abandonTime is how long a failed run waits for a goroutine that is
	// inside compiled code. It is left to die when that code returns.
	abandonTime = 500 * time.Millisecond
)

func (m *Machine) newRun(ctx context.Context, host Host) *Run {
	r := &Run{machine: m, host: host, stop: newSignal(), grace: newSignal()}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// running returns the run to which a callback from compiled code belongs.
func (m *Machine) running() *Run {
	if r := m.active.Load(); r != nil {
		return r
	}
	r := m.newRun(context.Background(), nil)
	r.over = true
	return r
}

// Run calls the functions in turn, until one fails or ctx is cancelled.
func (m *Machine) Run(ctx context.Context, host Host, functions []*Function) *Failure {
	memory.CheckMapped() // so that the cell cannot read a file of weights that has changed
	r := m.newRun(ctx, host)
	m.active.Store(r)
	defer m.active.Store(nil)
	finished := r.start(func() {
		for _, f := range functions {
			f.Call(nil)
		}
	})
	select {
	case <-finished:
	case <-r.stop.done:
	case <-ctx.Done():
		r.fail(&Failure{Kind: KindInterrupt, Message: "interrupted"})
	}
	return r.end(finished)
}

// Isolate runs body, which calls functions of cells, apart from the cell that is
// running: its failure is returned, and fails nothing else. If ctx ends first,
// the failure is an interrupt, with the place that body had reached.
func (m *Machine) Isolate(ctx context.Context, body func()) error {
	r := m.newRun(ctx, idleHost{})
	finished := r.start(body)
	select {
	case <-finished:
	case <-ctx.Done():
		r.fail(&Failure{Kind: KindInterrupt, Message: context.Cause(ctx).Error()})
	}
	failure := r.end(finished)
	if failure == nil {
		return nil
	}
	message := failure.Message
	if failure.Kind == KindPanic {
		message = "panic: " + message
	}
	if line := m.firstLine(failure.Stack); line != "" {
		message = line + ": " + message
	}
	return errors.New(message)
}

// firstLine returns the innermost known place of a traceback as file:line, or "".
func (m *Machine) firstLine(stack []Site) string {
	for _, site := range stack {
		if p := m.Files.Position(site.Pos); p.IsValid() {
			return fmt.Sprintf("%s:%d", p.Filename, p.Line)
		}
	}
	return ""
}

func init() {
	callsite.InCell = func() (*token.File, token.Pos) {
		if g := current(); g != nil {
			for _, site := range g.stack() {
				if file := g.run.machine.Files.File(site.Pos); file != nil {
					return file, site.Pos
				}
			}
		}
		return nil, token.NoPos
	}
}

// start runs body on a goroutine of the run. The channel closes when it returns.
func (r *Run) start(body func()) <-chan struct{} {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		r.adopt(body)
	}()
	return finished
}

// end waits a little for a body that has been told to stop, and returns the run's failure.
func (r *Run) end(finished <-chan struct{}) *Failure {
	select {
	case <-finished:
	case <-time.After(abandonTime):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	return r.failure
}

// fail stops the run's goroutines. Only the first failure counts. After the
// cell has ended, a failure is reported and its other goroutines carry on.
func (r *Run) fail(f *Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.failure != nil:
	case r.over:
		r.machine.Report(f)
	default:
		r.halt(f)
	}
}

func (r *Run) halt(f *Failure) {
	r.failure = f
	r.stop.raise()
	r.cancel()
	time.AfterFunc(graceTime, r.grace.raise)
}

// stopLeftovers stops the goroutines of a cell that has ended.
func (r *Run) stopLeftovers(f *Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil {
		r.halt(f)
		r.machine.Report(f)
	}
}

func (r *Run) isOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.over
}

// noteStopped records where the cell was when it was stopped from outside.
func (r *Run) noteStopped(g *goroutine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.failure; !r.over && f != nil && f.Stack == nil {
		f.Stack = g.stack()
	}
}

// A signal can be polled by interpreted code and waited for by compiled code.
type signal struct {
	live bool // until it is raised
	done chan struct{}
}

func newSignal() *signal { return &signal{live: true, done: make(chan struct{})} }

// Loops poll the flag with a plain load, which is all that they can afford.
//
//go:norace
func (s *signal) raise() {
	s.live = false
	close(s.done)
}

// Context returns the context of the cell on whose behalf the caller runs.
func Context() context.Context {
	if g := current(); g != nil {
		return g.run.ctx
	}
	return context.Background()
}

// host returns the cell to which output goes: the one that is running, even
// if an earlier one started the caller.
func host() Host {
	if g := current(); g != nil {
		if r := g.run.machine.active.Load(); r != nil {
			return r.host
		}
	}
	return idleHost{}
}

// idleHost stands in between cells, when there is only the text stream.
type idleHost struct{}

func (idleHost) Display(values []any) error { _, err := fmt.Fprintln(os.Stdout, values...); return err }
func (idleHost) Result([]any) error         { return nil }
func (idleHost) Declared(int)               {}
