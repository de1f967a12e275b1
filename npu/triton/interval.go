package triton

import (
	"math"
	"slices"

	"npulab/npu"
)

// Kernels widen their indices to 64 bits in case an array is huge, and few vector units have such integers.
// So each integer node knows the interval of its values, and is computed in 32 bits where that gives the same.

type interval struct{ least, most float64 }

func intervalOf(dtype npu.DType) interval {
	if dtype.IsFloat() {
		return interval{math.Inf(-1), math.Inf(1)}
	}
	least, most := dtype.Range()
	return interval{least, most}
}

func (i interval) within(outer interval) bool { return outer.least <= i.least && i.most <= outer.most }

// deduce returns the interval of a new node.
func (n *node) deduce() interval {
	if n.dtype == 0 || n.dtype.IsFloat() {
		return intervalOf(npu.F64)
	}
	i := intervalOf(n.dtype)
	switch n.kind {
	case number:
		return interval{n.value(), n.value()}
	case lanes:
		i = interval{0, float64(n.shape[rank-1] - 1)}
	case each:
		i = n.combined()
	}
	// Past that it may wrap round, or a float64 may not hold it.
	if !i.within(intervalOf(n.dtype)) || !i.within(interval{-largest, largest}) {
		return intervalOf(n.dtype)
	}
	return i
}

func (n *node) combined() interval {
	x, y := n.args[max(len(n.args)-2, 0)].interval, n.args[len(n.args)-1].interval
	corners := func(f func(x, y float64) float64) interval {
		a, b, c, d := f(x.least, y.least), f(x.least, y.most), f(x.most, y.least), f(x.most, y.most)
		return interval{min(a, b, c, d), max(a, b, c, d)}
	}
	switch name := n.operator; {
	case n.args[len(n.args)-1].dtype.IsFloat():
	case name == "Cast" && n.dtype != npu.Bool:
		return x
	case name == "Add":
		return interval{x.least + y.least, x.most + y.most}
	case name == "Sub":
		return interval{x.least - y.most, x.most - y.least}
	case name == "Mul":
		return corners(func(x, y float64) float64 { return x * y })
	case name == "Div" && y.least > 0 && x.within(interval{-largest, largest}):
		return corners(func(x, y float64) float64 { return math.Trunc(x / y) })
	case name == "FMod" && y.least > 0:
		return interval{max(min(x.least, 0), 1-y.most), min(max(x.most, 0), y.most-1)}
	case name == "BitwiseAnd" && y.least >= 0:
		return interval{0, y.most}
	case name == "Min":
		return corners(math.Min)
	case name == "Max":
		return corners(math.Max)
	case name == "Where":
		return interval{min(x.least, y.least), max(x.most, y.most)}
	case name == "Equal" && x.most < y.least, n.compares() && x.least > y.most, name == "Less" && touch(y, x):
		return interval{0, 0}
	case n.compares() && x.most < y.least, name == "LessOrEqual" && touch(x, y):
		return interval{1, 1}
	}
	return intervalOf(n.dtype)
}

func (n *node) compares() bool {
	return n.operator == "Less" || n.operator == "LessOrEqual" || n.operator == "Equal"
}

// touch reports whether one interval ends just where another starts, at a number that a float64 holds exactly.
func touch(below, above interval) bool {
	return below.most == above.least && math.Abs(below.most) < largest
}

// low32 returns the low half of a node of I64, computed in I32 as far back as the operators allow.
func (g *graph) low32(x *node) *node {
	if known := g.halves[x]; known != nil {
		return known
	}
	outer := g.site
	g.site = x.site
	var low *node
	switch {
	case slices.ContainsFunc([]string{"Add", "Sub", "Mul", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}, x.applies):
		low = g.apply(x.operator, npu.I32, g.low32(x.args[0]), g.low32(x.args[1]))
	case x.applies("Where"):
		low = g.where(x.args[0], g.low32(x.args[1]), g.low32(x.args[2]))
	case x.applies("Cast") && !x.args[0].dtype.IsFloat():
		low = g.cast(x.args[0], npu.I32)
	default:
		low = g.apply("Cast", npu.I32, x)
	}
	g.site, g.halves[x] = outer, low
	return low
}

// compare keeps a comparison in 32 bits where it can. If a mask picks between small values and one huge number,
// as a masked load with other=2**62 does, it compares each side and picks between the results.
func (g *graph) compare(operator string, x, y *node) *node {
	hasSentinel := func(n *node) bool {
		return n.dtype == npu.I64 && n.applies("Where") && n.args[2].kind == number && n.args[1].within32Bits()
	}
	switch {
	case hasSentinel(x):
		return g.where(x.args[0], g.compare(operator, x.args[1], y), g.compare(operator, x.args[2], y))
	case hasSentinel(y):
		return g.where(y.args[0], g.compare(operator, x, y.args[1]), g.compare(operator, x, y.args[2]))
	case x.dtype == npu.I64 && x.within32Bits() && y.within32Bits():
		x, y = g.low32(x), g.low32(y)
	}
	return g.apply(operator, npu.Bool, x, y)
}

// in32Bits returns a node of I32 that equals one of I64, or nil if there may be none.
func (g *graph) in32Bits(x *node) *node {
	if x.dtype != npu.I64 || !x.within32Bits() {
		return nil
	}
	return g.low32(x)
}

func (n *node) within32Bits() bool { return n.interval.within(intervalOf(npu.I32)) }
