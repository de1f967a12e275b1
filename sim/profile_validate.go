package sim

import (
	"errors"
	"fmt"
	"slices"

	"npulab/npu/timing"
)

// validate checks what tables and plots rely on, in a profile from a file.
func (p *Profile) validate() error {
	if p.ClockMHz <= 0 || min(p.TotalCycles, p.MACs, p.GlobalBytes, p.DRAMBytes) < 0 || min(p.LatencyMS, p.EnergyMJ, p.GlobalBytesPerCycle, p.DRAMBytesPerCycle) < 0 {
		return errors.New("clock_mhz must be positive, and no total negative")
	}
	left := p.TotalCycles
	for _, op := range p.Ops {
		if min(op.Cycles, op.MACs, op.Bytes, op.DRAMBytes, op.KernelCycles, op.HostCycles, op.BufferBytes) < 0 || op.EnergyMJ < 0 ||
			!slices.Contains([]string{"compute", "memory", "latency"}, op.Bound) {
			return fmt.Errorf("operator %q has a negative figure, or an unknown bound", op.Name)
		}
		if left -= op.Cycles; left < 0 {
			break
		}
	}
	if left != 0 {
		return errors.New("the cycles of ops do not add up to total_cycles")
	}
	for _, u := range p.Units {
		if min(u.BusyCycles, u.StallCycles, u.MACs, int64(u.Copies)) < 0 || u.PeakMACsPerCycle < 0 || max(u.BusyCycles, u.StallCycles) > p.TotalCycles {
			return fmt.Errorf("unit %q has a negative figure, or more cycles than the run", u.Name)
		}
	}
	for _, m := range p.Memories {
		if min(m.CapacityBytes, m.PeakBytes) < 0 {
			return fmt.Errorf("memory %q has a negative size", m.Name)
		}
	}
	sameName := func(lane string, u UnitProfile) bool { return lane == u.Name }
	if len(p.Timeline.Lanes) > 0 && !slices.EqualFunc(p.Timeline.Lanes, p.Units, sameName) {
		return errors.New("the timeline's lanes are not the units")
	}
	return validateTimeline(&p.Timeline, timing.Cycles(p.TotalCycles))
}

// validateTimeline expands no repeat, so its cost follows the file's size.
func validateTimeline(t *timing.Timeline, total timing.Cycles) error {
	isLane := func(lane int) bool { return lane >= 0 && lane < len(t.Lanes) }
	ends := make(maxTree, 2*len(t.Entries))
	// spans[i] counts what the first i entries stand for. A lane has at most one
	// span a cycle, or two if it also has empty ones.
	spans := make([]float64, len(t.Entries)+1)
	mostSpans := 2*float64(len(t.Lanes))*float64(total) + float64(len(t.Entries))
	for i, e := range t.Entries {
		end, count := e.End, 1.0
		switch r := e.Repeat; {
		case !isLane(e.Lane) || !isLane(e.Awaited):
			return fmt.Errorf("timeline entry %d names a lane that does not exist", i)
		case e.Start < 0 || e.End < e.Start || e.End > total:
			return fmt.Errorf("timeline entry %d does not lie between cycle 0 and total_cycles", i)
		case r == nil:
		case r.First < 0 || r.End < r.First || r.End > i:
			return fmt.Errorf("timeline entry %d repeats entries that do not come before it", i)
		default:
			end = ends.max(r.First, r.End)
			if r.Times < 1 || r.Period < 0 || r.Period > (total-end)/timing.Cycles(r.Times) {
				return fmt.Errorf("timeline entry %d repeats no times, or past total_cycles", i)
			}
			end += timing.Cycles(r.Times) * r.Period
			count = float64(r.Times) * max(spans[r.End]-spans[r.First], 1)
		}
		ends.set(i, end)
		if spans[i+1] = spans[i] + count; spans[i+1] > mostSpans {
			return fmt.Errorf("timeline entry %d stands for more spans than the run has cycles", i)
		}
	}
	return nil
}

// maxTree is a segment tree: its second half holds values that are set once, none negative.
type maxTree []timing.Cycles

func (t maxTree) set(i int, v timing.Cycles) {
	for i += len(t) / 2; i > 0; i /= 2 {
		t[i] = max(t[i], v)
	}
}

// max returns the largest of the values from first up to end.
func (t maxTree) max(first, end int) (most timing.Cycles) {
	for lo, hi := first+len(t)/2, end+len(t)/2; lo < hi; lo, hi = (lo+1)/2, hi/2 {
		if lo%2 == 1 {
			most = max(most, t[lo])
		}
		if hi%2 == 1 {
			most = max(most, t[hi-1])
		}
	}
	return most
}
