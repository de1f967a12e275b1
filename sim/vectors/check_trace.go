package vectors

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/memory"
)

// event is the part of a traced write that falls in one line.
type event struct {
	sample
	// number is its line in the file, and next the next event in its line of memory, or 0.
	number, next uint32
}

// history is the traced writes to a line, in order.
//
// Units run side by side, so a trace may interleave their writes in many ways. But a program has no races, so the
// writes to any one byte come in the order of the stream. The check compares those.
type history struct {
	first, last uint32
	// next has, for each byte, the first event that has not been matched.
	next [lineBytes]uint32
	// held is what the instructions so far have left there.
	held content
}

// blockEvents is how many events are allocated together, so that a long trace is never copied.
const blockEvents = 1 << 12

// trace has the histories of all lines that a testbench wrote. Its events count from 1.
type trace struct {
	lineSet[history]
	blocks [][]event
	events uint32
}

func (t *trace) event(i uint32) *event { return &t.blocks[(i-1)/blockEvents][(i-1)%blockEvents] }

func (t *trace) add(number int, l line, s sample) {
	if t.events%blockEvents == 0 {
		t.blocks = append(t.blocks, abort.Must(memory.Make[event](blockEvents)))
	}
	t.events++
	*t.event(t.events) = event{sample: s, number: uint32(number)}
	h := t.at(l)
	if h.first == 0 {
		h.first = t.events
	} else {
		t.event(h.last).next = t.events
	}
	h.last = t.events
}

// take returns the next event that writes a byte, or nil.
func (t *trace) take(h *history, b int) *event {
	for h.next[b] != 0 {
		e := t.event(h.next[b])
		if h.next[b] = e.next; e.present>>(2*b)&1 != 0 {
			return e
		}
	}
	return nil
}

// takeAll returns the next write to each of some bytes, with the number of its line in the file.
func (t *trace) takeAll(h *history, wanted uint32) (got sample, numbers [lineBytes]uint32) {
	for wanted != 0 {
		first := bits.TrailingZeros32(wanted) / 2
		from, taken := h.next[first], uint32(3)<<(2*first)
		if e := t.take(h, first); e != nil {
			for b := first; b < lineBytes; b++ { // most events are matched all at once
				if both := uint32(3) << (2 * b); b == first || wanted&e.present&both != 0 && h.next[b] == from && e == t.event(from) {
					h.next[b], numbers[b], taken = e.next, e.number, taken|both
				}
			}
			got.copyFrom(&e.content, taken)
			got.present |= taken
		}
		wanted &^= taken
	}
	return got, numbers
}

// comparison is a line of an instruction's writes, beside what the trace has for it.
type comparison struct {
	line
	want    content
	got     sample
	numbers [lineBytes]uint32
}

// match is how far a trace agrees with the stream.
type match struct {
	// first is the instruction that differs, or the number of instructions, and lines has its writes.
	first int
	lines []comparison
	// stray describes the earliest line of the trace, strayAt, that writes what no instruction does.
	stray   string
	strayAt uint32
	seen    map[int]bool
	// wrong counts the nibbles that differ or are stray, and missing those that the trace lacks.
	wrong, missing int
}

func (c *checker) checkTrace(path string, lines iter.Seq[string]) {
	var trace trace
	traced := map[string]bool{}
	family := func(memory int) string { name, _, _ := strings.Cut(c.Memories[memory].Name, "."); return name }
	if err := c.parseTrace(lines, trace.add); err != nil {
		abort.Withf("%s: %w", path, err)
	}
	for _, l := range trace.lines {
		traced[family(l.memory)] = true
	}
	traced[c.GlobalMemory] = true // a trace with none of its writes has stopped short
	compared := make([]bool, len(c.Memories))
	for id := range compared {
		compared[id] = traced[family(id)]
	}
	c.report.Trace, c.report.Memories = true, slices.Sorted(maps.Keys(traced))

	best := c.match(&trace, compared, nil, nil)
	if best.first < c.Instructions || best.stray != "" {
		// A testbench may make atomic stores in another order, and the host's writes with no trace of them.
		host, atomics := c.leeway()
		if len(atomics.calls) > 0 {
			best = c.match(&trace, compared, nil, atomics)
		}
		if other := c.match(&trace, compared, host, atomics); cmp.Or(other.wrong-best.wrong, other.missing-best.missing) < 0 {
			best, c.report.WithoutHost = other, true
		}
	}
	if c.seen, c.report.Stray = best.seen, best.stray; best.first < c.Instructions {
		find := func(l line) *comparison {
			if i, ok := slices.BinarySearchFunc(best.lines, l, comparison.compare); ok {
				return &best.lines[i]
			}
			return new(comparison)
		}
		c.blame(best.first, func(l line, _ int) (*content, *sample) { at := find(l); return &at.want, &at.got })
		d := c.report.Difference
		l, i := lineOf(c.memories[d.Memory], 2*d.Address)
		d.TraceLine = int(find(l).numbers[i/2])
	} else if len(c.seen) == 0 && best.stray == "" {
		abort.Withf("%s has no write, so there is nothing to check", path)
	}
}

// atomics are the stores that cores may make in any order within a call. Only what the last leaves in a byte is certain.
type atomics struct {
	calls map[int]int // by instruction
	last  map[lineInCall]*[lineBytes]int
}

type lineInCall struct {
	line
	call int
}

// leeway finds the host's instructions, and the atomic ones.
func (c *checker) leeway() (host map[int]bool, a *atomics) {
	host, a = map[int]bool{}, &atomics{map[int]int{}, map[lineInCall]*[lineBytes]int{}}
	marked := func(_ int, line string) bool {
		return strings.Contains(line, `"host":`) || strings.Contains(line, `"atomic":`)
	}
	c.eachInstruction(marked, func(in *Instruction) {
		if host[in.Number] = in.Host; in.Atomic != "" {
			a.calls[in.Number] = in.Call
		}
	})
	if len(a.calls) == 0 {
		return host, a
	}
	c.eachWrite(c.instructions, func(w *write) {
		call, ok := a.calls[w.instruction]
		key := lineInCall{w.line, call}
		if ok && a.last[key] == nil {
			a.last[key] = new([lineBytes]int)
		}
		for b := 0; ok && b < lineBytes; b++ {
			if w.mask>>(2*b)&3 != 0 {
				a.last[key][b] = w.instruction
			}
		}
	})
	return host, a
}

// open returns those of a write's nibbles whose values depend on the order.
func (a *atomics) open(w *write) (mask uint32) {
	if a == nil {
		return 0
	}
	call, ok := a.calls[w.instruction]
	for b := 0; ok && b < lineBytes; b++ {
		if a.last[lineInCall{w.line, call}][b] != w.instruction {
			mask |= 3 << (2 * b)
		}
	}
	return mask
}

func (c *checker) match(t *trace, compared []bool, skipped map[int]bool, unordered *atomics) *match {
	for i := range t.values {
		h := &t.values[i]
		h.held = content{}
		for b := range h.next {
			h.next[b] = h.first
		}
	}
	m, current := &match{first: c.Instructions, seen: map[int]bool{}}, none
	addStray := func(number uint32, l line, b int, how string) {
		if m.wrong += 2; m.stray == "" || number < m.strayAt {
			m.strayAt, m.stray = number, fmt.Sprintf("line %d of the trace writes the byte at %#x of %s, %s", number, l.address+b, c.Memories[l.memory].Name, how)
		}
	}
	c.eachWrite(c.instructions, func(w *write) {
		if !compared[w.memory] {
			return
		}
		h := t.find(w.line)
		if h == nil {
			h = new(history)
		}
		if h.held.copyFrom(&w.content, wholeLine); skipped[w.instruction] {
			return
		}
		if w.instruction != current {
			if m.seen[w.instruction], current = true, w.instruction; m.first == c.Instructions {
				m.lines = m.lines[:0]
			}
		}
		got, numbers := t.takeAll(h, wholeBytes(w.mask))
		got.copyFrom(&w.content, unordered.open(w)&got.present)
		if differ := w.differences(&got.content); differ != 0 {
			m.first, m.wrong, m.missing = min(m.first, w.instruction), m.wrong+bits.OnesCount32(differ&got.present), m.missing+bits.OnesCount32(differ&^got.present)
		}
		if halves := got.mask &^ w.mask; halves != 0 {
			if spoilt := halves & h.held.differences(&got.content); spoilt != 0 {
				b := bits.TrailingZeros32(spoilt) / 2
				addStray(numbers[b], w.line, b, fmt.Sprintf("and changes the half that instruction %d leaves alone", w.instruction))
			}
		}
		if w.instruction <= m.first {
			m.lines = append(m.lines, comparison{w.line, w.content, got, numbers})
		}
	})
	for i, l := range t.lines {
		for b := range lineBytes {
			for e := t.take(&t.values[i], b); e != nil; e = t.take(&t.values[i], b) {
				addStray(e.number, l, b, "once more than the instructions do")
			}
		}
	}
	return m
}
