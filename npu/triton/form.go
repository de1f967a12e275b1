package triton

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu"
)

// form is an integer as a sum: of a constant, of multiples of an element's place along each axis, and of multiples of
// nodes. It is affine if those nodes are all loops' variables. Any others are data.
type form struct {
	constant int
	lanes    [rank]int
	terms    []term
}

type term struct {
	of    *node
	times int
}

func constant(n int) form { return form{constant: n} }

func just(n *node) form { return form{terms: []term{{n, 1}}} }

func (f form) plus(other form, times int) form {
	f.constant += times * other.constant
	for a, step := range other.lanes {
		f.lanes[a] += times * step
	}
	f.terms = slices.Clone(f.terms)
	for _, t := range other.terms {
		if at := slices.IndexFunc(f.terms, func(own term) bool { return own.of == t.of }); at >= 0 {
			f.terms[at].times += times * t.times
		} else {
			f.terms = append(f.terms, term{t.of, times * t.times})
		}
	}
	f.terms = slices.DeleteFunc(f.terms, func(t term) bool { return t.times == 0 })
	return f
}

func (f form) times(n int) form { return form{}.plus(f, n) }

func (f form) isConstant() bool { return f.lanes == [rank]int{} && len(f.terms) == 0 }

func (f form) isAffine() bool {
	return !slices.ContainsFunc(f.terms, func(t term) bool { return t.of.kind != iteration })
}

// grain is the greatest number that divides all of the form's.
func (f form) grain() int {
	grain := gcd(f.constant, gcd(f.lanes[0], gcd(f.lanes[1], f.lanes[2])))
	for _, t := range f.terms {
		grain = gcd(grain, t.times)
	}
	return grain
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// split returns q and r for which f is q*by + r. Each multiple goes whole to one or the other.
func (f form) split(by int) (q, r form) {
	r.constant = (f.constant%by + by) % by
	q.constant = (f.constant - r.constant) / by
	for a, step := range f.lanes {
		if step%by == 0 {
			q.lanes[a] = step / by
		} else {
			r.lanes[a] = step
		}
	}
	for _, t := range f.terms {
		if t.times%by == 0 {
			q.terms = append(q.terms, term{t.of, t.times / by})
		} else {
			r.terms = append(r.terms, t)
		}
	}
	return q, r
}

// extent is how much of a tile's axis is computed: n elements, or if loop is set, that loop's block.
type extent struct {
	n    int
	loop *loop
}

type extents [rank]extent

func whole(s shape) extents { return extents{{n: s[0]}, {n: s[1]}, {n: s[2]}} }

// most returns a bound that an affine form never passes in a tile of these extents. It takes out one variable at a time,
// from the inside, by whichever of its limits gives the least.
func (e extents) most(f form) int {
	for a, step := range f.lanes {
		if step == 0 {
			continue
		}
		f.lanes[a] = 0
		most := e.most(f) + max(step, 0)*(e[a].n-1)
		if l := e[a].loop; l != nil && step > 0 {
			most = min(most, e.most(f.plus(constant(l.size-1).plus(just(l.variable), -l.block), step)))
		}
		return most
	}
	if len(f.terms) == 0 {
		return f.constant
	}
	t := slices.MaxFunc(f.terms, func(a, b term) int { return a.of.loop.order - b.of.loop.order })
	l, rest := t.of.loop, f.plus(just(t.of), -t.times)
	most := e.most(rest) + max(t.times*l.least, t.times*l.most)
	for _, limit := range l.limits {
		if t.times > 0 && t.times%l.stride == 0 {
			last := limit.plus(constant(gcd(limit.grain(), l.grain)), -1)
			most = min(most, e.most(rest.plus(last, t.times/l.stride)))
		}
	}
	return most
}

func (e extents) least(f form) int { return -e.most(f.times(-1)) }

func (e extents) within(f form, least, most int) bool {
	return f.isAffine() && e.least(f) >= least && e.most(f) <= most
}

// forms remembers the form of each integer node.
type forms map[*node]form

// largest keeps the arithmetic on forms far from overflow.
const largest = 1 << 48

func (known forms) of(n *node) form {
	f, ok := known[n]
	if !ok {
		f, ok = known.derive(n)
		// A sum that wraps round is not its form. One of data is only used as an address, which then is out of bounds.
		if held := intervalOf(n.dtype); !ok || f.isAffine() && !whole(n.shape).within(f, int(max(held.least, -largest)), int(min(held.most, largest))) {
			f = just(n)
		}
		known[n] = f
	}
	return f
}

func (known forms) derive(n *node) (f form, ok bool) {
	switch {
	case n.dtype.IsFloat() || n.dtype == npu.Bool:
	case n.kind == number:
		return constant(int(n.word)), math.Abs(n.value()) < largest
	case n.kind == lanes:
		f.lanes[slices.IndexFunc(n.shape[:], func(size int) bool { return size > 1 })] = 1
		return f, true
	case n.kind == each && !n.args[0].dtype.IsFloat() && n.args[0].dtype != npu.Bool:
		f, ok = known.arithmetic(n)
		// A form of data holds only in its low 32 bits, which is all that an address needs.
		hasData := slices.ContainsFunc(n.args, func(arg *node) bool { return !known.of(arg).isAffine() })
		return f, ok && (!hasData || !f.isAffine() || n.dtype.Bits() <= 32)
	case n.kind == carried:
		step, ok := known.step(n)
		return known.of(n.args[0]).plus(known.of(n.loop.variable), step), ok
	case n.kind == final && n.args[0].kind == carried:
		step, ok := known.step(n.args[0])
		trips, counted := n.loop.trips()
		return known.of(n.args[0].args[0]).plus(trips, step), ok && counted
	}
	return f, false
}

// step returns what each iteration adds to a carried node, if that is a constant.
func (known forms) step(c *node) (_ int, ok bool) {
	var added func(n *node) (int, bool)
	added = func(n *node) (int, bool) {
		switch {
		case n == c:
			return 0, true
		case n.kind == final && n.args[0].kind == carried:
			inner, isSteady := known.step(n.args[0])
			before, ok := added(n.args[0].args[0])
			trips, counted := n.loop.trips()
			return before + inner*trips.constant, ok && isSteady && counted && trips.isConstant()
		case !n.applies("Add") && !n.applies("Sub"):
		case n.args[1].kind == number:
			before, ok := added(n.args[0])
			if n.operator == "Sub" {
				return before - int(n.args[1].word), ok
			}
			return before + int(n.args[1].word), ok
		case n.args[0].kind == number && n.operator == "Add":
			before, ok := added(n.args[1])
			return before + int(n.args[0].word), ok
		}
		return 0, false
	}
	step, ok := added(c.args[1])
	return step, ok && c.loop.starts == nil && math.Abs(float64(step)) < math.MaxInt32
}

func (known forms) arithmetic(n *node) (_ form, ok bool) {
	x, y, tile := known.of(n.args[0]), known.of(n.args[len(n.args)-1]), whole(n.shape)
	if n.dtype.Bits() < 32 && (!x.isAffine() || !y.isAffine()) {
		return x, false
	}
	switch n.operator {
	case "Cast":
		from := n.args[0].dtype
		return x, x.isAffine() || n.dtype.Holds(from) || from == npu.I64 && n.dtype == npu.I32
	case "Add":
		return x.plus(y, 1), true
	case "Sub":
		return x.plus(y, -1), true
	case "Mul":
		if x.isConstant() {
			x, y = y, x
		}
		return x.times(y.constant), y.isConstant() && x.weight()*math.Abs(float64(y.constant)) < largest
	case "Div", "FMod", "BitwiseAnd":
		if n.operator == "BitwiseAnd" { // which with a run of ones is a remainder
			y.constant++
		}
		if !y.isConstant() || y.constant < 1 || n.operator == "BitwiseAnd" && y.constant&(y.constant-1) != 0 || !tile.within(x, 0, largest) {
			return x, false
		}
		q, r := x.split(y.constant)
		if n.operator != "Div" {
			q = r
		}
		return q, tile.within(r, 0, y.constant-1)
	case "Min", "Max":
		if tile.within(y.plus(x, -1), 0, largest) {
			x, y = y, x
		}
		if n.operator == "Min" {
			return y, tile.within(x.plus(y, -1), 0, largest)
		}
		return x, tile.within(x.plus(y, -1), 0, largest)
	}
	return x, false
}

// weight bounds the sum of the form's parts, with each node of data as 1.
func (f form) weight() float64 {
	weight := math.Abs(float64(f.constant))
	for _, step := range f.lanes {
		weight += math.Abs(float64(step))
	}
	for _, t := range f.terms {
		reach := 1
		if t.of.kind == iteration {
			reach = cmp.Or(t.of.loop.most, 1)
		}
		weight += math.Abs(float64(t.times) * float64(reach))
	}
	return weight
}

// bound is a part of a mask that holds where an affine form is not negative.
type bound struct {
	form
	mask *node
}

// conditions takes a mask apart into those that it is the conjunction of. It leaves out what always holds in such a tile.
func (known forms) conditions(mask *node, e extents) (bounds []bound, others []*node) {
	seen := map[*node]bool{}
	var visit func(n *node)
	visit = func(n *node) {
		if seen[n] || n.is(1) {
			return
		}
		if seen[n] = true; n.applies("Min") {
			visit(n.args[0])
			visit(n.args[1])
		} else if f, ok := known.margin(n); !ok {
			others = append(others, n)
		} else if e.least(f) < 0 {
			bounds = append(bounds, bound{f, n})
		}
	}
	visit(mask)
	return bounds, others
}

// margin returns by how much a comparison of affine integers holds.
func (known forms) margin(n *node) (_ form, ok bool) {
	if !n.applies("Less") && !n.applies("LessOrEqual") || n.args[0].dtype.IsFloat() || n.args[0].dtype == npu.Bool {
		return form{}, false
	}
	x, y := known.of(n.args[0]), known.of(n.args[1])
	if n.operator == "Less" {
		x.constant++
	}
	return y.plus(x, -1), x.isAffine() && y.isAffine()
}
