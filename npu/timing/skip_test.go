package timing_test

import (
	"flag"
	"reflect"
	"slices"
	"testing"

	"npulab/npu/program"
	"npulab/npu/timing"
	"npulab/test/synth"
)

var seeds = flag.Int("seeds", 400, "how many random programs to try")

func timed(t testing.TB, p *program.Program, stepped bool) *timing.Result {
	t.Helper()
	if err := p.Check(); err != nil {
		t.Fatal(err)
	}
	timer, err := timing.NewTimer(p.Device)
	if err != nil {
		t.Fatal(err)
	}
	timer.Stepped = stepped
	result, err := timer.Program(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// lanes writes a timeline out, joining stalls that a snapshot cut in two.
func lanes(timeline *timing.Timeline) [][]timing.Span {
	spans := make([][]timing.Span, len(timeline.Lanes))
	for s := range timeline.Spans() {
		lane := spans[s.Lane]
		if last := len(lane) - 1; last >= 0 && s.Stalled && lane[last].Stalled && lane[last].End == s.Start && lane[last].Awaited == s.Awaited {
			lane[last].End = s.End
		} else {
			spans[s.Lane] = append(lane, s)
		}
	}
	return spans
}

func TestSkippingIsExact(t *testing.T) {
	jumped := 0
	for seed := range *seeds {
		p, _ := synth.Program(t, seed)
		if r := synth.Rand(seed); seed%2 == 1 {
			for _, routine := range p.Routines {
				synth.Reslot(r, routine)
			}
			if p.Check() != nil {
				p, _ = synth.Program(t, seed)
			}
		}
		fast, slow := timed(t, p, false), timed(t, p, true)
		if fast.Total != slow.Total || !reflect.DeepEqual(fast.Calls, slow.Calls) {
			t.Fatalf("seed %d: skipping gives %d cycles and stepping %d, or their counters differ\n%v", seed, fast.Total, slow.Total, p)
		}
		spans := lanes(&fast.Timeline)
		if !reflect.DeepEqual(spans, lanes(&slow.Timeline)) {
			t.Fatalf("seed %d: the timelines differ\n%v", seed, p)
		}
		checkAccounts(t, seed, fast, spans)
		if slices.ContainsFunc(fast.Timeline.Entries, func(e timing.Entry) bool { return e.Repeat != nil && e.Repeat.Times > 1 }) {
			jumped++
		}
	}
	if jumped < *seeds/3 {
		t.Errorf("only %d of %d programs jumped at all, so the test shows little", jumped, *seeds)
	}
}

// checkAccounts requires the timeline, the counters and the static bound to tell one story.
func checkAccounts(t *testing.T, seed int, result *timing.Result, spans [][]timing.Span) {
	for lane := range spans {
		var busy, stalled, end timing.Cycles
		for _, call := range result.Calls {
			busy, stalled = busy+call.Busy[lane], stalled+call.Stalled[lane]
			if call.Cycles < call.Work.Bound {
				t.Fatalf("seed %d: a call takes %d cycles, below its bound of %d", seed, call.Cycles, call.Work.Bound)
			}
		}
		for _, s := range spans[lane] {
			if s.Start < end || s.End <= s.Start || s.End > result.Total {
				t.Fatalf("seed %d: %+v is empty, or overlaps the span before it or the end", seed, s)
			}
			if end = s.End; s.Stalled {
				stalled -= s.End - s.Start
			} else {
				busy -= s.End - s.Start
			}
		}
		if busy != 0 || stalled != 0 {
			t.Fatalf("seed %d: lane %d's counters are off its spans by %d busy and %d stalled", seed, lane, busy, stalled)
		}
	}
}
