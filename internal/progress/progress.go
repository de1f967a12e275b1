// Package progress lets long work say how far it is, to whoever made its context.
//
//	task := progress.Start(ctx, "compile", len(nodes))
//	defer task.Done()
//	for range nodes { ...; task.Add(1) }
//
// Work that ends quickly is never reported, and neither is work inside another task.
package progress

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	quietStart = 500 * time.Millisecond
	interval   = 100 * time.Millisecond
)

// Update is the state of a task.
type Update struct {
	Label       string
	Done, Total int // Total is 0 if unknown
	Elapsed     time.Duration
	First, Last bool // of this task's updates
}

// String draws the update as a bar of one line.
func (u Update) String() string {
	elapsed := u.Elapsed.Seconds()
	if u.Total <= 0 {
		return fmt.Sprintf("%s %d  %.1f s", u.Label, u.Done, elapsed)
	}
	const width = 24
	done := max(0, min(u.Done, u.Total))
	filled := int(width * float64(done) / float64(u.Total))
	return fmt.Sprintf("%s %s%s %d/%d  %.1f s", u.Label,
		strings.Repeat("█", filled), strings.Repeat("░", width-filled), done, u.Total, elapsed)
}

type key struct{}

type reporter struct {
	report func(Update)
	busy   atomic.Bool
}

// With returns a context whose tasks call report, one call at a time.
func With(ctx context.Context, report func(Update)) context.Context {
	return context.WithValue(ctx, key{}, &reporter{report: report})
}

// Task is a piece of work. It is safe for concurrent use, and a nil one does nothing.
type Task struct {
	to    *reporter
	start time.Time
	done  atomic.Int64

	mu    sync.Mutex
	state Update
	timer *time.Timer
}

// Start begins a task of total steps, or of an unknown number if total is 0.
// The caller must call Done.
func Start(ctx context.Context, label string, total int) *Task {
	if ctx == nil {
		return nil
	}
	to, _ := ctx.Value(key{}).(*reporter)
	if to == nil || !to.busy.CompareAndSwap(false, true) {
		return nil
	}
	t := &Task{to: to, start: time.Now(), state: Update{Label: label, Total: total, First: true}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(quietStart, t.tick)
	return t
}

// Add counts n more steps. It costs one atomic addition.
func (t *Task) Add(n int) {
	if t != nil {
		t.done.Add(int64(n))
	}
}

// Done ends the task, whether or not all its steps were made.
func (t *Task) Done() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.Last {
		return
	}
	t.timer.Stop()
	t.state.Last = true
	if !t.state.First {
		t.report()
	}
	t.to.busy.Store(false)
}

func (t *Task) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.state.Last {
		t.report()
		t.timer.Reset(interval)
	}
}

func (t *Task) report() {
	t.state.Done, t.state.Elapsed = int(t.done.Load()), time.Since(t.start)
	t.to.report(t.state)
	t.state.First = false
}
