package vectors

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"npulab/internal/abort"
)

// history is the traced writes to a line, in order.
//
// Units run side by side, so a trace may interleave their writes in many ways. But a program has no races, so the
// writes to any one byte come in the order of the stream. The check compares those.
type history struct {
	events []event
	// next has, for each byte, the first event that has not been matched.
	next [lineBytes]int32
}

// take returns the next event that writes a byte, or nil.
func (h *history) take(b int) *event {
	for h != nil && int(h.next[b]) < len(h.events) {
		e := &h.events[h.next[b]]
		if h.next[b]++; e.strobes>>b&1 != 0 {
			return e
		}
	}
	return nil
}

// comparison is a line of an instruction's writes, beside what the trace has for it.
type comparison struct {
	want, got content
	present   uint32
}

// match is how far a trace agrees with the stream.
type match struct {
	// first is the instruction that differs, or the number of instructions, and lines has its writes.
	first int
	lines lineSet[comparison]
	stray string
	seen  map[int]bool
	// wrong counts the nibbles that differ or are stray, and missing those that the trace lacks.
	wrong, missing int
}

func (c *checker) checkTrace(path, text string) {
	var trace lineSet[history]
	traced := map[string]bool{}
	family := func(memory int) string { name, _, _ := strings.Cut(c.Memories[memory].Name, "."); return name }
	if err := c.parseTrace(text, func(l line, e event) { h := trace.at(l); h.events = append(h.events, e) }); err != nil {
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
		c.blame(best.first, func(l line, i int) (verdict, *content, *content) {
			at := best.lines.find(l)
			if at == nil {
				return same, nil, nil
			}
			return judge(&at.want, &at.got, at.present, i), &at.want, &at.got
		})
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
	marked := func(_ int, line []byte) bool {
		return bytes.Contains(line, []byte(`"host":`)) || bytes.Contains(line, []byte(`"atomic":`))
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

// isOpen reports whether the value that a write leaves in a byte depends on the order.
func (a *atomics) isOpen(w *write, b int) bool {
	if a == nil {
		return false
	}
	call, ok := a.calls[w.instruction]
	return ok && a.last[lineInCall{w.line, call}][b] != w.instruction
}

func (c *checker) match(trace *lineSet[history], compared []bool, skipped map[int]bool, unordered *atomics) *match {
	for i := range trace.values {
		trace.values[i].next = [lineBytes]int32{}
	}
	m, current := &match{first: c.Instructions, seen: map[int]bool{}}, none
	var lines []line
	var comparisons []comparison // of the current instruction, or of the first that differs
	c.eachWrite(c.instructions, func(w *write) {
		if c.writers[w.instruction] = true; !compared[w.memory] || skipped[w.instruction] {
			return
		}
		if w.instruction != current && m.first == c.Instructions {
			lines, comparisons = lines[:0], comparisons[:0]
		}
		m.seen[w.instruction], current = true, w.instruction
		at, h := comparison{want: w.content}, trace.find(w.line)
		for b := range lineBytes {
			if both := uint32(3) << (2 * b); w.mask&both != 0 {
				if e := h.take(b); e != nil {
					got := &e.content
					if unordered.isOpen(w, b) {
						got = &w.content
					}
					at.present |= both
					at.got.copyFrom(got, both)
				}
			}
		}
		if differ := at.want.differences(&at.got); differ != 0 {
			m.first, m.wrong, m.missing = min(m.first, w.instruction), m.wrong+bits.OnesCount32(differ&at.present), m.missing+bits.OnesCount32(differ&^at.present)
		}
		if w.instruction <= m.first {
			lines, comparisons = append(lines, w.line), append(comparisons, at)
		}
	})
	for i, l := range lines {
		*m.lines.at(l) = comparisons[i]
	}
	earliest := uint32(math.MaxUint32)
	for i, l := range trace.lines {
		for b := range lineBytes {
			for e := trace.values[i].take(b); e != nil; e = trace.values[i].take(b) {
				if m.wrong += 2; e.number < earliest {
					earliest = e.number
					m.stray = fmt.Sprintf("line %d of the trace writes the byte at %#x of %s, once more than the instructions do", e.number, l.address+b, c.Memories[l.memory].Name)
				}
			}
		}
	}
	return m
}
