package program

import (
	"fmt"
	"slices"
	"strings"

	"npulab/npu/tile"
)

// area is a box of indices, from lo up to hi.
type area struct{ lo, hi [tile.MaxRank]int }

func areaOf(env *tile.Env, ref *tile.Ref) area {
	a := area{env.Box(ref.Origin, 0), env.Box(ref.Extent, 1)}
	for axis, lo := range a.lo {
		a.hi[axis] += lo
	}
	return a
}

func wholeOf(l *tile.Layout) area {
	a := area{hi: [...]int{1, 1, 1}}
	copy(a.hi[tile.MaxRank-len(l.Axes):], l.Shape())
	return a
}

func (a area) len() int { return (a.hi[0] - a.lo[0]) * (a.hi[1] - a.lo[1]) * (a.hi[2] - a.lo[2]) }

func (a area) hull(b area) area {
	for axis := range a.lo {
		a.lo[axis], a.hi[axis] = min(a.lo[axis], b.lo[axis]), max(a.hi[axis], b.hi[axis])
	}
	return a
}

func (a area) overlap(b area) area {
	for axis := range a.lo {
		a.lo[axis] = max(a.lo[axis], b.lo[axis])
		a.hi[axis] = max(min(a.hi[axis], b.hi[axis]), a.lo[axis])
	}
	return a
}

// joins reports whether two areas make one.
func (a area) joins(b area) bool { return a.hull(b).len() == a.len()+b.len()-a.overlap(b).len() }

// in describes the area's elements, as "[0:4, 8:16]", for a layout of the given rank.
func (a area) in(rank int) string {
	var axes []string
	for axis := tile.MaxRank - rank; axis < tile.MaxRank; axis++ {
		axes = append(axes, fmt.Sprintf("%d:%d", a.lo[axis], a.hi[axis]))
	}
	return "[" + strings.Join(axes, ", ") + "]"
}

// cover is a union of areas.
type cover []area

// maxAreas bounds the work on a scattered cover. Past it, the checker takes all to be covered.
const maxAreas = 512

func (c cover) with(a area) cover {
	for i := len(c) - 1; i >= 0; i-- {
		if c[i].joins(a) {
			a, c = a.hull(c[i]), slices.Delete(c, i, i+1)
		}
	}
	return append(c, a)
}

// holes returns the parts of an area that are not covered.
func (c cover) holes(whole area) []area {
	if len(c) > maxAreas || slices.ContainsFunc(c, func(a area) bool { return a.hull(whole) == a }) {
		return nil
	}
	holes := []area{whole}
	for _, covered := range c {
		var left []area
		for _, hole := range holes {
			cut := hole.overlap(covered)
			if cut.len() == 0 {
				left = append(left, hole)
				continue
			}
			for axis := range hole.lo {
				before, after := hole, hole
				before.hi[axis], after.lo[axis] = cut.lo[axis], cut.hi[axis]
				hole.lo[axis], hole.hi[axis] = cut.lo[axis], cut.hi[axis]
				left = append(left, slices.DeleteFunc([]area{before, after}, func(a area) bool { return a.len() == 0 })...)
			}
		}
		holes = left
	}
	return holes
}

// sweep adds what a reference touches over all iterations of the loops from a depth inwards.
func (c cover) sweep(env tile.Env, loops []*tile.Loop, depth int, ref *tile.Ref) cover {
	if len(c) > maxAreas {
		return c
	}
	if depth == len(loops) {
		return c.with(areaOf(&env, ref))
	}
	iterations := env.TripCount(loops[depth])
	at := func(c cover, iteration int) cover {
		env.Enter(loops[depth], depth, iteration)
		return c.sweep(env, loops, depth+1, ref)
	}
	steers := slices.ContainsFunc(loops[depth+1:], func(l *tile.Loop) bool { return l.Follows(depth) })
	if iterations > 0 && !steers && !slices.ContainsFunc(ref.Origin, func(e tile.Expr) bool { return e.Uses(depth) }) {
		return at(c, 0) // no iteration is longer than the first
	}
	// Origins are linear, so if two whole iterations meet, all of them do.
	if iterations > 4 && !steers {
		if first, second := at(nil, 0), at(nil, 1); len(first) == 1 && len(second) == 1 && first[0].joins(second[0]) {
			return at(c.with(first[0].hull(at(nil, iterations-2)[0])), iterations-1)
		}
	}
	for iteration := 0; iteration < iterations && len(c) <= maxAreas; iteration++ {
		c = at(c, iteration)
	}
	return c
}

// offset returns where an element lies in a layout's storage, in elements. Past the end of an axis it carries on.
func offset(l *tile.Layout, index [tile.MaxRank]int) int {
	at := l.Offset
	for a, axis := range l.Axes {
		i := index[tile.MaxRank-len(l.Axes)+a]
		for d, digit := range slices.Backward(axis.Digits) {
			if d == 0 {
				at += i * digit.Stride
			} else {
				at, i = at+i%digit.Size*digit.Stride, i/digit.Size
			}
		}
	}
	return at
}
