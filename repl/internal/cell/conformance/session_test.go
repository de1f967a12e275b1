package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"npulab/repl"
)

var update = flag.Bool("update", false, "rewrite the outputs in testdata/sessions")

// TestSessions replays transcripts. In these, a line that starts with "> " is
// part of a cell, and the other lines are what that cell gives. There, "..."
// stands for words of Go's own, which change from release to release.
func TestSessions(t *testing.T) {
	rewritten := map[string]string{}
	for _, s := range sections(t, "testdata/sessions/*.txt") {
		t.Run(s.name, func(t *testing.T) {
			got := withWildcards(replay(t, s.code), s.code)
			file, name, _ := strings.Cut(s.name, "/")
			rewritten[file] += fmt.Sprintf("=== %s\n%s\n", name, got)
			if got != s.code && !*update {
				t.Errorf("got:\n%s\nwant:\n%s", got, s.code)
			}
		})
	}
	for file, text := range rewritten {
		if !*update {
			break
		}
		if err := os.WriteFile("testdata/sessions/"+file+".txt", []byte(strings.TrimSuffix(text, "\n")), 0o666); err != nil {
			t.Error(err)
		}
	}
}

// withWildcards puts each wanted line that has "..." in the place of the line that it matches.
func withWildcards(got, want string) string {
	lines := strings.Split(got, "\n")
	for i, line := range strings.Split(want, "\n") {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$"
		if i < len(lines) && regexp.MustCompile(pattern).MatchString(lines[i]) {
			lines[i] = line
		}
	}
	return strings.Join(lines, "\n")
}

func replay(t *testing.T, transcript string) (got string) {
	session, code := newSession(t), ""
	for line := range strings.Lines(transcript + "\n") {
		if rest, ok := strings.CutPrefix(line, "> "); ok {
			got, code = got+line, code+rest
			continue
		}
		if code == "" {
			continue
		}
		output := capture(t, func() {
			show := func(b repl.Bundle) { fmt.Printf("display %v: %s\n", slices.Sorted(maps.Keys(b)), b["text/plain"]) }
			if result, err := session.Run(t.Context(), repl.Cell{Code: code, Display: show}); err != nil {
				fmt.Println(describe(err))
			} else if result != nil {
				fmt.Printf("= %s\n", result["text/plain"])
			}
		}, &os.Stdout, &os.Stderr)
		if output == "" {
			output = "ok\n"
		}
		got, code = got+output, ""
	}
	return got
}

func kindOf(err error) string {
	if e, ok := errors.AsType[*repl.Error](err); ok {
		return e.Kind
	}
	return fmt.Sprint(err)
}

func TestInterrupt(t *testing.T) {
	for name, code := range map[string]string{
		"endless loop":       `for {}`,
		"goto":               `again: goto again`,
		"recursion":          `func f(n int) int { if n == 0 { return 1 }; return f(n-1) + f(n-1) }; f(99)`,
		"recover":            `for { func() { defer func() { recover() }(); for {} }() }`,
		"deferred loop":      `defer func() { for {} }(); for {}`,
		"callback":           `sort.Slice([]int{1, 2}, func(i, j int) bool { for {} })`,
		"iterator":           `for range func(yield func() bool) { for yield() {} } {}`,
		"String method":      `type T int; func (T) String() string { for {} }; T(1)`,
		"sleep":              `time.Sleep(time.Hour)`,
		"receive":            `<-make(chan int)`,
		"send":               `make(chan int) <- 1`,
		"range over channel": `for range make(chan int) {}`,
		"select":             `select {}`,
		"wait group":         `var wg sync.WaitGroup; wg.Go(func() { for {} }); wg.Wait()`,
		"mutex":              `var mu sync.Mutex; mu.Lock(); mu.Lock()`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			run(t, s, `import ("sort"; "sync"; "time"); n := 0; next := func() int { n++; return n }`)
			interrupt(t, s, code+"\n")
			if got := run(t, s, `next() + next()`); got != "3" {
				t.Errorf("an earlier closure gives %s afterwards", got)
			}
		})
	}
}

// interrupt runs code, and cancels it once it has started.
func interrupt(t *testing.T, s *repl.Session, code string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	started := func(repl.Bundle) { time.AfterFunc(20*time.Millisecond, cancel) }
	if _, err := s.Run(ctx, repl.Cell{Code: "display(0)\n" + code, Display: started}); kindOf(err) != "Interrupt" {
		t.Fatalf("got %v", err)
	}
}

func TestInterruptRunsDeferredCalls(t *testing.T) {
	s := newSession(t)
	run(t, s, `done := make(chan string, 1)`)
	interrupt(t, s, `defer func() { done <- "cleaned up" }(); for {}`)
	if got := run(t, s, `<-done`); got != "cleaned up" {
		t.Error(got)
	}
}

func TestInterruptSparesEarlierGoroutines(t *testing.T) {
	s := newSession(t)
	run(t, s, `c := make(chan int); go func() { for i := range 2 { c <- i + 7 } }()`)
	interrupt(t, s, `for {}`)
	if got := run(t, s, `<-c + <-c`); got != "15" {
		t.Error(got)
	}
}

func TestAbandonedCellDiesWhenItWakes(t *testing.T) {
	s := newSession(t)
	run(t, s, `import "sync"; var mu sync.Mutex; mu.Lock(); state, gone := "kept", make(chan int)`)
	interrupt(t, s, `defer close(gone); mu.Lock(); state = "overwritten"`)
	if got := run(t, s, `mu.Unlock(); <-gone; state`); got != "kept" {
		t.Error(got)
	}
}

func TestCancellingAFinishedCellStopsNothing(t *testing.T) {
	s := newSession(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.Run(ctx, repl.Cell{Code: `c := make(chan int); go func() { c <- <-c + 1 }()`})
	cancel()
	if got := run(t, s, `c <- 1; <-c`); err != nil || got != "2" {
		t.Error(got, err)
	}
}

func TestRunawayRecursion(t *testing.T) {
	for _, code := range []string{
		`func f(n int) int { return f(n+1) + 1 }; f(0)`,
		`type T struct{}; func (t T) String() string { return fmt.Sprint(t) }; fmt.Println(T{})`,
	} {
		s := newSession(t)
		run(t, s, `x := 5`)
		_, err := s.Run(t.Context(), repl.Cell{Code: code})
		if text := describe(err); !strings.HasPrefix(text, "Panic: stack overflow") || strings.Count(text, "\n") > 40 {
			t.Errorf("%s: %.2000s", code, text)
		}
		if got := run(t, s, `x`); got != "5" {
			t.Error(got)
		}
	}
}

func TestReplacedValuesAreFreed(t *testing.T) {
	const size = 20 << 20
	s := newSession(t)
	before := liveBytes()
	for i := range 8 {
		run(t, s, fmt.Sprintf("same := make([]byte, %d)", size))
		run(t, s, fmt.Sprintf("other := new([%d]byte); func first() byte { return other[0] }; first()", size+i))
	}
	if held := liveBytes() - before; held > 3*size {
		t.Errorf("two live buffers of %d bytes hold %d", size, held)
	}
	runtime.KeepAlive(s)
}
