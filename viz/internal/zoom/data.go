package zoom

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"

	"npulab/npu/timing"
	"npulab/npu/timing/occupancy"
)

const (
	// mostBytes bounds the data, so that a notebook can hold several timelines.
	mostBytes = 300_000
	// mostPieces is more than ever fit in mostBytes, and saves the time of trying.
	mostPieces = 1 << 20
	// mostBins is shared by the lanes of a timeline that has to be averaged.
	mostBins = 1 << 17
)

// The kinds of piece, as lanes.js numbers them.
const (
	busy = iota
	stalled
	repeat
	average
)

// Timeline is what the script draws. Call [Timeline.Pack] before [Timeline.HTML].
type Timeline struct {
	Title    string  `json:"title"`
	Subtitle string  `json:"subtitle"`
	Hertz    float64 `json:"hertz"`
	Cycles   int64   `json:"cycles"`
	Lanes    []Lane  `json:"lanes"`
	// Ops run back to back from cycle 0.
	Ops []Op `json:"ops"`
	// Step is the cycles over which the lanes are averaged, or 0 if they are exact.
	Step int64 `json:"step"`

	data string
}

// Lane is a unit.
type Lane struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Pieces has, for each: its gap after the one before, its length, its kind, and that kind's figures.
	Pieces []int64 `json:"pieces"`
}

// Op is an operator.
type Op struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Color  string `json:"color"`
	Cycles int64  `json:"cycles"`
}

// Pack takes in the spans: exactly if they fit, or else averaged over the finest steps that do.
// It keeps nothing of its arguments.
func (t *Timeline) Pack(source *timing.Timeline, indexes []occupancy.Lane) {
	pieces := 0
	for i := range indexes {
		pieces += indexes[i].Len()
	}
	if pieces <= mostPieces {
		for i := range indexes {
			t.Lanes[i].Pieces = exactPieces(source, &indexes[i])
		}
		t.data = t.deflated()
	}
	for bins := int64(mostBins / len(indexes)); bins > 0 && (t.data == "" || len(t.data) > mostBytes); bins /= 2 {
		t.Step = t.Cycles/bins + 1
		t.Ops = joinBrief(t.Ops, t.Step)
		for i := range indexes {
			t.Lanes[i].Pieces = averagedPieces(&indexes[i], t.Cycles, t.Step)
		}
		t.data = t.deflated()
	}
	t.Lanes, t.Ops = nil, nil
}

func exactPieces(source *timing.Timeline, lane *occupancy.Lane) []int64 {
	numbers := []int64{}
	var end timing.Cycles
	for i, p := range lane.Pieces() {
		numbers, end = append(numbers, int64(p.Start-end), int64(p.End-p.Start)), p.End
		switch e := source.Entries[p.Entry]; {
		case e.Repeat != nil:
			numbers = append(numbers, repeat, int64(i-p.First), int64(i-p.Last), e.Repeat.Times, int64(e.Repeat.Period))
		case e.Stalled:
			numbers = append(numbers, stalled, int64(e.Awaited))
		default:
			numbers = append(numbers, busy)
		}
	}
	return numbers
}

// averagedPieces gives each step's busy and stalled time in whole percents. Any work at all gets one.
func averagedPieces(lane *occupancy.Lane, cycles, step int64) (numbers []int64) {
	bins := (cycles-1)/step + 1
	for i, use := range lane.Shares(0, float64(bins)*float64(step), int(bins), 0) {
		length := min(step, cycles-int64(i)*step)
		percent := func(share float64) int64 { return int64(math.Round(100 * share * float64(step) / float64(length))) }
		work := percent(use.Busy)
		if use.Busy > 1e-9 {
			work = max(work, 1)
		}
		numbers = append(numbers, 0, length, average, work, min(percent(use.Stalled), 100-work))
	}
	return numbers
}

// joinBrief joins neighbours that together take no more than a step.
func joinBrief(ops []Op, step int64) (joined []Op) {
	for _, op := range ops {
		if n := len(joined); n > 0 && joined[n-1].Cycles+op.Cycles <= step {
			joined[n-1].Cycles += op.Cycles
			joined[n-1].Detail = fmt.Sprintf("and those after it, up to %s", op.Name)
		} else {
			joined = append(joined, op)
		}
	}
	return joined
}

func (t *Timeline) deflated() string {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	// A Buffer cannot fail, and the caller has checked that the clock is finite.
	_ = json.NewEncoder(writer).Encode(t)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}
