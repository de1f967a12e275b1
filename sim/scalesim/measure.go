package scalesim

import (
	"cmp"
	"context"
	"slices"

	"npulab/internal/abort"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// firstFill is the rate, in words a cycle, at which SCALE-Sim fills an SRAM before the first cycle when no limit is set.
const firstFill = 10

// simulate runs a layer with ports that never hold the array back, and then with the config's. The difference is the stalls.
func simulate(ctx context.Context, c *Config, l Layer) (_ Row, err error) {
	defer abort.Catch(&err)
	abort.Check(l.validate())
	open, limited := [3]int{unlimited, unlimited, unlimited}, [3]int{}
	for operand, sram := range c.srams() {
		limited[operand] = cmp.Or(sram.Bandwidth, unlimited)
	}
	var s *schedule
	var ideal, best *trace
	for candidate := range schedules(c, l) {
		run := candidate.run(ctx, c, limited)
		if ideal == nil {
			if ideal = run; limited != open {
				ideal = candidate.run(ctx, c, open)
			}
		}
		if best == nil || run.cycles < best.cycles {
			s, best = candidate, run
		}
		if best.cycles <= ideal.cycles {
			break
		}
	}
	// A port with no limit gets a rate that is fast enough: the array's edge, doubled until that no longer helps.
	for boost := 1; ; boost *= 2 {
		words, open := [3]int{}, false
		for operand, sram := range c.srams() {
			switch {
			case sram.Bandwidth > 0:
				words[operand] = sram.Bandwidth
			case s.depths[operand] == outside:
				words[operand] = firstFill
			default:
				words[operand] = min(boost*c.Cols, unlimited)
				open = open || words[operand] < unlimited
			}
		}
		actual := s.run(ctx, c, words)
		if !open || actual.cycles <= best.cycles {
			return s.row(c, l, actual, ideal), s.Check()
		}
	}
}

// unlimited is the fastest port, in words a cycle, that the device format takes.
const unlimited = 250_000_000

// trace is what the reports need of a run.
type trace struct {
	// lanes give the start of each unit's first instruction and the end of its last, counted from the array's first cycle.
	lanes map[string]window
	// cycles runs from there until the last sum has landed. The array streams for busy of them.
	cycles, busy int64
	macs         int64
}

type window struct{ start, end int64 }

func (s *schedule) run(ctx context.Context, c *Config, words [3]int) *trace {
	s.setUp(c, words)
	result := abort.Must(timing.Time(ctx, s.Program))
	timeline, call := &result.Timeline, result.Calls[len(result.Calls)-1]
	array, windows := slices.Index(timeline.Lanes, "array"), laneWindows(timeline)
	t := &trace{lanes: map[string]window{}, busy: int64(call.Busy[array]), macs: call.Work.MACs[array]}
	zero := windows[array].start - int64(c.preload())
	for lane, name := range timeline.Lanes {
		t.lanes[name] = window{windows[lane].start - zero, windows[lane].end - zero}
	}
	if w := t.lanes[portName(ifmap)]; s.raw {
		// Calls run one after another, but the ports are independent: this one need only be done in time.
		t.lanes[portName(ifmap)] = window{w.start - w.end, 0}
	}
	t.cycles = t.lanes["array"].end + int64(c.skew())
	return t
}

// laneWindows finds when each lane first starts and last ends, without writing the repeats out.
func laneWindows(t *timing.Timeline) []window {
	lanes := len(t.Lanes)
	windows := make([]window, lanes)
	ends := make([]int64, len(t.Entries)*lanes) // by entry and lane; 0 if it has no work there
	for i, e := range t.Entries {
		own := ends[i*lanes:][:lanes]
		if r := e.Repeat; r != nil {
			for at, end := range ends[r.First*lanes : r.End*lanes] {
				if end > 0 {
					own[at%lanes] = max(own[at%lanes], end+r.Times*int64(r.Period))
				}
			}
		} else if !e.Stalled {
			if own[e.Lane] = int64(e.End); windows[e.Lane].end == 0 {
				windows[e.Lane].start = int64(e.Start)
			}
		}
		for lane, end := range own {
			windows[lane].end = max(windows[lane].end, end)
		}
	}
	return windows
}

// traffic is what the program's instructions read and write, in words, by unit and operand.
type traffic struct {
	words map[access]int64
	folds int64
}

type access struct{ unit, memory string }

func (t *traffic) count(r *program.Routine, body []tile.Stmt, env tile.Env, depth int, times int64) {
	if depth == inFold {
		t.folds += times
	}
	for _, stmt := range body {
		switch stmt.Kind {
		case tile.For:
			iterations := env.TripCount(stmt.Loop)
			env.Enter(stmt.Loop, depth, 0)
			t.count(r, stmt.Body, env, depth+1, times*int64(iterations-1))
			env.Enter(stmt.Loop, depth, iterations-1)
			t.count(r, stmt.Body, env, depth+1, times)
		case tile.Do:
			for _, ref := range append([]tile.Ref{stmt.Op.Out}, stmt.Op.In...) {
				at, box := access{unit: stmt.Op.Unit}, env.Box(ref.Extent, 1)
				if ref.Global {
					at.memory = r.Params[ref.ID].Memory
				} else {
					at.memory = r.Buffers[ref.ID].Memory
				}
				t.words[at] += times * int64(box[0]*box[1]*box[2])
			}
		}
	}
}

// row puts a run in SCALE-Sim's terms. Its totals are the index of the last cycle, which is one less than their number.
func (s *schedule) row(c *Config, l Layer, actual, ideal *trace) Row {
	t := traffic{words: map[access]int64{}}
	for _, routine := range s.Routines {
		t.count(routine, routine.Body, tile.Env{}, outside, 1)
	}
	r := Row{TotalCycles: actual.cycles - 1, StallCycles: actual.cycles - ideal.cycles, MACs: actual.macs}
	for operand, name := range operandNames {
		unit := "array"
		if operand == s.stationary && operand != ofmap {
			unit = "preload"
		}
		sram, port := actual.lanes[unit], actual.lanes[portName(operand)]
		r.SRAM[operand] = Access{max(sram.start, 0) + 1, sram.end, t.words[access{unit, name}]}
		r.DRAM[operand] = Access{port.start, port.end - 1, t.words[access{portName(operand), name}]}
	}
	r.CyclesWithPrefetch = r.DRAM[ofmap].Stop - min(r.DRAM[ifmap].Start, r.DRAM[filter].Start)
	// A sum is written once, as it lands.
	r.SRAM[ofmap] = Access{r.SRAM[ofmap].Start + int64(c.Rows) - 2, r.TotalCycles, r.DRAM[ofmap].Words}
	r.SRAM[ofmap].Start = min(max(r.SRAM[ofmap].Start, 0), r.TotalCycles)

	// Two habits of SCALE-Sim's counting, which move no data and take no time, are kept so that reports compare.
	computing := ideal.cycles
	if s.stationary == ofmap {
		r.SRAM[ofmap].Words += t.folds * int64(c.Rows+c.Cols)
	} else {
		computing += t.folds * int64(c.Cols-1)
	}
	percent := func(cycles int64) float64 {
		return float64(r.MACs) * 100 / (float64(max(cycles, 1)) * float64(c.Rows*c.Cols))
	}
	r.MappingEfficiency, r.ComputeUtil = percent(actual.busy), percent(computing)

	// It counts a sparse layer's overall use by the dense layer's MACs. With stationary filters, each row reads a whole pattern's inputs.
	r.MACs = r.MACs / int64(s.sizes[machine.K]) * int64(l.terms())
	r.OverallUtil = percent(r.TotalCycles)
	if s.stationary == filter {
		r.SRAM[ifmap].Words = r.SRAM[ifmap].Words * int64(l.Sparsity.M()) / int64(l.Sparsity.N())
	}
	return r
}
