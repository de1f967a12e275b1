package triton

import (
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

const rank = tile.MaxRank

// shape has a tensor's axes at its end, and 1 before them.
type shape [rank]int

var scalar = shape{1, 1, 1}

func (s shape) union(other shape) shape {
	for a := range s {
		s[a] = max(s[a], other[a])
	}
	return s
}

type kind int

const (
	number     kind = iota
	lanes           // 0, 1, 2 and so on, along its one long axis
	iteration       // of its loop, from 0
	each            // an element-wise operator
	load            // args: offset, mask, other
	store           // args: offset, mask, value; with an operator, it is atomic
	dot             // args: left, right
	reduced         // along the last axis
	scanned         // likewise: the first result of a scan
	further         // another result of the scan that is its operand
	transposed      // of the last two axes
	carried         // args: its value on its loop's first iteration, and on the next
	final           // the value that a carried node has after its loop
	repeat          // its loop itself
	refused         // an error, if anything needs its value
)

// node is a value or a statement. Its shape has 1 on each axis along which it cannot vary, so a broadcast needs no node.
type node struct {
	kind kind
	// operator is also the kind of an atomic store, and why a node is refused.
	operator string
	args     []*node
	dtype    npu.DType
	shape    shape
	word     npu.Word
	interval interval
	array    *array
	loop     *loop
	combiner *combiner
	// length is that of the axis that a dot or a reduction takes away, or the number of a further result.
	length int
	site

	// A node that is another with its axes moved has that as its origin.
	origin *node
	moves  moves
}

// site is where a node stands, in the kernel's order and in its source.
type site struct {
	within         *loop
	order          int
	op, line, name string
}

func (s site) failf(format string, args ...any) {
	abort.Withf("%s: %s: %s", s.line, s.op, fmt.Sprintf(format, args...))
}

// graph holds a launch's nodes.
type graph struct {
	nodes    []*node
	programs []*loop // the outermost first
	moved    map[movement]*node
	halves   map[*node]*node // of low32
	site                     // of the nodes being made
}

// maxNodes is far above the tile language's limit, since most nodes compute addresses and are never emitted.
const maxNodes = 100_000

func (g *graph) add(n node) *node {
	if len(g.nodes) == maxNodes {
		g.failf("the kernel has over %d operations; use range where it has tl.static_range", maxNodes)
	}
	n.site, n.interval = g.site, n.deduce()
	g.nodes = append(g.nodes, &n)
	return &n
}

func (g *graph) word(dtype npu.DType, w npu.Word) *node {
	return g.add(node{kind: number, dtype: dtype, shape: scalar, word: w})
}

func (g *graph) number(dtype npu.DType, value float64) *node { return g.word(dtype, dtype.Word(value)) }

func (g *graph) refuse(dtype npu.DType, s shape, why string) *node {
	return g.add(node{kind: refused, dtype: dtype, shape: s, operator: why})
}

func (n *node) value() float64 { return n.dtype.Float64(n.word) }

func (n *node) is(value float64) bool { return n.kind == number && n.value() == value }

func (n *node) applies(operator string) bool { return n.kind == each && n.operator == operator }

// apply makes an element-wise node, or a simpler one with the same value.
func (g *graph) apply(operator string, dtype npu.DType, args ...*node) *node {
	n := node{kind: each, operator: operator, dtype: dtype, args: args, shape: scalar}
	for _, arg := range args {
		for a, size := range arg.shape {
			if size > 1 && n.shape[a] > 1 && size != n.shape[a] {
				g.failf("its operands have different shapes")
			}
		}
		n.shape = n.shape.union(arg.shape)
	}
	if !slices.ContainsFunc(args, func(arg *node) bool { return arg.kind != number }) {
		return g.word(dtype, n.evaluate(lists.Map(args, func(arg *node) []npu.Word { return []npu.Word{arg.word} }))[0])
	}
	switch x, y, values := args[0], args[len(args)-1], n.deduce(); {
	case values.least == values.most:
		return g.number(dtype, values.least)
	case operator == "FMod" && x.interval.within(interval{0, y.interval.least - 1}):
		return x
	case operator == "Equal" && y.is(0) && x.applies("Cast") && x.args[0].dtype == npu.Bool: // a mask, loaded as bytes
		return g.not(x.args[0])
	case operator == "Where" && x.kind == number:
		return args[2-int(x.word)]
	case dtype == npu.Bool && (operator == "Min" && x.is(1) || operator == "Max" && x.is(0)):
		return y
	case operator == "Mul" && y.is(1), dtype == npu.Bool && (operator == "Min" && y.is(1) || operator == "Max" && y.is(0)):
		return x
	}
	return g.add(n)
}

// evaluate applies an element-wise node's operator to lists of its operands' values.
func (n *node) evaluate(operands [][]npu.Word) []npu.Word {
	words := make([]npu.Word, len(operands[0]))
	room := func(dtype npu.DType) npu.Elements {
		return npu.Elements{DType: dtype, Data: make([]byte, dtype.Working().Bytes(len(words)))}
	}
	out, in := room(n.dtype), lists.Map(n.args, func(arg *node) npu.Elements { return room(arg.dtype) })
	for i := range in {
		in[i].SetWords(0, operands[i])
	}
	npu.LookupOp(n.operator).Apply(out, in...)
	out.Words(words, 0)
	return words
}

func (g *graph) cast(x *node, to npu.DType) *node {
	if x.applies("Cast") && !x.dtype.IsFloat() && !to.IsFloat() && to != npu.Bool && to.Bits() <= x.dtype.Bits() {
		if from := x.args[0]; x.dtype != npu.Bool && !from.dtype.IsFloat() {
			x = from // only its low bits matter
		}
	}
	if x.applies("Cast") && x.dtype.Holds(x.args[0].dtype) && (x.args[0].dtype == to || x.args[0].dtype == npu.Bool) {
		x = x.args[0]
	}
	if x.dtype == npu.I64 && (x.within32Bits() || !to.IsFloat() && to != npu.Bool && to.Bits() <= 32) {
		x = g.low32(x)
	}
	if x.dtype == to {
		return x
	}
	return g.apply("Cast", to, x)
}

func (g *graph) and(x, y *node) *node { return g.apply("Min", npu.Bool, x, y) }

func (g *graph) or(x, y *node) *node { return g.apply("Max", npu.Bool, x, y) }

func (g *graph) not(x *node) *node {
	if opposite := map[string]string{"Less": "LessOrEqual", "LessOrEqual": "Less"}[x.operator]; opposite != "" && !x.args[0].dtype.IsFloat() {
		return g.apply(opposite, npu.Bool, x.args[1], x.args[0])
	}
	if x.applies("Equal") && x.args[0].dtype == npu.Bool && x.args[1].is(0) {
		return x.args[0]
	}
	return g.apply("Equal", npu.Bool, x, g.number(npu.Bool, 0))
}

func (g *graph) where(mask, x, y *node) *node { return g.apply("Where", x.dtype, mask, x, y) }
