package usercode

import (
	"context"
	"errors"
	"testing"
)

// A deep stack can take longer to unwind than a call may run.
func TestAFaultThatShowsLateIsNotCalledAnEndlessLoop(t *testing.T) {
	t.Parallel()
	overflow := errors.New("stack overflow")
	g := &guard{isolate: func(ctx context.Context, _ func()) error {
		<-ctx.Done()
		return overflow
	}}
	if err := g.run(t.Context(), &batch{}, nil); !errors.Is(err, overflow) || errors.Is(err, errTooSlow) {
		t.Errorf("error = %v", err)
	}
}
