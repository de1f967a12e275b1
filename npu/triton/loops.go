package triton

import (
	"math"
	"slices"

	"npulab/npu/layout"
)

// loop is a loop of the kernel, or an axis of its grid.
type loop struct {
	site
	// variable counts its iterations, unless it has starts, when it is the loop's index itself.
	variable *node
	// As written. An axis of the grid has none of these.
	from, to, index *node
	step            int
	carried         []*node
	// next has what the body yields, by the carried node as it was first made.
	next map[*node]*node

	least, most int // of the variable
	// The loop runs while its variable times stride, which is a multiple of grain, is below all of limits.
	// It has none if it always makes the same number of trips.
	stride, grain int
	limits        []form
	// starts is set if the loop starts at the greatest of several.
	starts []form
	// size is set once a mask shows that the loop takes so many indices in blocks, the last of which is short.
	size, block int
}

// encloses reports whether what stands in the other loop can use this one's variable.
func (l *loop) encloses(inner *loop) bool {
	return l.to == nil || inner != nil && (inner == l || l.encloses(inner.within))
}

func (l *loop) neverRuns() bool { return l != nil && (l.most < l.least || l.within.neverRuns()) }

// trips returns the number of iterations, if that is affine.
func (l *loop) trips() (_ form, ok bool) {
	if l.limits == nil {
		return constant(l.most + 1), l.stride > 0
	}
	q, r := l.limits[0].split(l.stride)
	return q.plus(constant(min(r.constant, 1)), 1), len(l.limits) == 1 && l.starts == nil && r.isConstant() && whole(scalar).least(q) >= 0
}

// quotient is a form over a divisor, rounded down.
type quotient struct {
	form
	over int
}

// maxParts bounds the minima in one bound.
const maxParts = 16

// parts returns the quotients of which a scalar is the least, or with "Max" the greatest. It returns nil if it is no such thing.
func (known forms) parts(n *node, extreme string) (parts []quotient) {
	if f := known.of(n); f.isAffine() {
		return []quotient{{f, 1}}
	}
	if n.kind != each {
		return nil
	}
	x, by := n.args[0], known.of(n.args[len(n.args)-1])
	if n.operator == "Add" && known.of(x).isAffine() {
		x, by = n.args[1], known.of(x)
	}
	parts = known.parts(x, extreme)
	if n.operator == extreme {
		if others := known.parts(n.args[1], extreme); parts != nil && others != nil && len(parts)+len(others) <= maxParts {
			return append(parts, others...)
		}
		return nil
	}
	for i, p := range parts {
		switch isFactor := by.isConstant() && by.constant > 0 && by.constant < 1<<20; {
		case n.operator == "Cast" && n.dtype.Holds(x.dtype):
		case n.operator == "Add" && by.isAffine():
			parts[i].form = p.plus(by, p.over)
		case n.operator == "Sub" && by.isAffine():
			parts[i].form = p.plus(by, -p.over)
		case n.operator == "Mul" && isFactor && p.over == 1:
			parts[i].form = p.times(by.constant)
		case n.operator == "Div" && isFactor && p.over == 1 && p.grain()%by.constant == 0:
			parts[i].form, _ = p.split(by.constant)
		case n.operator == "Div" && isFactor && p.over < 1<<20 && whole(scalar).least(p.form) >= 0:
			parts[i].over *= by.constant
		default:
			return nil
		}
	}
	return parts
}

// bound works out a loop's range from its bounds as written.
func (known forms) bound(l *loop) {
	starts, ends, point := known.parts(l.from, "Max"), known.parts(l.to, "Min"), whole(scalar)
	if starts == nil || ends == nil || slices.ContainsFunc(starts, func(q quotient) bool { return q.over > 1 }) {
		l.failf("cycles never depend on data here, so a loop starts at a maximum, and ends at a minimum, of sums of program ids, " +
			"outer loops' indices and scalar arguments; loop to the most that this one can take, and mask the rest")
	}
	first, over := starts[0].form, 1
	for _, end := range ends {
		over *= end.over / gcd(over, end.over)
	}
	l.stride, l.grain, l.most = l.step*over, l.step*over, math.MaxInt
	if len(starts) > 1 {
		if over > 1 {
			l.failf("a loop that starts at a maximum cannot end at a quotient; let it step through elements, not blocks")
		}
		first, l.stride, l.least = form{}, 1, math.MinInt
		for _, start := range starts {
			l.starts, l.grain, l.least = append(l.starts, start.form), gcd(l.grain, start.grain()), max(l.least, point.least(start.form))
		}
	}
	for _, end := range ends {
		// An index is below a quotient just when one more, times the divisor, is at most the dividend.
		limit := end.plus(first.plus(constant(1), 1), -end.over).times(over/end.over).plus(constant(1), 1)
		l.limits = append(l.limits, limit)
		l.most = min(l.most, (layout.CeilDiv(max(point.most(limit), 0), l.grain)-1)*l.grain/l.stride)
	}
	if l.starts != nil {
		known[l.index] = just(l.variable)
	} else if !slices.ContainsFunc(l.limits, func(limit form) bool { return point.least(limit) <= l.most*l.stride }) {
		l.limits = nil
	}
	if l.least == l.most {
		known[l.variable] = constant(l.most)
	}
}

// claim makes a loop one over size indices in blocks, if its trips allow.
func (l *loop) claim(size, block int) bool {
	if l.size == 0 && l.limits == nil && size > block && layout.CeilDiv(size, block) == l.most+1 {
		l.size, l.block = size, block
	}
	return l.size == size && l.block == block
}
