package timing

import "iter"

// Timeline says what each unit did when. A jump over a steady state is one
// entry, so its size follows the program's text rather than its length in time.
type Timeline struct {
	// Lanes are the units' names. A lane shows one copy of its unit.
	Lanes   []string `json:"lanes"`
	Entries []Entry  `json:"entries"`
}

// Entry is a span or, if Repeat is set, stands for copies of earlier entries.
type Entry struct {
	Span
	Repeat *Repeat `json:"repeat,omitempty"`
}

// Span is a stretch in which a unit works or is stalled. Otherwise it is idle.
type Span struct {
	Lane    int    `json:"lane,omitempty"`
	Start   Cycles `json:"start,omitempty"`
	End     Cycles `json:"end,omitempty"`
	Stalled bool   `json:"stalled,omitempty"`
	// Awaited is the lane that a stalled unit waits for.
	Awaited int `json:"awaited,omitempty"`
}

// Repeat stands for Entries[First:End], which may be repeats themselves, moved
// later by Period, by twice that, and so on up to Times times that.
type Repeat struct {
	First  int    `json:"first"`
	End    int    `json:"end"`
	Times  int64  `json:"times"`
	Period Cycles `json:"period"`
}

// Spans yields every span, with repeats written out; a long run has billions.
// Those of one lane come in order of time.
func (t *Timeline) Spans() iter.Seq[Span] {
	return func(yield func(Span) bool) { t.expand(0, len(t.Entries), 0, yield) }
}

func (t *Timeline) expand(first, end int, shift Cycles, yield func(Span) bool) bool {
	for _, e := range t.Entries[first:end] {
		if e.Repeat == nil {
			e.Start, e.End = e.Start+shift, e.End+shift
			if !yield(e.Span) {
				return false
			}
			continue
		}
		for i := range e.Repeat.Times {
			if !t.expand(e.Repeat.First, e.Repeat.End, shift+Cycles(i+1)*e.Repeat.Period, yield) {
				return false
			}
		}
	}
	return true
}
