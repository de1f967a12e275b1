package rewrite

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
)

const (
	// A row is so many digits in this base. They keep 21 bits of its largest element, and each fits in a byte.
	rowDigits, rowBase = 3, 128
	// fewestWeights is the least for which the further kernels could pay.
	fewestWeights = 1 << 22
)

// SplitActivations multiplies a few rows of 16-bit floats by integer weights in integers, if that is faster. To widen
// every weight to a float can cost more than to read it, while an array has room for several times so few rows.
func SplitActivations(g *Graph) error {
	if !slices.ContainsFunc(g.Nodes(), g.couldSplit) {
		return nil
	}
	t, known := newTrials(g), map[*npu.Value]digits{}
	rewritten, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if !g.couldSplit(old) {
			return nil
		}
		way := t.fastest(2, func(way int) *npu.Value {
			in := t.standIns(old)
			if way == 0 {
				return old.Product().Dot(in...)
			}
			return digitsOf(in[0]).times(g.Machine, in, old.Product().Group)
		})
		if way == 0 {
			return nil
		}
		if _, ok := known[in[0]]; !ok { // layers that share an input share its digits
			known[in[0]] = digitsOf(in[0])
		}
		return known[in[0]].times(g.Machine, in, old.Product().Group)
	})
	return g.Replace(rewritten, cmp.Or(t.fault, err))
}

func (g *Graph) couldSplit(v *npu.Value) bool {
	if v.Op().Kind != npu.KindDot {
		return false
	}
	m, x, wide := g.Machine, v.Inputs()[0], v.Inputs()[1].Stack()
	if !isHalf(x) || wide.Op().Name != "Cast" || v.Inputs()[1].Shape().Len() < fewestWeights || !g.IsConstant(wide) || g.InF32(v.Source()) {
		return false
	}
	stored := wide.Inputs()[0].DType()
	if stored != npu.I4 && stored != npu.I8 {
		return false
	}
	a, b, unit := arrayTypes(m, npu.I8, stored)
	if a != npu.I8 || b.IsFloat() || m.VectorUnit(npu.LookupOp("Round"), npu.F32) == m.Host {
		return false
	}
	array, _ := unit.Array(a, b)
	p := unit.Product(v.Product().Of(a, b, v.Product().B.Scale)).Within(width(x))
	rows := x.Shape().Len() / width(x)
	if wide != v.Inputs()[1] { // each block is a product of its own
		rows = x.Shape()[len(x.Shape())-2]
	}
	return rows <= array.Block[machine.M] && p == p.Exact() && (array.Result == 0 || array.Result == npu.I32) && g.isExactDot(v)
}

// digits has all rows' first digits, then their second, and so on. unit is the value of each row's first.
type digits struct{ rows, unit *npu.Value }

func digitsOf(x *npu.Value) digits {
	g, shape := x.Graph(), x.Shape()
	last := len(shape) - 1
	unit := npu.Max(npu.Div(npu.Cast(npu.ReduceAbsMax(npu.Cast(x, npu.F32), last), npu.F32), g.Scalar(npu.F32, math.MaxInt8)), g.Scalar(npu.F32, npu.SmallestScale))
	stacked := func(v *npu.Value) *npu.Value { return npu.Reshape(v, slices.Insert(v.Shape(), last-1, 1)...) }
	units := npu.Div(npu.Cast(stacked(x), npu.F32), stacked(unit))
	// A digit is what rounding at its place adds to rounding at the place before. No step but those two rounds.
	rounded := func(places ...float64) *npu.Value {
		column, _ := npu.FromValues(npu.F32, places, rowDigits, 1, 1)
		return g.Apply("Round", nil, npu.Mul(units, g.Const("", column)))
	}
	each := npu.Sub(rounded(1, rowBase, rowBase*rowBase), npu.Mul(rounded(0, 1, rowBase), g.Scalar(npu.F32, rowBase)))
	shape[last-1] *= rowDigits
	return digits{npu.Reshape(npu.Cast(each, npu.I8), shape...), unit}
}

// times stands for a Dot of the operands.
func (d digits) times(m *machine.Machine, in []*npu.Value, group int) (y *npu.Value) {
	g, weights, axis := in[0].Graph(), in[1].Stack().Inputs()[0], len(in[0].Shape())-2
	_, taken, _ := arrayTypes(m, npu.I8, weights.DType())
	sums, rows := npu.Dot(d.rows, pickedAs(in[1], npu.Cast(weights, taken)), append(in, nil)[2], group), in[0].Shape()[axis]
	for digit := rowDigits - 1; digit >= 0; digit-- {
		part := npu.Cast(npu.Slice(sums, axis, digit*rows, rows, 1), npu.F32)
		if y != nil {
			part = npu.Add(part, npu.Mul(y, g.Scalar(npu.F32, 1.0/rowBase)))
		}
		y = part
	}
	return npu.Mul(y, d.unit)
}
