package triton

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/mlir"
	"npulab/npu/tl"
)

// reductions has those that combine two elements by one operator.
var reductions = map[string]string{"Add": "ReduceSum", "Mul": "ReduceProd", "Max": "ReduceMax", "Min": "ReduceMin", "FMax": "ReduceFMax", "FMin": "ReduceFMin"}

var reducers = map[string]func(*tl.Tile) *tl.Tile{
	"ReduceSum": (*tl.Tile).Sum, "ReduceProd": (*tl.Tile).Prod, "ReduceMax": (*tl.Tile).Max, "ReduceMin": (*tl.Tile).Min,
	"ReduceFMax": (*tl.Tile).NanMax, "ReduceFMin": (*tl.Tile).NanMin, "Last": (*tl.Tile).Last,
	"ArgMax": func(t *tl.Tile) *tl.Tile { return numbersOr(t, math.Inf(-1)).ArgMax() },
	"ArgMin": func(t *tl.Tile) *tl.Tile { return numbersOr(t, math.Inf(1)).ArgMin() },
}

// numbersOr replaces NaN, which Triton's extremes pass over.
func numbersOr(t *tl.Tile, other float64) *tl.Tile {
	if !t.DType().IsFloat() {
		return t
	}
	return tl.Where(t.Equal(t), t, other)
}

// combiner is the function of a reduction or a scan. It takes the earlier elements, and then the later.
type combiner struct{ params, results []*node }

// combine builds a tt.reduce or a tt.scan.
func (b *builder) combine(op *mlir.Op, in []value) []value {
	b.need(len(in) > 0 && len(op.Regions) == 1 && len(in[0].dims) > 0)
	axis, isScan := rank-len(in[0].dims)+b.intAttr("axis"), op.Name == "tt.scan"
	b.need(axis >= rank-len(in[0].dims) && axis < rank)
	unknowns := lists.Map(slices.Concat(in, in), func(v value) value {
		b.need(v.full() == in[0].full() && v.into == nil && v.flat == in[0].flat)
		return value{node: b.refuse(v.dtype, scalar, "it is an element of a reduction")}
	})
	c := &combiner{lists.Map(unknowns, nodeOf), lists.Map(b.region(op.Regions[0], nil, unknowns), nodeOf)}
	b.need(slices.EqualFunc(c.results, in, func(n *node, v value) bool { return n.dtype == v.dtype }))
	if op.Attrs["reverse"] == "true" {
		b.failf("a scan runs forwards only; load and store its elements in the opposite order")
	}
	if !in[0].flat {
		return b.along(axis, c, isScan, in)
	}
	for len(in[0].dims) > 0 {
		in = b.along(rank-1, c, false, in)
	}
	return in
}

func nodeOf(v value) *node { return v.node }

// along moves an axis to the end, works along it, and moves the results back.
func (b *builder) along(axis int, c *combiner, isScan bool, in []value) (out []value) {
	m := stay
	m[axis], m[rank-1] = rank-1, axis
	s := m.shape(in[0].full())
	args, operators := lists.Map(in, func(v value) *node { return b.move(v.node, m) }), []string(nil)
	if !isScan {
		operators = b.recognize(c, args)
	}
	if operators == nil { // any other reduction is the end of a scan
		first := b.add(node{kind: scanned, combiner: c, dtype: args[0].dtype, shape: s, args: slices.Clone(args)})
		for i, arg := range args[1:] {
			args[1+i] = b.add(node{kind: further, length: 1 + i, dtype: arg.dtype, shape: s, args: []*node{first}})
		}
		args[0], operators = first, slices.Repeat([]string{"Last"}, len(args))
	}
	at := axis - rank + len(in[0].dims)
	for i, arg := range args {
		if isScan {
			out = append(out, in[i].with(b.move(arg, m)))
			continue
		}
		n := node{kind: reduced, operator: operators[i], dtype: arg.dtype, shape: shape{s[0], s[1], 1}, length: s[2], args: []*node{arg}}
		if n.operator == "ArgMax" || n.operator == "ArgMin" {
			n.args = args[:1]
		}
		kept := value{node: b.move(b.add(n), m), dims: slices.Replace(slices.Clone(in[0].dims), at, at+1, 1)}
		out = append(out, b.reshape(kept, slices.Delete(slices.Clone(in[0].dims), at, at+1)))
	}
	return out
}

// recognize gives the operator for each result of a reduction, or nil.
func (b *builder) recognize(c *combiner, args []*node) (operators []string) {
	left, right := c.params[:len(args)], c.params[len(args):]
	for i, n := range c.results {
		if n.kind == each && reductions[n.operator] != "" && alike(n, b.apply(n.operator, n.dtype, left[i], right[i])) {
			operators = append(operators, reductions[n.operator])
		}
	}
	if len(operators) == len(args) {
		return operators
	}
	if places := args[len(args)-1]; len(args) != 2 || !places.applies("Add") || places.args[0].kind != lanes || !places.args[1].is(0) || places.shape[2] == 1 {
		return nil
	}
	less := func(x, y *node) *node { return b.apply("Less", npu.Bool, x, y) }
	firstOfTie := b.and(b.apply("Equal", npu.Bool, left[0], right[0]), less(left[1], right[1]))
	for extreme, better := range map[string]*node{"Max": less(right[0], left[0]), "Min": less(left[0], right[0])} {
		wins := b.or(better, firstOfTie)
		if alike(c.results[0], b.where(wins, left[0], right[0])) && alike(c.results[1], b.where(wins, left[1], right[1])) {
			return []string{"ReduceF" + extreme, "Arg" + extreme}
		}
	}
	return nil
}

var commutative = []string{"Add", "Mul", "Max", "Min", "FMax", "FMin", "Equal"}

// alike reports whether two nodes are the same expression, but for the order of operands where that does not matter.
func alike(x, y *node) bool {
	if x == y || x.kind != each || !y.applies(x.operator) {
		return x == y
	}
	return slices.EqualFunc(x.args, y.args, alike) || slices.Contains(commutative, x.operator) && alike(x.args[0], y.args[1]) && alike(x.args[1], y.args[0])
}
