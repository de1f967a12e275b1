package sim

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"sort"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/npu/timing"
	"npulab/npu/timing/occupancy"
)

// What a trace holds at most, so that a browser can open it.
const (
	tracedSpans = 200_000
	tracedBins  = 1000
	// longestTraceMS keeps nanoseconds exact in the doubles that JSON readers use for microseconds.
	longestTraceMS = 1e9
)

// SavePerfetto writes the timeline in the Trace Event Format, which
// https://ui.perfetto.dev opens: a track of operators, a track for each unit,
// and counters of bandwidth and of how busy each unit is. The units' tracks end
// after 200,000 spans; the others always cover the whole run.
func (p *Profile) SavePerfetto(path string) error {
	if err := p.checkTraceable(path); err != nil {
		return err
	}
	lanes, err := occupancy.Index(&p.Timeline, timing.Cycles(p.TotalCycles))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return fileio.Write(path, "trace", func(w io.Writer) error {
		t := tracer{profile: p, out: w, encoder: json.NewEncoder(w)}
		t.write(`{"displayTimeUnit":"ns","traceEvents":[` + "\n")
		t.names()
		t.units(t.operators())
		t.counters(lanes)
		t.write("]}\n")
		return t.err
	})
}

func (p *Profile) checkTraceable(path string) error {
	if p == nil {
		return fmt.Errorf("cannot write %s: the profile is nil", path)
	}
	if err := p.validate(); err != nil {
		return fmt.Errorf("cannot write %s: the profile is inconsistent: %w", path, err)
	}
	if p.milliseconds(p.TotalCycles) > longestTraceMS {
		return fmt.Errorf("cannot write %s: a trace holds at most 11 days of simulated time", path)
	}
	return nil
}

type traceEvent struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

// The tracks are threads of one process. None has its number, which would make it the main thread.
const (
	traceProcess = 1
	opTrack      = 2
	firstLane    = 3
)

// tracer keeps the first error; later writes are then without effect.
type tracer struct {
	profile *Profile
	out     io.Writer
	encoder *json.Encoder
	started bool
	err     error
}

func (t *tracer) write(text string) {
	if t.err == nil {
		_, t.err = io.WriteString(t.out, text)
	}
}

func (t *tracer) emit(e traceEvent) {
	if t.started {
		t.write(",")
	}
	if t.started, e.Process = true, traceProcess; t.err == nil {
		t.err = t.encoder.Encode(e)
	}
}

// nanoseconds are what Perfetto counts in. Rounding both ends of a slice to them keeps neighbours from overlapping.
func (t *tracer) nanoseconds(cycles float64) float64 {
	return math.Round(cycles * 1e3 / t.profile.ClockMHz)
}

func (t *tracer) slice(track int, name, category string, start, end int64, args map[string]any) {
	if from, to := t.nanoseconds(float64(start)), t.nanoseconds(float64(end)); to > from {
		t.emit(traceEvent{Phase: "X", Name: name, Category: category, Thread: track, Start: from / 1e3, Duration: (to - from) / 1e3, Args: args})
	}
}

func (t *tracer) count(name, unit string, cycle, value float64) {
	t.emit(traceEvent{Phase: "C", Name: name, Thread: opTrack, Start: t.nanoseconds(cycle) / 1e3, Args: map[string]any{unit: value}})
}

func (t *tracer) names() {
	p := t.profile
	t.emit(traceEvent{Phase: "M", Name: "process_name", Thread: opTrack, Args: map[string]any{"name": p.label() + " (simulated" + readable.In(p.ComputeType) + ")"}})
	for i, name := range append([]string{"operators"}, p.Timeline.Lanes...) {
		t.emit(traceEvent{Phase: "M", Name: "thread_name", Thread: opTrack + i, Args: map[string]any{"name": name}})
		t.emit(traceEvent{Phase: "M", Name: "thread_sort_index", Thread: opTrack + i, Args: map[string]any{"sort_index": i}})
	}
}

// operators returns the cycle at which each turn ends.
func (t *tracer) operators() (ends []int64) {
	p := t.profile
	var now int64
	// Without a cache, the second counter would repeat the first.
	bandwidth := func(global, dram float64) {
		if t.count("global memory", "MB/s", float64(now), global*p.ClockMHz); p.hasCache() && !p.DRAMUnknown {
			t.count("DRAM, behind the cache", "MB/s", float64(now), dram*p.ClockMHz)
		}
	}
	for _, turn := range p.Turns() {
		op := p.Ops[turn.Op] // whose figures are for all of its turns
		args := map[string]any{"cycles": op.Cycles, "macs": op.MACs, "bytes": op.Bytes, "bound": op.Bound}
		if op.EnergyMJ > 0 {
			args["energy_mj"] = op.EnergyMJ
		}
		if !p.DRAMUnknown {
			args["dram_bytes"] = op.DRAMBytes
		}
		if t.slice(opTrack, op.Name, op.Type, now, now+turn.Cycles, args); turn.Cycles > 0 {
			bandwidth(float64(op.Bytes)/float64(op.Cycles), float64(op.DRAMBytes)/float64(op.Cycles))
		}
		now += turn.Cycles
		ends = append(ends, now)
	}
	bandwidth(0, 0)
	return ends
}

func (t *tracer) units(turnEnds []int64) {
	p, turns := t.profile, t.profile.Turns()
	written, reached := 0, make([]int64, len(p.Timeline.Lanes))
	for s := range p.Timeline.Spans() {
		if written++; written > tracedSpans || t.err != nil {
			for lane, start := range reached {
				t.slice(firstLane+lane, "not drawn: the trace is full; see the counters", "omitted", start, p.TotalCycles, nil)
			}
			return
		}
		start, end := int64(s.Start), int64(s.End)
		if start == end {
			continue
		}
		if reached[s.Lane] = end; s.Stalled {
			t.slice(firstLane+s.Lane, "wait for "+p.Timeline.Lanes[s.Awaited], "stalled", start, end, nil)
		} else {
			turn := sort.Search(len(turnEnds), func(i int) bool { return turnEnds[i] > start })
			t.slice(firstLane+s.Lane, p.Ops[turns[turn].Op].Name, "busy", start, end, nil)
		}
	}
}

func (t *tracer) counters(lanes []occupancy.Lane) {
	total := float64(t.profile.TotalCycles)
	bins := int(min(tracedBins, total))
	for i := 0; i < len(lanes) && bins > 0; i++ {
		name, width, shown := t.profile.Timeline.Lanes[i], total/float64(bins), -1.0
		for bin, use := range lanes[i].Shares(0, total, bins, width) {
			if percent := math.Abs(math.Round(1000*use.Busy) / 10); percent != shown {
				t.count(name, "busy %", float64(bin)*width, percent)
				shown = percent
			}
		}
		t.count(name, "busy %", total, 0)
	}
}
