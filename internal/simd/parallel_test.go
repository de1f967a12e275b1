package simd

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestSplitCoversEachItemOnce(t *testing.T) {
	for n := 1; n < 30; n++ {
		for workers := 1; workers <= min(n, 7); workers++ {
			visits, owners := make([]int, n), make([]int, n)
			split(n, workers, func(worker, lo, hi int) {
				if size := hi - lo; size != n/workers && size != ceilDiv(n, workers) {
					t.Errorf("%d items, %d workers: uneven range [%d,%d)", n, workers, lo, hi)
				}
				for i := lo; i < hi; i++ {
					visits[i]++
					owners[i] = worker
				}
			})
			if slices.Min(visits) != 1 || slices.Max(visits) != 1 || !slices.IsSorted(owners) || owners[n-1] != workers-1 {
				t.Errorf("%d items, %d workers: visits %v by %v", n, workers, visits, owners)
			}
		}
	}
}

func TestForSplitsOnlyLargeWork(t *testing.T) {
	bound := Workers()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []struct{ procs, n, cost, want int }{
		{2, 0, 1e9, 0},
		{2, -1, 1e9, 0},
		{2, 100, 10, 1},
		{2, 1, 1e9, 1},
		{1, 100, 1e9, 1},
		{2, 1e6, 0, min(2, bound)},
		{2, math.MaxInt, math.MaxInt, min(2, bound)},
		{bound + 3, 1e6, 1e9, bound},
	} {
		runtime.GOMAXPROCS(c.procs)
		var calls, items atomic.Int64
		For(c.n, c.cost, func(worker, lo, hi int) {
			calls.Add(1)
			items.Add(int64(hi - lo))
			if worker < 0 || worker >= bound {
				t.Errorf("%+v: worker %d of %d", c, worker, bound)
			}
		})
		if int(calls.Load()) != c.want || int(items.Load()) != max(c.n, 0) {
			t.Errorf("%+v: %d calls covered %d items", c, calls.Load(), items.Load())
		}
	}
}

// ending runs f on a goroutine of its own and tells how it ended.
func ending(f func()) (o outcome) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { o.panicked = recover() }()
		f()
		o.returned = true
	}()
	<-done
	return o
}

func TestSplitPassesOnTheLowestFailureAfterWaiting(t *testing.T) {
	first, second := errors.New("first"), errors.New("second")
	slow := func() { time.Sleep(5 * time.Millisecond) }
	panicFirst, panicSecond := func() { panic(first) }, func() { panic(second) }
	for name, c := range map[string]struct {
		bodies []func()
		want   outcome
	}{
		"no failure":       {[]func(){slow, slow}, outcome{returned: true}},
		"caller panics":    {[]func(){panicFirst, slow, panicSecond}, outcome{panicked: first}},
		"workers panic":    {[]func(){func() {}, panicFirst, panicSecond, slow}, outcome{panicked: first}},
		"caller exits":     {[]func(){runtime.Goexit, slow}, outcome{}},
		"worker exits":     {[]func(){func() {}, runtime.Goexit, slow}, outcome{}},
		"panic, then exit": {[]func(){slow, panicFirst, runtime.Goexit}, outcome{panicked: first}},
	} {
		var ended atomic.Int64
		got := ending(func() {
			split(len(c.bodies), len(c.bodies), func(worker, _, _ int) {
				defer ended.Add(1)
				c.bodies[worker]()
			})
		})
		if got != c.want || int(ended.Load()) != len(c.bodies) {
			t.Errorf("%s: got %+v after %d ranges ended, want %+v", name, got, ended.Load(), c.want)
		}
	}
}
