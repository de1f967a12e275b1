// Package occupancy says how busy a timeline's lanes are in any window, without
// writing its repeats out.
//
// A lane's spans come in order of time, and so do its entries. So the work before
// an instant is a running total over whole entries, plus a part of the one entry
// that holds the instant; and if that is a repeat, some whole copies plus a part
// of one. A query costs a binary search for each level of nesting.
package occupancy

import (
	"fmt"
	"iter"
	"math"
	"sort"

	"npulab/npu/timing"
)

// Use is time spent busy and stalled, in cycles or as shares of a window.
type Use struct{ Busy, Stalled float64 }

func (u Use) plus(scale float64, v Use) Use {
	return Use{u.Busy + float64(scale*v.Busy), u.Stalled + float64(scale*v.Stalled)}
}

// Lane is the index of one of a timeline's lanes.
type Lane struct {
	pieces []piece
	total  Use
}

// piece is an entry that has some of its spans in the lane.
type piece struct {
	entry      int
	start, end timing.Cycles
	before     Use // of all earlier pieces
	own        Use
	// A repeat is copies of pieces[first:last+1]. A span has no period.
	first, last int
	period      timing.Cycles
}

// Index checks a timeline that ends at cycle end, and indexes its lanes.
func Index(t *timing.Timeline, end timing.Cycles) ([]Lane, error) {
	lanes := make([]Lane, len(t.Lanes))
	for i, e := range t.Entries {
		var err error
		switch r := e.Repeat; {
		case r == nil && (e.Lane < 0 || e.Lane >= len(lanes)):
			err = fmt.Errorf("is in lane %d, of %d", e.Lane, len(lanes))
		case r == nil:
			err = lanes[e.Lane].addSpan(i, e.Span, end)
		case r.First < 0 || r.First > r.End || r.End > i:
			err = fmt.Errorf("repeats entries %d to %d, which do not come before it", r.First, r.End)
		case r.Times < 0 || r.Period < 0:
			err = fmt.Errorf("repeats %d times, %d cycles apart", r.Times, r.Period)
		default:
			for l := 0; l < len(lanes) && err == nil; l++ {
				err = lanes[l].addRepeat(i, r, end)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("timeline entry %d %w", i, err)
		}
	}
	return lanes, nil
}

func (l *Lane) addSpan(entry int, s timing.Span, end timing.Cycles) error {
	if s.Start < 0 || s.Start > s.End || s.End > end {
		return fmt.Errorf("runs from cycle %d to %d, in a run of %d", s.Start, s.End, end)
	}
	if s.Start == s.End {
		return nil
	}
	own := Use{Busy: float64(s.End - s.Start)}
	if s.Stalled {
		own = Use{Stalled: own.Busy}
	}
	return l.add(piece{entry: entry, start: s.Start, end: s.End, own: own})
}

func (l *Lane) addRepeat(entry int, r *timing.Repeat, end timing.Cycles) error {
	from := func(entry int) int {
		return sort.Search(len(l.pieces), func(i int) bool { return l.pieces[i].entry >= entry })
	}
	first, last := from(r.First), from(r.End)-1
	if first > last || r.Times == 0 {
		return nil
	}
	head, tail := l.pieces[first], l.pieces[last]
	if r.Period < tail.end-head.start {
		return fmt.Errorf("repeats %d cycles of a lane every %d", tail.end-head.start, r.Period)
	}
	if timing.Cycles(r.Times) > (end-tail.end)/r.Period {
		return fmt.Errorf("repeats past the end of the run, at cycle %d", end)
	}
	return l.add(piece{
		entry: entry, start: head.start + r.Period, end: tail.end + timing.Cycles(r.Times)*r.Period,
		own: Use{}.plus(float64(r.Times), l.between(first, last)), first: first, last: last, period: r.Period,
	})
}

func (l *Lane) add(p piece) error {
	if n := len(l.pieces); n > 0 && p.start < l.pieces[n-1].end {
		return fmt.Errorf("starts at cycle %d, before entry %d has left its lane", p.start, l.pieces[n-1].entry)
	}
	p.before = l.total
	l.pieces, l.total = append(l.pieces, p), l.total.plus(1, p.own)
	return nil
}

// between is the use of pieces[first:last+1].
func (l *Lane) between(first, last int) Use {
	return l.pieces[last].before.plus(-1, l.pieces[first].before).plus(1, l.pieces[last].own)
}

// Total is the lane's use over the whole run, in cycles.
func (l *Lane) Total() Use { return l.total }

// Shares cuts the cycles from start to end into equal bins, and returns the use
// of each as shares of it. A repeat whose period is at most grain cycles is spread
// evenly, where it would otherwise beat against the bins. With a grain of 0 the
// shares are exact.
func (l *Lane) Shares(start, end float64, bins int, grain float64) []Use {
	shares, width := make([]Use, bins), (end-start)/float64(bins)
	before := l.until(start, grain)
	for i := range shares {
		after := l.until(start+float64(float64(i+1)*width), grain)
		shares[i], before = Use{}.plus(1/width, after.plus(-1, before)), after
	}
	return shares
}

// until is the use before an instant.
func (l *Lane) until(instant, grain float64) (use Use) {
	for pieces := l.pieces; ; {
		started := sort.Search(len(pieces), func(i int) bool { return float64(pieces[i].start) >= instant })
		if started == 0 {
			return use
		}
		p := &pieces[started-1]
		use = use.plus(1, p.before.plus(-1, pieces[0].before))
		elapsed, length, period := instant-float64(p.start), float64(p.end-p.start), float64(p.period)
		if elapsed >= length || period <= grain {
			return use.plus(min(1, elapsed/length), p.own)
		}
		copies := math.Floor(elapsed / period)
		use = use.plus(copies, l.between(p.first, p.last))
		instant -= float64((copies + 1) * period)
		pieces = l.pieces[p.first : p.last+1]
	}
}

// Piece is a timeline's entry as one lane sees it.
type Piece struct {
	Entry      int
	Start, End timing.Cycles
	// A repeat is copies of the lane's pieces from First to Last, inclusive.
	First, Last int
}

// Len is the number of the lane's pieces.
func (l *Lane) Len() int { return len(l.pieces) }

// Pieces yields the lane's pieces in order of time.
func (l *Lane) Pieces() iter.Seq2[int, Piece] {
	return func(yield func(int, Piece) bool) {
		for i, p := range l.pieces {
			if !yield(i, Piece{p.entry, p.start, p.end, p.first, p.last}) {
				return
			}
		}
	}
}
