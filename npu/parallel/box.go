package parallel

import (
	"slices"

	"npulab/npu"
)

// span is the indices of an axis from lo up to hi, which is left out.
type span struct{ lo, hi int }

func (s span) len() int { return s.hi - s.lo }

// box is a part of a tensor, with a span for each axis. One that may be shared is never changed.
type box []span

func whole(shape npu.Shape) box {
	b := make(box, len(shape))
	for a, size := range shape {
		b[a].hi = size
	}
	return b
}

func (b box) shape() npu.Shape {
	shape := make(npu.Shape, len(b))
	for a, s := range b {
		shape[a] = s.len()
	}
	return shape
}

func (b box) len() int {
	n := 1
	for _, s := range b {
		n *= s.len()
	}
	return n
}

func (b box) with(axis int, s span) box {
	if b[axis] != s {
		b = slices.Clone(b)
		b[axis] = s
	}
	return b
}

func (b box) contains(inner box) bool {
	return slices.EqualFunc(b, inner, func(s, t span) bool { return s.lo <= t.lo && t.hi <= s.hi })
}

func (b box) hull(other box) box {
	for a, s := range other {
		b = b.with(a, span{min(s.lo, b[a].lo), max(s.hi, b[a].hi)})
	}
	return b
}

// of returns the part b of v, which holds the part held of a tensor.
func (b box) of(v *npu.Value, held box) *npu.Value {
	for a, s := range b {
		if s != held[a] {
			v = npu.Slice(v, a, s.lo-held[a].lo, s.len(), 1)
		}
	}
	return v
}

// broadcastFrom returns what the box needs of an operand that broadcasts to its tensor. all is the whole operand.
func (b box) broadcastFrom(all box) box {
	b = b[len(b)-len(all):]
	for a, s := range all {
		if s.hi == 1 {
			b = b.with(a, s)
		}
	}
	return b
}

// flat returns the row-major indices from the box's first element to its last.
func (b box) flat(all box) (s span) {
	last := 0
	for a := range b {
		s.lo, last = s.lo*all[a].hi+b[a].lo, last*all[a].hi+b[a].hi-1
	}
	return span{s.lo, last + 1}
}

// around sets b to the least box that holds a run of row-major indices, and is itself a run.
func (b box) around(run span, all box) {
	inner, spread := all.len(), false
	for a := range b {
		inner /= all[a].hi
		if b[a] = all[a]; !spread {
			b[a] = span{run.lo / inner % all[a].hi, (run.hi-1)/inner%all[a].hi + 1}
			spread = b[a].len() > 1
		}
	}
}

// tiles reports whether runs of the box's length, laid end to end, each make a box. The last may be short.
func (b box) tiles(all box) bool {
	outermost := true
	for a, s := range all {
		if !outermost && s.hi%b[a].len() != 0 {
			return false
		}
		outermost = outermost && s.hi == 1
	}
	return true
}

// reshaped returns the least boxes, of a Reshape's result and of its operand, that have the same elements and hold b.
// It also reports whether all the like parts of the tensor would get boxes of that size.
func (b box) reshaped(all, operand box) (made, needed box, even bool) {
	made, needed, even = slices.Clone(b), slices.Clone(operand), true
	for i, j := 0, 0; i < len(all) && j < len(operand); {
		// The axes from i to iEnd have the same elements as the operand's from j to jEnd.
		iEnd, jEnd := i+1, j+1
		for all[i:iEnd].len() != operand[j:jEnd].len() {
			if all[i:iEnd].len() < operand[j:jEnd].len() {
				iEnd++
			} else {
				jEnd++
			}
		}
		wanted := made[i:iEnd].flat(all[i:iEnd])
		for run, was := wanted, (span{}); run != was; run = made[i:iEnd].flat(all[i:iEnd]) {
			needed[j:jEnd].around(run, operand[j:jEnd])
			was = needed[j:jEnd].flat(operand[j:jEnd])
			made[i:iEnd].around(was, all[i:iEnd])
		}
		even = even && made[i:iEnd].len()%wanted.len() == 0 && made[i:iEnd].tiles(all[i:iEnd]) && needed[j:jEnd].tiles(operand[j:jEnd])
		i, j = iEnd, jEnd
	}
	return made, needed, even
}
