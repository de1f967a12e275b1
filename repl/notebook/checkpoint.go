package notebook

import (
	"sync"
	"time"
)

// Saving after every cell would cost the square of a long notebook's length. So checkpoints
// may take freeTime, and then one part in timeShare of the run. One that is over this budget waits.
const (
	freeTime  = 250 * time.Millisecond
	timeShare = 20
)

type checkpoints struct {
	save func()

	mu      sync.Mutex
	start   time.Time
	spent   time.Duration
	waiting *time.Timer
	stopped bool
}

// request saves now, or as soon as the budget allows.
func (c *checkpoints) request() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting != nil {
		return
	}
	wait := (c.spent-freeTime)*timeShare - time.Since(c.start)
	if wait <= 0 {
		c.take()
		return
	}
	c.waiting = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.waiting = nil; !c.stopped {
			c.take()
		}
	})
}

func (c *checkpoints) take() {
	began := time.Now()
	c.save()
	c.spent += time.Since(began)
}

// stop waits for a checkpoint in progress, and drops one that is waiting.
func (c *checkpoints) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped = true; c.waiting != nil {
		c.waiting.Stop()
	}
}
