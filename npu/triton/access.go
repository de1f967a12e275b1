package triton

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/layout"
)

// access is a load or a store as a box in a view of its array.
type access struct {
	view    layout.Layout
	origins [rank]form
	// strided marks the tile's axes that are the view's too. Along the others, index varies.
	strided [rank]bool
	// index, if set, is worked out at run time, and takes the place of the first origin.
	index *form
	// masks are what the view's padding and the tile's extents leave of the mask.
	masks []*node
}

// coordinate is an axis of a view. It is an affine form that has values from least to most, of which those from lo to hi exist.
type coordinate struct {
	form
	stride              int
	least, most, lo, hi int
}

func (e extents) coordinate(f form, stride int) coordinate {
	least, most := e.least(f), e.most(f)
	return coordinate{f, stride, least, most, least, most}
}

// origin is where the tile starts on the view's axis.
func (c coordinate) origin() form { return form{constant: -c.least, terms: c.terms} }

// address returns the offset of an access. A remainder that keeps rows past an edge in bounds does nothing to those before it.
func (known forms) address(offset *node, e extents) form {
	f := known.of(offset)
	for _, t := range f.terms {
		if t.of.applies("FMod") && t.of.args[1].kind == number {
			if dividend := known.of(t.of.args[0]); e.within(dividend, 0, int(t.of.args[1].word)-1) {
				f = f.plus(just(t.of), -t.times).plus(dividend, t.times)
			}
		}
	}
	return f
}

// plan finds the view for an access of these extents: a strided one if it can, or else one that is indexed at run time.
func (l *lowering) plan(n *node, e extents) *access {
	address := l.forms.address(n.args[0], e)
	bounds, others := l.forms.conditions(n.args[1], e)
	rest, axes := address, [rank]coordinate{}
	for a := range axes {
		axes[a], bounds = e.alongAxis(a, rest, bounds, n.kind == load && !n.array.stored)
		rest = rest.plus(axes[a].form, -axes[a].stride)
	}
	a := &access{masks: slices.Concat(lists.Map(bounds, func(b bound) *node { return b.mask }), others)}
	if rest.isAffine() {
		a.stride(e, rest, axes)
		lo, hi := a.view.Span()
		fits, isExact := lo >= 0 && hi <= n.array.len, a.masks == nil && !address.followsLimits() && e.cutShort(axes) == scalar
		if !fits && isExact {
			n.failf("out of bounds: it reaches elements %d to %d of %s, which has %d; look at its mask, the strides and the grid", lo, hi-1, n.array.name, n.array.len)
		}
		if fits && (n.kind == load || a.view.IsOneToOne() && (a.masks == nil || l.movesWithGrid(address))) {
			return a
		}
	}
	return l.gather(n, e, rest, axes, a.masks)
}

// cutShort has the length of each axis whose last block is short without the view showing it, and otherwise 1.
func (e extents) cutShort(axes [rank]coordinate) shape {
	s := scalar
	for a, c := range axes {
		if l := e[a].loop; l != nil && c.timesOf(l.variable) != l.block {
			s[a] = e[a].n
		}
	}
	return s
}

// followsLimits reports whether the form has a loop whose trips vary, so that bounds on it may be loose.
func (f form) followsLimits() bool {
	return slices.ContainsFunc(f.terms, func(t term) bool { return t.of.loop.limits != nil })
}

func (l *lowering) movesWithGrid(address form) bool {
	return !slices.ContainsFunc(l.programs, func(p *loop) bool { return address.timesOf(p.variable) == 0 })
}

func (f form) timesOf(n *node) int {
	if at := slices.IndexFunc(f.terms, func(t term) bool { return t.of == n }); at >= 0 {
		return f.terms[at].times
	}
	return 0
}

// alongAxis joins an axis of the tile with the loops that move it along itself, as far as its mask or its extent names them.
// The bounds on that coordinate become its ends. It returns the others, and those too unless it may pad.
func (e extents) alongAxis(axis int, address form, bounds []bound, pads bool) (_ coordinate, left []bound) {
	var lane form
	lane.lanes[axis] = 1
	stride := address.lanes[axis]
	var choices []form
	for _, b := range bounds {
		if sign := b.lanes[axis]; b.lanes == lane.times(sign).lanes && sign*sign == 1 {
			choices = append(choices, form{lanes: b.lanes, terms: b.terms}.times(sign))
		}
	}
	if l := e[axis].loop; l != nil {
		choices = append(choices, lane.plus(just(l.variable), l.block))
	}
	choices = slices.DeleteFunc(choices, func(f form) bool {
		return slices.ContainsFunc(f.terms, func(t term) bool { return stride == 0 || address.timesOf(t.of) != t.times*stride })
	})
	c := e.coordinate(append(choices, lane)[0], stride)
	for _, b := range bounds {
		switch above, below := b.plus(c.form, -1), b.plus(c.form, 1); {
		case above.isConstant() && -above.constant <= c.hi:
			c.lo = max(c.lo, -above.constant)
		case below.isConstant() && below.constant >= c.lo:
			c.hi = min(c.hi, below.constant)
		default:
			left = append(left, b)
		}
	}
	if !pads {
		c.least, c.most, left = c.lo, c.hi, bounds
	}
	return c, left
}

// stride makes the view of an affine access. The loops that move no axis of the tile along itself become digits of the first.
func (a *access) stride(e extents, rest form, axes [rank]coordinate) {
	terms := slices.SortedStableFunc(slices.Values(rest.terms), func(x, y term) int { return max(x.times, -x.times) - max(y.times, -y.times) })
	var outer []coordinate
	for _, t := range terms {
		stride := max(t.times, -t.times)
		if len(outer) > 0 && stride%outer[0].stride == 0 && stride/outer[0].stride <= outer[0].most-outer[0].least+1 {
			outer[0] = e.coordinate(outer[0].plus(just(t.of), t.times/outer[0].stride), outer[0].stride)
		} else {
			outer = slices.Insert(outer, 0, e.coordinate(just(t.of).times(t.times/stride), stride))
		}
	}
	for _, c := range append(outer, axes[0]) {
		a.origins[0] = c.origin().plus(a.origins[0], c.most-c.least+1)
	}
	a.origins[1], a.origins[2], a.strided = axes[1].origin(), axes[2].origin(), [rank]bool{true, true, true}
	a.view = viewOf(rest.constant, append(outer, axes[:]...))
}

// viewOf lays coordinates out as three axes, of which the first has all but the last two.
func viewOf(offset int, axes []coordinate) layout.Layout {
	view := layout.Dense(lists.Map(axes, func(c coordinate) int { return c.hi - c.lo + 1 })...)
	view.Offset = offset
	for a, c := range axes {
		if view.Offset += c.lo * c.stride; c.hi > c.lo {
			view.Axes[a].Digits[0].Stride = c.stride
		}
	}
	for a, c := range axes {
		if c.lo > c.least || c.hi < c.most {
			view, _ = view.Pad(a, c.lo-c.least, c.most-c.hi, 0) // each axis has one digit, and only the tile's three pad
		}
	}
	last := len(axes) - 1
	return view.Merge(lists.Range(0, last-1), []int{last - 1}, []int{last})
}

// gather makes a view whose first axis runs through the whole array, for an index to pick from. An axis of the tile stays
// strided, and so is copied in runs, if neither the index nor the mask varies along it.
func (l *lowering) gather(n *node, e extents, rest form, axes [rank]coordinate, masks []*node) *access {
	a, varying := &access{masks: masks}, e.cutShort(axes)
	for _, t := range rest.terms {
		varying = varying.union(t.of.shape)
	}
	for _, mask := range masks {
		varying = varying.union(mask.shape)
	}
	reach := 0
	for axis, c := range axes {
		if a.strided[axis] = axis > 0 && varying[axis] == 1 && c.stride > 0 && reach+(c.hi-c.lo)*c.stride < n.array.len; a.strided[axis] {
			rest.constant, reach, a.origins[axis] = rest.constant+c.lo*c.stride, reach+(c.hi-c.lo)*c.stride, c.origin()
			axes[axis].least, axes[axis].lo, axes[axis].hi, axes[axis].most = c.least-c.lo, 0, c.hi-c.lo, c.most-c.lo
			continue
		}
		if c.lo > c.least || c.hi < c.most { // with no axis to pad, its bounds are masks again
			bounds, _ := l.forms.conditions(n.args[1], e)
			for _, b := range bounds {
				if b.lanes[axis] != 0 && !slices.Contains(a.masks, b.mask) {
					a.masks = append(a.masks, b.mask)
				}
			}
		}
		rest, axes[axis] = rest.plus(c.form, c.stride), coordinate{}
	}
	grain := max(form{lanes: rest.lanes, terms: rest.terms}.grain(), 1)
	index, offset := rest.split(grain)
	axes[0] = e.coordinate(form{}, grain)
	if axes[0].hi = (n.array.len - 1 - reach - offset.constant) / grain; offset.constant+reach >= n.array.len {
		n.failf("out of bounds: every run that it could reach ends past the %d elements of %s", n.array.len, n.array.name)
	}
	axes[0].most = axes[0].hi
	a.view, a.index = viewOf(offset.constant, axes[:]), &index
	return a
}
