package capture

import (
	"slices"
	"sync"
	"time"

	"npulab/repl/output"
)

// Jupyter's server discards output past 1,000 messages a second. These limits
// keep a cell's text under half of that.
const (
	batchDelay = 50 * time.Millisecond
	batchBytes = 1 << 20
	batchRuns  = 20
)

// batch gathers text until it is old or large. The sink is called with the lock
// held, so a slow sink slows the writers, and memory stays bounded.
type batch struct {
	sink func(output.Event)

	mu    sync.Mutex
	runs  []run
	bytes int
	timer *time.Timer
}

type run struct {
	stream string
	text   []byte
}

func (b *batch) add(stream string, text []byte) {
	if len(text) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	last := len(b.runs) - 1
	switch {
	case last >= 0 && b.runs[last].stream == stream:
		b.runs[last].text = append(b.runs[last].text, text...)
	case len(b.runs) == batchRuns:
		// Runs alternate, so the one before the last is of this stream.
		b.runs[last-1].text = append(b.runs[last-1].text, text...)
	default:
		b.runs = append(b.runs, run{stream, slices.Clone(text)})
	}
	if b.bytes += len(text); b.bytes >= batchBytes {
		b.flush()
	} else if b.timer == nil {
		b.timer = time.AfterFunc(batchDelay, func() { b.flushThen(nil) })
	}
}

func (b *batch) flushThen(next *output.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flush()
	if next != nil {
		b.sink(*next)
	}
}

func (b *batch) flush() {
	if b.timer != nil {
		b.timer.Stop()
	}
	for _, r := range b.runs {
		b.sink(output.Event{Kind: output.Stream, Stream: r.stream, Text: string(r.text)})
	}
	b.runs, b.bytes, b.timer = nil, 0, nil
}
