package usercode

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"npulab/internal/lists"
)

// A call of a function that runs as it is may take timeLimit, and timePerElement more.
const (
	timeLimit      = 3 * time.Second
	timePerElement = 100 * time.Microsecond
)

var errTooSlow = errors.New("is a loop endless?")

// guard keeps a function's faults from the caller. Calls go one at a time, since
// the function may use variables outside it.
type guard struct {
	isolate func(ctx context.Context, body func()) error

	mu       sync.Mutex
	failure  error
	failedAt time.Time
}

func (g *guard) guarded(call func(*batch) error) code {
	return func(ctx context.Context, b *batch) error {
		asked := time.Now()
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.failedAt.After(asked) { // the other threads of a run need not each wait for the same fault
			return g.failure
		}
		err := g.run(ctx, b, call)
		if err != nil && ctx.Err() == nil {
			g.failure, g.failedAt = err, time.Now()
		}
		return err
	}
}

func (g *guard) run(ctx context.Context, b *batch, call func(*batch) error) error {
	// A call that is given up on may go on writing, so it gets a batch of its own.
	own := *b
	own.out, own.in = make([]float64, len(b.out)), lists.Map(b.in, slices.Clone)
	limit := timeLimit + timePerElement*time.Duration(b.rows*longest(b.inShape, b.outShape))
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	slow := fmt.Errorf("it was stopped after %v in one call; %w", limit.Round(time.Second), errTooSlow)

	result := make(chan error, 1)
	err := g.isolate(limited, func() { result <- call(&own) })
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && limited.Err() != nil && strings.HasSuffix(err.Error(), context.DeadlineExceeded.Error()):
		return fmt.Errorf("%s%w", strings.TrimSuffix(err.Error(), context.DeadlineExceeded.Error()), slow)
	case err != nil:
		return err
	case len(result) == 0:
		return errors.New("it ended its goroutine")
	}
	copy(b.out, own.out)
	return <-result
}

// isolateCompiled cannot stop body: when ctx ends, that is left running.
func isolateCompiled(ctx context.Context, body func()) error {
	done := make(chan error, 1)
	go func() {
		defer close(done)
		defer func() {
			if fault := recover(); fault != nil {
				done <- fmt.Errorf("%spanic: %v", panicSite(), fault)
			}
		}()
		body()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// panicSite gives "file:line: " from a deferred call.
func panicSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Sprintf("%s:%d: ", filepath.Base(frame.File), frame.Line)
		}
	}
	return ""
}
