package capture

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"npulab/repl/output"
)

func captured(t *testing.T, write func(*Capture)) (events []output.Event) {
	c, err := Start(func(e output.Event) { events = append(events, e) })
	if err != nil {
		t.Fatal(err)
	}
	write(c)
	c.Stop()
	return events
}

// transcript does not depend on where batches happened to end.
func transcript(events []output.Event) string {
	var text strings.Builder
	last := ""
	for _, e := range events {
		if label := cmp.Or(e.Stream, string(e.Kind)); label != last {
			text.WriteString("[" + label + "]")
			last = label
		}
		text.WriteString(e.Text)
	}
	return text.String()
}

func TestStreamsAndDisplaysKeepTheirOrder(t *testing.T) {
	defer log.SetFlags(log.Flags())
	log.SetFlags(0)
	got := transcript(captured(t, func(c *Capture) {
		fmt.Print("a")
		fmt.Fprint(InOrder(os.Stderr), "b")
		fmt.Print("c")
		log.Print("d")
		fmt.Print("e")
		c.Emit(output.Event{Kind: output.Display})
		os.Stdout.Close()
		if err := c.Renew(); err != nil {
			t.Error(err)
		}
		fmt.Print("f")
	}))
	if want := "[stdout]a[stderr]b[stdout]c[stderr]d\n[stdout]e[display_data][stdout]f"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDescriptorsAndChildrenAreCaptured(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	got := transcript(captured(t, func(c *Capture) {
		println("runtime")
		c.Flush()
		child := exec.Command("sh", "-c", "echo child")
		child.Stdout = os.Stdout
		if err := child.Run(); err != nil {
			t.Error(err)
		}
	}))
	if want := "[stderr]runtime\n[stdout]child\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFloodMakesFewEventsOfWholeCharacters(t *testing.T) {
	const count = 3000
	line := strings.Repeat("世", 333) + "\n"
	start := time.Now()
	events := captured(t, func(*Capture) {
		for range count {
			fmt.Print(line[:500])
			fmt.Fprint(InOrder(os.Stderr), "x")
			fmt.Print(line[500:])
		}
	})
	batches := int(time.Since(start)/batchDelay) + count*len(line)/batchBytes + 1
	if len(events) > batches*batchRuns {
		t.Errorf("%d events in at most %d batches", len(events), batches)
	}
	streams := map[string]string{}
	for _, e := range events {
		if streams[e.Stream] += e.Text; !utf8.ValidString(e.Text) {
			t.Fatalf("a character was cut: %q", e.Text)
		}
	}
	if streams[output.Stdout] != strings.Repeat(line, count) || streams[output.Stderr] != strings.Repeat("x", count) {
		t.Error("text was lost")
	}
}

func TestStdinAsksOnlyWhenSomethingReads(t *testing.T) {
	defer func(original *os.File) { os.Stdin = original }(os.Stdin)
	var in Stdin
	answers := []string{"one", "two", "three"}
	cell := func(run func()) {
		stop, err := in.Serve(t.Context(), func(context.Context) (answer string, err error) {
			if len(answers) == 0 {
				return "", io.EOF
			}
			answer, answers = answers[0], answers[1:]
			return answer, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		run()
		stop()
	}
	var lines *bufio.Scanner
	var got []string
	cell(func() { time.Sleep(5 * pollInterval) })
	cell(func() {
		lines = bufio.NewScanner(os.Stdin)
		lines.Scan()
		got = append(got, lines.Text(), fmt.Sprint(len(answers)))
	})
	cell(func() {
		for lines.Scan() {
			got = append(got, lines.Text())
		}
	})
	cell(func() { os.Stdin.Close() })
	answers = []string{"after the end"}
	cell(func() {
		var word string
		if _, err := fmt.Scan(&word); err != nil {
			t.Error(err)
		}
		got = append(got, word)
	})
	if want := []string{"one", "2", "two", "three", "after"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
