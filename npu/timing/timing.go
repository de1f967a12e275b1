// Package timing reads a program for its cycles. It never looks at data.
//
// It is a discrete-event simulation in whole cycles. At each instant the units' queues run, in a fixed order, until all
// block. Units are pipelined: one is free again before its result's latency has passed. A memory's shared bandwidth is
// a link, whose only state is the time when it is next free; it is granted in order of simulated time.
//
// When a loop's state repeats, the timer jumps over its steady iterations. That is
// exact: the fully stepped run gives the same cycles and the same timeline.
//
// The cores of a group are timed as waves: one core stands for all that work
// at once, and its use of anything that they share counts once for each. That
// is a model, and the jump is exact within it. Where the cores' trip counts
// differ, the one with the most work stands for them.
package timing

import (
	"context"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Cycles is a time or a duration, in cycles of the device's clock.
type Cycles int64

// Timer times programs and routines on one device. They must have passed the checker.
type Timer struct {
	// Stepped turns the jump over steady states off.
	Stepped bool
	// Footprint is the global memory that the whole run uses. If the cache holds it, it is warm.
	// [Timer.Program] takes it from the program.
	Footprint int64

	machine  *machine.Machine
	accounts map[*CallResult][]Account // nil unless they are wanted
}

// NewTimer returns a timer for the device.
func NewTimer(d *devices.Device) (*Timer, error) {
	m, err := machine.New(d)
	if err != nil {
		return nil, err
	}
	return &Timer{machine: m}, nil
}

// Result is the timing of a program.
type Result struct {
	// Total includes the launch.
	Total    Cycles
	Calls    []*CallResult
	Timeline Timeline
	// Loading is what the first run takes beyond Total, to bring ResidentBytes of weights on chip.
	Loading       Cycles
	ResidentBytes int64
}

// CallResult is the timing of one call. Like calls share one.
type CallResult struct {
	Cycles Cycles
	// Starting is the part of Cycles before any unit can work.
	Starting Cycles
	// Busy and Stalled are for one copy of each unit, in the order of [Timeline.Lanes].
	// A unit is stalled while it waits for a semaphore.
	Busy, Stalled []Cycles
	Work          Work
	// Skipped says that the call lies in the faster branch of an If, and so counts for nothing.
	Skipped bool
}

// Time times a program on its own device.
func Time(ctx context.Context, p *program.Program) (*Result, error) {
	t, err := NewTimer(p.Device)
	if err != nil {
		return nil, err
	}
	return t.Program(ctx, p)
}

// Program times the calls of a program, and of each If those of the slower branch.
func (t *Timer) Program(ctx context.Context, p *program.Program) (*Result, error) {
	t = &Timer{Stepped: t.Stepped, Footprint: p.Footprint(), machine: t.machine, accounts: t.accounts}
	result := &Result{Total: Cycles(p.Device.LaunchCycles)}
	result.Timeline.Lanes = lists.Map(t.machine.Units, func(u *machine.Unit) string { return u.Name })
	type firstRun struct {
		result  *CallResult
		start   Cycles
		entries Repeat
	}
	log := &result.Timeline.Entries
	seen := map[string]firstRun{}
	task := progress.Start(ctx, "count cycles", len(p.Calls))
	defer task.Done()
	faster, err := t.fasterBranches(ctx, p)
	if err != nil {
		return nil, err
	}
	for i := range p.Calls {
		if faster[i] {
			result.Calls = append(result.Calls, t.skipped())
			continue
		}
		call := &p.Calls[i]
		key := call.Key()
		first, ok := seen[key]
		if ok {
			again := first.entries
			again.Period = result.Total - first.start
			*log = append(*log, Entry{Repeat: &again})
		} else {
			first = firstRun{start: result.Total, entries: Repeat{First: len(*log), Times: 1}}
			if first.result, err = t.run(ctx, p.Routines[call.Callee], call, result.Total, log); err != nil {
				return nil, err
			}
			first.result.Work = t.Work(p.Routines[call.Callee], call)
			first.entries.End = len(*log)
			seen[key] = first
		}
		result.Calls = append(result.Calls, first.result)
		task.Add(1)
		if result.Total += first.result.Cycles; result.Total > maxCycles {
			return nil, errTooLong
		}
	}
	result.ResidentBytes, result.Loading, err = t.loading(ctx, p)
	return result, err
}

// Call returns the cycles of one call, and records nothing.
func (t *Timer) Call(ctx context.Context, r *program.Routine, call *tile.Call) (Cycles, error) {
	result, err := t.run(ctx, r, call, 0, nil)
	if err != nil {
		return 0, err
	}
	return result.Cycles, nil
}
