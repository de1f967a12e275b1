// Package iter stands in for the generic functions of its namesake.
package iter

import (
	"iter"
	"runtime"
)

const stopped = "iter.Pull: the sequence is still running, or was stopped with a cell that failed"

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
		suspended  bool // it ended between two calls of next
		panicked   any
	}
	// A failure stops the producer with its cell, so neither side may wait to send.
	resume, steps := make(chan bool, 1), make(chan step, 1)
	started, finished, advancing := false, false, false
	produce := func() {
		last, wanted := step{exited: true}, true
		defer func() {
			last.panicked = recover()
			select {
			case steps <- last:
			default: // nobody took the step before
			}
		}()
		seq(func(k K, v V) bool {
			if wanted {
				steps <- step{key: k, value: v, ok: true}
				last.suspended = true
				wanted = <-resume
				last.suspended = false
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
		case advancing && wanted:
			panic(stopped)
		case advancing:
			finished = true
			return s
		case started:
			resume <- wanted
		default:
			started = true
			go produce()
		}
		advancing = true
		if s = <-steps; s.suspended {
			if wanted {
				panic(stopped)
			}
			s = step{}
		}
		finished, advancing = !s.ok, false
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
