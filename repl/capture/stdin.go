package capture

import (
	"context"
	"os"
	"runtime"
	"strings"
	"time"
)

const pollInterval = 20 * time.Millisecond

// Stdin is a standard input that asks for each line when something reads it.
// Its zero value is ready for use.
type Stdin struct{ r, w *os.File }

// Serve sets os.Stdin, and until stop is called answers each read that would
// block with a line from ask. If ask fails, the reader sees the end of the file.
func (in *Stdin) Serve(ctx context.Context, ask func(context.Context) (string, error)) (stop func(), err error) {
	if _, err := in.r.Stat(); err != nil && in.w != nil { // a cell closed it
		in.w.Close()
		in.w = nil
	}
	if in.w == nil {
		if in.r, in.w, err = os.Pipe(); err != nil {
			return nil, err
		}
		os.Stdin = in.r
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if !in.answer(ctx, ask) {
			in.w.Close()
			in.w = nil
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}

// answer reports whether the pipe can serve the next cell.
func (in *Stdin) answer(ctx context.Context, ask func(context.Context) (string, error)) bool {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	// No system call tells that a pipe has a reader waiting. But an os.File lets
	// one goroutine read at a time, so a read of no bytes waits if another does.
	probe := make(chan struct{}, 1)
	for r := in.r; ; {
		select {
		case <-ctx.Done():
			// A read that outlived its cell would take the next one's line.
			return len(probe) == 0 || !someoneReads()
		case <-ticker.C:
		}
		select {
		case probe <- struct{}{}:
			go func() {
				_, _ = r.Read(nil)
				<-probe
			}()
		default:
			if !isEmpty(r) || !someoneReads() {
				continue
			}
			line, err := ask(ctx)
			if err != nil || !write(ctx, in.w, line+"\n") {
				return false
			}
		}
	}
}

// write gives up when ctx ends: a long line may never be read to its end.
func write(ctx context.Context, w *os.File, text string) bool {
	written := make(chan error, 1)
	go func() {
		_, err := w.WriteString(text)
		written <- err
	}()
	select {
	case err := <-written:
		return err == nil
	case <-ctx.Done():
	}
	select {
	case err := <-written:
		return err == nil
	case <-time.After(pollInterval):
		return false
	}
}

// someoneReads confirms a probe, which may only have been kept from running.
func someoneReads() bool {
	stacks := make([]byte, 4<<20)
	n := runtime.Stack(stacks, true)
	for stack := range strings.SplitSeq(string(stacks[:n]), "\n\n") {
		state, calls, _ := strings.Cut(stack, "\n")
		if strings.Contains(state, blockedState) && strings.Contains(calls, "os.(*File).Read") &&
			!strings.Contains(calls, "(*Capture).pump") {
			return true
		}
	}
	return n == len(stacks)
}
