package kernel

import (
	"context"
	"os"
	"strconv"
	"time"
)

// watchParent returns a channel that is closed when the Jupyter that started
// this process is gone. Jupyter names itself in JPY_PARENT_PID, and leaves that
// unset for a kernel that is meant to outlive it.
func watchParent(ctx context.Context) <-chan struct{} {
	parent, err := strconv.Atoi(os.Getenv("JPY_PARENT_PID"))
	if err != nil || parent <= 0 {
		return nil
	}
	gone, alive := make(chan struct{}), aliveCheck(parent)
	go func() {
		for alive() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
		close(gone)
	}()
	return gone
}
