package triton

import (
	"math"
	"slices"

	"npulab/npu"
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

// quotient is a form over a divisor, rounded down, and then times a factor.
type quotient struct {
	form
	over, factor int
}

// maxParts bounds the minima in one bound.
const maxParts = 16

// parts returns the quotients of which a scalar is the least, or with "Max" the greatest. It returns nil if it is no such thing.
func (known forms) parts(n *node, extreme string) (parts []quotient) {
	if f := known.of(n); f.isAffine() {
		return []quotient{{f, 1, 1}}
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
	// Division truncates, which rounds down unless the whole is negative.
	positive := len(slices.DeleteFunc(slices.Clone(parts), func(p quotient) bool { return whole(scalar).least(p.form) < 0 }))
	isFactor, roundsDown := by.isConstant() && by.constant > 0 && by.constant < 1<<20, positive == len(parts) || positive > 0 && extreme == "Max"
	for i, p := range parts {
		switch {
		case n.operator == "Cast" && (n.dtype.Holds(x.dtype) || n.dtype == npu.I32 && x.within32Bits()):
		case p.factor > 1:
			return nil
		case n.operator == "Add" && by.isAffine():
			parts[i].form = p.plus(by, p.over)
		case n.operator == "Sub" && by.isAffine():
			parts[i].form = p.plus(by, -p.over)
		case n.operator == "Mul" && isFactor && p.over == 1:
			parts[i].form = p.times(by.constant)
		case n.operator == "Mul" && isFactor:
			parts[i].factor = by.constant
		case n.operator == "Div" && isFactor && p.over < 1<<20 && (roundsDown || p.over == 1 && p.grain()%by.constant == 0):
			parts[i].over *= by.constant
			if q, r := p.split(parts[i].over); r.isConstant() {
				parts[i] = quotient{q, 1, 1}
			}
		default:
			return nil
		}
	}
	return parts
}

// bound works out a loop's range from its bounds as written.
func (known forms) bound(l *loop) {
	starts, ends, point := known.parts(l.from, "Max"), known.parts(l.to, "Min"), whole(scalar)
	isUneven := func(q quotient) bool { return gcd(l.step, starts[0].grain())%q.factor != 0 }
	if starts == nil || ends == nil || slices.ContainsFunc(starts, func(q quotient) bool { return q.over > 1 }) || slices.ContainsFunc(ends, isUneven) {
		l.failf("a loop must start at a maximum, and end at a minimum or a quotient, of sums of program ids, outer loops' indices and scalar arguments. " +
			"Cycles never depend on loaded values here, so loop over the most that this one can take, and mask the rest")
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
		// A multiple of the factor is below the end just when the next one, times the divisor, is at most the dividend times the factor.
		limit := end.times(end.factor).plus(first.plus(constant(end.factor), 1), -end.over).times(over/end.over).plus(constant(1), 1)
		l.limits = append(l.limits, limit)
		l.most = min(l.most, (layout.CeilDiv(max(point.most(limit), 0), l.grain)-1)*l.grain/l.stride)
	}
	if l.starts != nil {
		known[l.index] = just(l.variable)
	} else if !slices.ContainsFunc(l.limits, func(limit form) bool { return point.least(limit) <= l.most*l.stride }) {
		l.limits = nil
	}
	if slices.ContainsFunc(slices.Concat(l.starts, l.limits), func(f form) bool { return !point.within(f, math.MinInt32, math.MaxInt32-l.grain) }) {
		l.failf("bounds that differ between programs must fit in 32 bits; count the iterations from 0, and add the start in the body")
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
