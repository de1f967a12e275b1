package memory

import (
	"sync/atomic"
	"time"
)

// overshoot is how far into the reserve the process may grow while the collector catches up.
const overshoot = reserve / 8

// watched is guarded by the mutex.
var watched struct {
	measuredAt int64 // what the process held when the system was last asked
	failedAt   int64 // the least that it has held since the last failure
}

// Watch calls exhausted whenever the process has outgrown its memory by allocations that nobody
// checked. That leaves part of the reserve, in which to stop whatever is growing.
func Watch(exhausted func(error)) (stop func()) {
	const interval = 10 * time.Millisecond
	var stopped atomic.Bool
	var look func()
	look = func() {
		if stopped.Load() {
			return
		}
		if err := outgrown(); err != nil {
			exhausted(err)
		}
		time.AfterFunc(interval, look)
	}
	first := time.AfterFunc(interval, look)
	return func() {
		stopped.Store(true)
		first.Stop()
	}
}

func outgrown() error {
	mutex.Lock()
	defer mutex.Unlock()
	held, _ := heldAndIdle()
	watched.failedAt = min(watched.failedAt, held)
	// After a failure, small work must go on, if only to let go of what fills the memory.
	over := func() bool { return held-overshoot > ceiling && held > watched.failedAt+leastCredit }
	if !over() && held < watched.measuredAt+overshoot {
		watched.measuredAt = min(watched.measuredAt, held)
		return nil
	}
	state := measure(false)
	if watched.measuredAt = held; !over() {
		return nil
	}
	watched.failedAt = held
	state.Needed, state.Available, state.Held = held-ceiling, 0, max(ceiling, 0)
	return &state
}
