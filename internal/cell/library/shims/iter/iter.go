// Package iter stands in for the generic functions of its namesake.
package iter

import (
	"iter"
	"runtime"
)

// Pull is iter.Pull.
func Pull[V any](seq iter.Seq[V]) (next func() (V, bool), stop func()) {
	pair, stop := Pull2(func(yield func(V, bool) bool) {
		seq(func(v V) bool { return yield(v, true) })
	})
	return func() (V, bool) {
		v, _, ok := pair()
		return v, ok
	}, stop
}

// Pull2 is iter.Pull2. The sequence runs on a goroutine that takes turns with
// the caller.
func Pull2[K, V any](seq iter.Seq2[K, V]) (next func() (K, V, bool), stop func()) {
	type step struct {
		key        K
		value      V
		ok, exited bool
		panicked   any
	}
	resume, steps := make(chan bool), make(chan step)
	started, finished := false, false
	produce := func() {
		last, wanted := step{exited: true}, true
		defer func() {
			last.panicked = recover()
			steps <- last
		}()
		seq(func(k K, v V) bool {
			if wanted {
				steps <- step{key: k, value: v, ok: true}
				wanted = <-resume
			}
			return wanted
		})
		last.exited = false
	}
	advance := func(wanted bool) (s step) {
		switch {
		case finished || !started && !wanted:
			finished = true
			return s
		case started:
			resume <- wanted
		default:
			started = true
			go produce()
		}
		s = <-steps
		finished = !s.ok
		if s.panicked != nil {
			panic(s.panicked)
		}
		if s.exited {
			runtime.Goexit()
		}
		return s
	}
	return func() (K, V, bool) {
		s := advance(true)
		return s.key, s.value, s.ok
	}, func() { advance(false) }
}
