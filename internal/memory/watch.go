package memory

import (
	"math"
	"sync/atomic"
	"time"
)

// overshoot is how far into the reserve the process may grow while the collector catches up.
const overshoot = reserve / 8

type watcher struct {
	exhausted  func(error)
	stopped    atomic.Bool
	measuredAt int64 // what the process held when the system was last asked
	floor      int64 // the least that it has held since the start, or the last failure
}

const watchInterval = 10 * time.Millisecond

// Watch calls exhausted whenever the process has outgrown its memory by allocations that nobody
// checked. That leaves part of the reserve, in which to stop whatever is growing.
func Watch(exhausted func(error)) (stop func()) {
	w := &watcher{exhausted: exhausted, floor: math.MaxInt64}
	first := time.AfterFunc(watchInterval, w.look)
	return func() {
		w.stopped.Store(true)
		first.Stop()
	}
}

func (w *watcher) look() {
	if err := w.outgrown(); w.stopped.Load() {
		return
	} else if err != nil {
		w.exhausted(err)
	}
	time.AfterFunc(watchInterval, w.look)
}

func (w *watcher) outgrown() error {
	mutex.Lock()
	defer mutex.Unlock()
	held, _ := heldAndIdle()
	w.floor, w.measuredAt = min(w.floor, held), min(w.measuredAt, held)
	// When memory is full, small work must go on, if only to let go of what fills it.
	over := func(held int64) bool { return held-overshoot > ceiling && held > w.floor+leastCredit }
	if !over(held) && held < w.measuredAt+overshoot {
		return nil
	}
	state := measure(false)
	if w.measuredAt = state.Held; !over(state.Held) {
		return nil
	}
	w.floor = state.Held
	state.Needed, state.Available, state.Held = state.Held-ceiling, 0, max(ceiling, 0)
	return &state
}
