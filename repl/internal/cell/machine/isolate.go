package machine

import (
	"context"
)

// Isolate runs body, which calls functions of cells, apart from the cell that is
// running: its failure is returned, and fails nothing else. If ctx ends first,
// the failure is an interrupt, with the place that body had reached.
func (m *Machine) Isolate(ctx context.Context, body func()) *Failure {
	r := m.newRun(ctx, idleHost{})
	finished := r.start(body)
	select {
	case <-finished:
	case <-ctx.Done():
		r.fail(&Failure{Kind: KindInterrupt, Message: context.Cause(ctx).Error()})
	}
	return r.end(finished)
}
