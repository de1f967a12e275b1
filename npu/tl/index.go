package tl

import (
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

// Index is an integer that depends on where the open loops are: a sum of multiples of [Range.Start], [Range.End] and
// [Range.Iteration]. It can index a tensor, shift a range, bound a loop, and be an operand of tiles, as an I32.
// An argument of type any is an Index or an int. The zero value is 0.
type Index struct {
	// It is the least of sum and others, or the greatest.
	sum      sum
	others   []sum
	greatest bool
}

// Int returns a constant Index.
func Int(n int) Index { return Index{sum: sum{constant: n}} }

func indexOf(value any) Index {
	switch v := value.(type) {
	case Index:
		return v
	case int:
		return Int(v)
	case Range:
		fail("this takes an int or a tl.Index, not a range; use its Start, End or Iteration")
	}
	fail("this takes an int or a tl.Index, not a %T", value)
	return Index{}
}

// Plus returns x + y.
func (x Index) Plus(y any) Index {
	other := indexOf(y)
	var sums []sum
	for _, a := range x.sums() {
		for _, b := range other.sums() {
			sums = append(sums, a.plus(b, 1))
		}
	}
	return extreme(x.isGreatest() || other.isGreatest(), sums, x, other)
}

// Minus returns x - y.
func (x Index) Minus(y any) Index { return x.Plus(indexOf(y).Times(-1)) }

// Times returns x * n.
func (x Index) Times(n int) Index {
	return extreme(x.greatest != (n < 0), lists.Map(x.sums(), func(s sum) sum { return sum{}.plus(s, n) }))
}

// Min returns the lesser of x and y. Unless they differ by a constant, it can end a loop or be an operand, but not index a tensor.
func (x Index) Min(y any) Index { return x.choose(false, indexOf(y)) }

// Max returns the greater of x and y. Unless they differ by a constant, it can start a loop or be an operand, but not index a tensor.
func (x Index) Max(y any) Index { return x.choose(true, indexOf(y)) }

func (x Index) choose(greatest bool, y Index) Index {
	return extreme(greatest, slices.Concat(x.sums(), y.sums()), x, y)
}

// Constant returns the index's value, if no loop changes it.
func (x Index) Constant() (n int, ok bool) {
	return x.sum.constant, x.others == nil && x.sum.isConstant()
}

// String writes the index as the tile IR does.
func (x Index) String() string {
	text := strings.Join(lists.Map(x.sums(), sum.String), ", ")
	switch {
	case x.others == nil:
		return text
	case x.greatest:
		return "max(" + text + ")"
	}
	return "min(" + text + ")"
}

func (x Index) sums() []sum { return append([]sum{x.sum}, x.others...) }

func (x Index) isGreatest() bool { return x.others != nil && x.greatest }

// maxSums bounds an Index, as a sum of minima has a part for each pair.
const maxSums = 16

// extreme returns the least or the greatest of sums, which come from the given indices.
func extreme(greatest bool, sums []sum, from ...Index) Index {
	for _, x := range from {
		if x.others != nil && x.greatest != greatest {
			fail("an index cannot mix Min and Max, as this would with %v; a loop that would end before its start has no iterations", x)
		}
	}
	var kept []sum
	for _, s := range sums {
		at := slices.IndexFunc(kept, func(other sum) bool { return other.terms == s.terms })
		if at < 0 {
			kept = append(kept, s)
		} else if s.constant > kept[at].constant == greatest {
			kept[at] = s
		}
	}
	if len(kept) > maxSums {
		fail("an index can be the least or the greatest of at most %d sums", maxSums)
	}
	return Index{kept[0], append([]sum(nil), kept[1:]...), greatest}
}

// linear returns an index that is used as a place.
func (x Index) linear() sum {
	if x.others != nil {
		fail("%v cannot index a tensor or shift a range; Min and Max are for the bounds of loops, and LoadOr reads past an edge", x)
	}
	return x.sum
}

// indexTile returns an index as a tile of one element.
func (k *Kernel) indexTile(x Index) (t *Tile) {
	for _, s := range x.sums() {
		switch next := k.Arange(Range{n: 1, start: s}); {
		case t == nil:
			t = next
		case x.greatest:
			t = t.Maximum(next)
		default:
			t = t.Minimum(next)
		}
	}
	return t
}

// typeOf returns the type of an operand that has one of its own, or else 0.
func (k *Kernel) typeOf(operand any) npu.DType {
	switch v := operand.(type) {
	case *Tile:
		return v.use(k).dtype
	case Index:
		return npu.I32
	}
	return 0
}

// sum is a constant plus multiples of loops' variables. It is comparable, as a [Range] is.
type sum struct {
	constant int
	terms    [tile.MaxDepth]terms // by depth
}

// terms are the multiples of one loop's variables, in the order of loopVariables.
type terms struct {
	loop  *loop
	times [len(loopVariables)]int
}

var loopVariables = [...]tile.VarKind{tile.IndexVar, tile.ExtentVar, tile.IterationVar}

func (l *loop) variable(kind tile.VarKind) (s sum) {
	if kind == tile.ExtentVar && l.Step == 1 {
		return sum{constant: 1}
	}
	s.terms[l.depth].loop = l
	s.terms[l.depth].times[slices.Index(loopVariables[:], kind)] = 1
	return s
}

func (s sum) isConstant() bool { return s.terms == sum{}.terms }

func (s sum) plus(other sum, times int) sum {
	s.constant += times * other.constant
	for depth, added := range other.terms {
		t := &s.terms[depth]
		if added.loop == nil {
			continue
		}
		if t.loop != nil && t.loop != added.loop {
			fail("this uses the loops at %s and at %s, of which one has ended", t.loop.line, added.loop.line)
		}
		for v := range t.times {
			t.times[v] += times * added.times[v]
		}
		if t.loop = added.loop; t.times == (terms{}).times {
			t.loop = nil
		}
	}
	return s
}

func (s sum) expr() tile.Expr {
	e := tile.Expr{Const: s.constant}
	for depth, t := range s.terms {
		for v, times := range t.times {
			if times != 0 {
				e.Terms = append(e.Terms, tile.Term{Kind: loopVariables[v], ID: depth, Times: times})
			}
		}
	}
	return e
}

func (s sum) String() string {
	names := tile.Names{Loops: make([]string, len(s.terms))}
	for depth, t := range s.terms {
		if t.loop != nil {
			names.Loops[depth] = t.loop.Name
		}
	}
	return names.Expr(s.expr())
}

// checkSum requires the loops that a sum reads to be open.
func (k *Kernel) checkSum(s sum) {
	for _, t := range s.terms {
		k.checkOpen(t.loop)
	}
}

// extremes returns the least and the greatest value of a sum at the line being traced.
func (k *Kernel) extremes(s sum) (least, most int) {
	env, e := tile.Env{}, s.expr()
	return env.Extremes(k.nest(), func() int { return env.Eval(e) })
}
