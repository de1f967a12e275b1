package npu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
)

// Shape is the size of each axis, outermost first. A scalar has none.
type Shape []int

// Limits that keep index arithmetic far from overflow.
const (
	maxRank     = 16
	maxElements = 1 << 44
	maxMACs     = 1 << 56
)

// Len returns the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, d := range s {
		n *= d
	}
	return n
}

// String gives the form "[1x3x224x224]".
func (s Shape) String() string { return "[" + strings.Join(lists.Map(s, strconv.Itoa), "x") + "]" }

// check accepts shapes within the limits whose sizes are all at least least.
func (s Shape) check(least int) error {
	if len(s) > maxRank {
		return fmt.Errorf("a shape of %d axes is over the limit of %d", len(s), maxRank)
	}
	n := 1
	for _, d := range s {
		if d < least {
			return fmt.Errorf("shape %v has a size below %d", s, least)
		}
		if d > maxElements/n {
			return fmt.Errorf("shape %v is over the limit of 2^44 elements", s)
		}
		n *= max(d, 1)
	}
	return nil
}

// axisOrAsGiven counts an axis from the front. One that is out of range is left for [Shape.hasAxis] to report.
func (s Shape) axisOrAsGiven(a int) int {
	if a < 0 && a >= -len(s) {
		return a + len(s)
	}
	return a
}

// hasAxis checks an axis that counts from the front, as those in primitives' attributes do.
func (s Shape) hasAxis(a int) error {
	if a < 0 || a >= len(s) {
		return fmt.Errorf("shape %v has no axis %d", s, a)
	}
	return nil
}

// withRank prepends axes of size 1.
func (s Shape) withRank(rank int) Shape {
	return append(slices.Repeat(Shape{1}, rank-len(s)), s...)
}

// broadcast follows NumPy's rule.
func broadcast(a, b Shape) (Shape, error) {
	rank := max(len(a), len(b))
	out := a.withRank(rank)
	for i, d := range b.withRank(rank) {
		if out[i] != d && out[i] != 1 && d != 1 {
			return nil, fmt.Errorf("shapes %v and %v do not broadcast: %d meets %d, and neither is 1", a, b, out[i], d)
		}
		out[i] = max(out[i], d)
	}
	return out, nil
}
