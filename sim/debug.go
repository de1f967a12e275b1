package sim

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Debugger runs a program's operations one at a time, in text order, and shows its memories.
// The iterations of all cores run one after another. It is not safe for use from two goroutines.
type Debugger struct {
	*paused
	listing listing
	resume  func() (struct{}, bool)
}

// Debug starts a run, and stops before its first operation. The program must be well formed,
// but may have races or deadlocks, which values do not show.
func Debug(p *program.Program, feed npu.Feed, opts ...Option) (*Debugger, error) {
	if p == nil {
		return nil, errors.New("the program is nil")
	}
	if err := errors.Join(p.Module().Verify(), p.CheckFit()); err != nil {
		return nil, err
	}
	d := &Debugger{paused: &paused{program: p}, listing: listingOf(p)}
	if err := d.load(newSettings(opts).ctx, feed); err != nil {
		return nil, err
	}
	var stop func()
	d.resume, stop = iter.Pull(d.run)
	runtime.AddCleanup(d, func(stop func()) { stop() }, stop)
	d.resume()
	return d, d.err
}

// Done reports whether the run has ended.
func (d *Debugger) Done() bool { return d.next == nil }

func (d *Debugger) here() listed { return d.listing[d.program.Calls[d.call].Callee][d.next] }

// until runs at least one operation, and then more until stop holds or the run ends.
func (d *Debugger) until(ctx context.Context, stop func() bool) (*Debugger, error) {
	if d.Done() && d.err == nil {
		return nil, errors.New("the run has ended; sim.Debug starts another")
	}
	for d.err == nil {
		if d.resume(); d.err == nil && (d.Done() || stop()) {
			return d, nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return nil, d.err
}

// Step runs one operation. Like the other moves it returns the debugger, which a cell then shows.
func (d *Debugger) Step() (*Debugger, error) {
	return d.until(context.Background(), func() bool { return true })
}

// StepLine runs the operations of the present line, up to one of another line or iteration.
func (d *Debugger) StepLine() (*Debugger, error) {
	line, call, iterations := d.here().line(), d.call, d.worker.env.Index
	return d.until(context.Background(), func() bool { return d.here().line() != line || d.call != call || d.worker.env.Index != iterations })
}

// Finish runs to the end.
func (d *Debugger) Finish(opts ...Option) (*Debugger, error) {
	return d.until(newSettings(opts).ctx, func() bool { return false })
}

// RunTo runs until it is about to start a line. The place is a kernel's line, as
// "cell3:12" or "12"; "text:40" for line 40 of the program's text; the name of one
// of the model's operators; or a part of an instruction's text, such as "matmul".
// It may end in iterations of loops, counted from 0, as in "cell3:12 when i=1 j=2".
func (d *Debugger) RunTo(place string, opts ...Option) (*Debugger, error) {
	s := newSettings(opts)
	line, wanted, err := cutIterations(place)
	if err != nil {
		return nil, err
	}
	stops, err := d.stopsAt(line, wanted)
	if err != nil {
		return nil, err
	}
	inside := func() bool {
		if d.Done() || !stops[stop{d.call, d.next}] {
			return false
		}
		for name, want := range wanted {
			if d.worker.env.Iteration[loopNamed(d.here().loops, name)] != want {
				return false
			}
		}
		return true
	}
	was, call, iterations := inside(), d.call, d.worker.env.Index
	if was && d.last.stmt == nil {
		return d, nil // the run starts there
	}
	_, err = d.until(s.ctx, func() bool {
		// The rest of a line that the run is already in does not count.
		was = was && inside() && d.call == call && d.worker.env.Index == iterations
		return !was && inside()
	})
	if err == nil && d.Done() {
		err = fmt.Errorf("the run has ended, and did not come to %s again; sim.Debug starts another", place)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// iteration is where an enclosing loop has got to.
type iteration struct {
	loop                     *tile.Loop
	number, of, first, count int
}

func (d *Debugger) iterations() (iterations []iteration) {
	env := &d.worker.env
	for depth, l := range d.here().loops {
		iterations = append(iterations, iteration{l, env.Iteration[depth], env.TripCount(l), env.Index[depth], env.Extent[depth]})
	}
	return iterations
}
