package hub

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"npulab/internal/progress"
)

const (
	attempts   = 4
	firstPause = 100 * time.Millisecond
	// longestWait is twice the window of the Hub's rate limits.
	longestWait = 10 * time.Minute
)

// transientError is a fault of the network or the server, which may be gone at the next try.
type transientError struct {
	error
	wait time.Duration // that the server asked for
}

func (e transientError) Unwrap() error { return e.error }

// spentLimit matches the Hub's RateLimit header once no requests remain, with the seconds until some do.
var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// askedWait reads Retry-After, which holds seconds or a date, or else RateLimit.
func askedWait(r *http.Response) time.Duration {
	text := r.Header.Get("Retry-After")
	if match := spentLimit.FindStringSubmatch(r.Header.Get("RateLimit")); text == "" && match != nil {
		text = match[1]
	}
	if date, err := http.ParseTime(text); err == nil {
		now, err := http.ParseTime(r.Header.Get("Date")) // our own clock may be off
		if err != nil {
			now = time.Now()
		}
		return max(date.Sub(now), 0)
	}
	seconds, _ := strconv.ParseUint(text, 10, 32) // 0 if there is none
	return time.Duration(seconds) * time.Second
}

// retry calls try again after a transient fault, each time after a longer pause, to which it adds
// the wait that the server asks for. Its own error is final: no outer retry repeats it.
func retry(ctx context.Context, try func() error) error {
	for i := 0; ; i++ {
		err := try()
		fault, isTransient := errors.AsType[transientError](err)
		switch {
		case !isTransient:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case i == attempts-1 || fault.wait > longestWait:
			return errors.New(err.Error())
		}
		if err := pause(ctx, firstPause<<(2*i)+fault.wait); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, wait time.Duration) error {
	task := progress.Start(ctx, "wait for the Hub (s)", int(wait/time.Second))
	defer task.Done()
	for ; wait > 0; wait -= time.Second {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(wait, time.Second)):
			task.Add(int(min(wait/time.Second, 1)))
		}
	}
	return nil
}
