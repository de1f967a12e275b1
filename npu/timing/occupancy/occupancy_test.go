package occupancy

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"npulab/npu/timing"
)

func span(lane int, start, end timing.Cycles) timing.Entry {
	return timing.Entry{Span: timing.Span{Lane: lane, Start: start, End: end}}
}

func repeat(first, end int, times int64, period timing.Cycles) timing.Entry {
	return timing.Entry{Repeat: &timing.Repeat{First: first, End: end, Times: times, Period: period}}
}

// randomTimeline repeats any earlier range of entries, so a range may hold a
// repeat of entries that come before the range.
func randomTimeline(random *rand.Rand) (t *timing.Timeline, end timing.Cycles, reachesBack bool) {
	t = &timing.Timeline{Lanes: []string{"a", "b", "c"}}
	clock := []timing.Cycles{0} // before each entry, and after the last
	for end < 3000 && len(t.Entries) < 30 {
		if n := len(t.Entries); n > 0 && random.IntN(3) == 0 {
			first := random.IntN(n)
			last := first + 1 + random.IntN(n-first)
			times, period := int64(1+random.IntN(4)), end-clock[first]+timing.Cycles(random.IntN(3))
			for _, e := range t.Entries[first:last] {
				reachesBack = reachesBack || e.Repeat != nil && e.Repeat.First < first
			}
			t.Entries, end = append(t.Entries, repeat(first, last, times, period)), clock[last]+timing.Cycles(times)*period
		} else {
			start := end + timing.Cycles(random.IntN(3))
			end = start + timing.Cycles(random.IntN(6))
			e := span(random.IntN(3), start, end)
			e.Stalled = random.IntN(3) == 0
			t.Entries = append(t.Entries, e)
		}
		clock = append(clock, end)
	}
	return t, end, reachesBack
}

func writtenOut(t *timing.Timeline, lane int, start, end float64, bins int) []Use {
	shares, width := make([]Use, bins), (end-start)/float64(bins)
	for s := range t.Spans() {
		for i := 0; s.Lane == lane && i < bins; i++ {
			from := start + float64(i)*width
			share := max(0, min(float64(s.End), from+width)-max(float64(s.Start), from)) / width
			if s.Stalled {
				shares[i].Stalled += share
			} else {
				shares[i].Busy += share
			}
		}
	}
	return shares
}

func TestSharesMatchTheSpans(t *testing.T) {
	random, reachedBack := rand.New(rand.NewPCG(1, 1)), 0
	for trial := range 500 {
		timeline, end, reachesBack := randomTimeline(random)
		if reachesBack {
			reachedBack++
		}
		lanes, err := Index(timeline, end)
		if err != nil {
			t.Fatalf("trial %d: %v", trial, err)
		}
		from, to, bins := 0.0, float64(end), 1+random.IntN(60)
		if trial%2 == 1 {
			from, to = to*random.Float64()/2, to*(0.6+random.Float64()/2)
		}
		width := (to - from) / float64(bins)
		for l := range lanes {
			want := writtenOut(timeline, l, from, to, bins)
			// Spreading a repeat moves less than one period's work across each edge of a bin.
			for grain, tolerance := range map[float64]float64{0: 1e-9, width / 20: 0.1} {
				for i, got := range lanes[l].Shares(from, to, bins, grain) {
					if !(math.Abs(got.Busy-want[i].Busy) <= tolerance && math.Abs(got.Stalled-want[i].Stalled) <= tolerance) {
						t.Fatalf("trial %d, lane %d, grain %v: bin %d is %v, want %v", trial, l, grain, i, got, want[i])
					}
				}
			}
			whole := Use{}.plus(float64(end), writtenOut(timeline, l, 0, float64(end), 1)[0])
			if got := lanes[l].Total(); math.Abs(got.Busy-whole.Busy)+math.Abs(got.Stalled-whole.Stalled) > 1e-6 {
				t.Fatalf("trial %d, lane %d: the total is %v, want %v", trial, l, got, whole)
			}
		}
	}
	if reachedBack < 100 {
		t.Errorf("only %d timelines had a repeat that reaches back before its range", reachedBack)
	}
}

func TestQuadrillionsOfSpans(t *testing.T) {
	timeline := &timing.Timeline{Lanes: []string{"a"}, Entries: []timing.Entry{span(0, 0, 1)}}
	end := timing.Cycles(4)
	for i := range 55 {
		timeline.Entries = append(timeline.Entries, repeat(0, i+1, 1, end))
		end *= 2
	}
	lanes, err := Index(timeline, end)
	if err != nil {
		t.Fatal(err)
	}
	for i, use := range lanes[0].Shares(0, float64(end), 999, 0) {
		if math.Abs(use.Busy-0.25) > 1e-9 || use.Stalled != 0 {
			t.Fatalf("bin %d is %v, want a quarter busy", i, use)
		}
	}
}

func TestBadTimelines(t *testing.T) {
	for want, entries := range map[string][]timing.Entry{
		"entry 0 is in lane 1, of 1":            {span(1, 0, 1)},
		"entry 0 is in lane -1":                 {span(-1, 0, 1)},
		"entry 0 runs from cycle 5 to 2":        {span(0, 5, 2)},
		"entry 0 runs from cycle -1":            {span(0, -1, 2)},
		"to 101, in a run of 100":               {span(0, 0, 101)},
		"entry 1 starts at cycle 4":             {span(0, 0, 5), span(0, 4, 6)},
		"entry 2 starts at cycle 5":             {span(0, 0, 5), span(0, 5, 6), repeat(0, 1, 1, 5)},
		"entry 1 repeats entries 0 to 2":        {span(0, 0, 5), repeat(0, 2, 1, 5)},
		"entry 1 repeats entries -1 to 1":       {span(0, 0, 5), repeat(-1, 1, 1, 5)},
		"entry 1 repeats -1 times":              {span(0, 0, 5), repeat(0, 1, -1, 5)},
		"repeats 5 cycles of a lane every 0":    {span(0, 0, 5), repeat(0, 1, 1, 0)},
		"entry 1 repeats past the end":          {span(0, 0, 5), repeat(0, 1, 20, 5)},
		"past the end of the run, at cycle 100": {span(0, 0, 5), repeat(0, 1, 1<<62, 1<<62)},
	} {
		if _, err := Index(&timing.Timeline{Lanes: []string{"a"}, Entries: entries}, 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
