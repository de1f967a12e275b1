package simd

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// minShare is the least work, in nanoseconds, that pays for waking a thread.
const minShare = 50_000

// maxWorkers is fixed because GOMAXPROCS can grow at any moment, even between
// a caller's sizing of its per-worker state and its call of For.
var maxWorkers = max(runtime.NumCPU(), runtime.GOMAXPROCS(0))

// Workers returns the bound on the worker numbers of [For]. It never changes.
func Workers() int { return maxWorkers }

// For splits [0,n) into contiguous ranges and calls body on each, on up to
// GOMAXPROCS goroutines, or on the caller's alone when there is little work.
// costPerItem is a rough time in nanoseconds. Each range has its own worker
// number in [0, Workers()), rising with lo.
//
// If body panics or calls [runtime.Goexit], For waits for the other ranges and
// then does the same in the caller. Of several failures, the lowest range's is
// passed on, as in a serial loop.
func For(n, costPerItem int, body func(worker, lo, hi int)) {
	if n <= 0 {
		return
	}
	shares := float64(n) * float64(max(costPerItem, 1)) / minShare
	if shares < 2 || n == 1 {
		body(0, 0, n)
		return
	}
	split(n, int(min(shares, float64(min(n, maxWorkers, runtime.GOMAXPROCS(0))))), body)
}

// outcome is how a worker ended. With neither field set, it called Goexit.
type outcome struct {
	returned bool
	panicked any
}

func split(n, workers int, body func(worker, lo, hi int)) {
	start := func(worker int) int { return worker*(n/workers) + min(worker, n%workers) }
	outcomes := make([]outcome, workers-1)
	var wg sync.WaitGroup
	wg.Add(len(outcomes))
	for i := range outcomes {
		go func() {
			defer wg.Done()
			defer func() { outcomes[i].panicked = recover() }()
			debug.SetPanicOnFault(true) // weights may lie in a mapped file that has changed
			body(i+1, start(i+1), start(i+2))
			outcomes[i].returned = true
		}()
	}
	func() {
		defer wg.Wait() // even if the caller's own range fails
		body(0, 0, start(1))
	}()
	for _, o := range outcomes {
		if o.panicked != nil {
			panic(o.panicked)
		}
		if !o.returned {
			runtime.Goexit()
		}
	}
}

// Each calls body for 0 to n-1 on all cores, until ctx ends. cost is an item's
// rough time in nanoseconds. Items are handed out one by one, so they need not be equal.
func Each(ctx context.Context, n, cost int, body func(i int)) {
	var next atomic.Int64
	For(n, cost, func(_, _, _ int) {
		for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
			body(i)
		}
	})
}
