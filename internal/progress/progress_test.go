package progress

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyLongOutermostWorkIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		updates := make(chan Update, 100)
		ctx := With(context.Background(), func(u Update) { updates <- u })
		Start(ctx, "quick", 1).Done()

		outer := Start(ctx, "sweep", 2)
		for range 2 {
			inner := Start(ctx, "compile", 1)
			time.Sleep(330 * time.Millisecond)
			inner.Add(1)
			inner.Done()
			outer.Add(1)
		}
		outer.Done()
		outer.Done()
		time.Sleep(time.Second)
		close(updates)

		var got []Update
		for u := range updates {
			got = append(got, u)
		}
		want := []Update{
			{Label: "sweep", Done: 1, Total: 2, Elapsed: 500 * time.Millisecond, First: true},
			{Label: "sweep", Done: 1, Total: 2, Elapsed: 600 * time.Millisecond},
			{Label: "sweep", Done: 2, Total: 2, Elapsed: 660 * time.Millisecond, Last: true},
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %#v\nwant %#v", got, want)
		}
	})
}

func TestString(t *testing.T) {
	for want, u := range map[string]Update{
		"run ██████░░░░░░░░░░░░░░░░░░ 1/4  1.5 s": {Label: "run", Done: 1, Total: 4, Elapsed: 1500 * time.Millisecond},
		"run ████████████████████████ 4/4  0.0 s": {Label: "run", Done: 9, Total: 4},
		"run 9  0.0 s": {Label: "run", Done: 9},
	} {
		if got := u.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
