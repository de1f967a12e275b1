package tl

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
)

// Tile is a block of values on the chip, with up to three axes. It never changes:
// operations give new tiles, and broadcast as NumPy does. An operand of type any
// is a *Tile, an [Index] or a Go number. Floats of two types are computed in the wider.
type Tile struct {
	k    *Kernel
	node *node
}

// use returns the node of a tile that an operation reads.
func (t *Tile) use(k *Kernel) *node {
	switch {
	case t == nil || t.node == nil:
		fail("the tile is nil; start from a Load, k.Zeros or k.Full")
	case k != nil && t.k != k:
		fail("the tile of %s belongs to another kernel, or to another trace of this one", t.node.line)
	case t.node.discarded:
		fail("the tile of %s is from an iteration before its loop's last; only the last iteration's tiles outlive a loop, unless they are assigned as x = x.Becomes(value)", t.node.line)
	}
	t.node = t.k.read(t.node)
	for _, d := range t.node.shape {
		t.k.checkOpen(d.loop)
	}
	return t.node
}

func (t *Tile) kernel() *Kernel {
	t.use(nil)
	return t.k
}

// operand returns a tile's node, or makes one of the given type for a number.
func (k *Kernel) operand(value any, dtype npu.DType) *node {
	if t, ok := value.(*Tile); ok {
		return t.use(k)
	}
	if x, ok := value.(Index); ok {
		return k.indexTile(x).node
	}
	return k.Full(numberOf(value), dtype).node
}

func numberOf(value any) float64 {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return float64(v.Int())
	case v.CanUint():
		return float64(v.Uint())
	case v.CanFloat():
		return v.Float()
	}
	hint := ""
	switch value.(type) {
	case *Tensor:
		hint = "; Load it first"
	case Range:
		hint = "; k.Arange gives its indices"
	}
	fail("an operand must be a tile or a number, not a %T%s", value, hint)
	return 0
}

// commonType is the type in which operands meet. A number takes the tiles' type, if that can hold it.
func (k *Kernel) commonType(operands []any) (common npu.DType) {
	for _, operand := range operands {
		if dtype := k.typeOf(operand); dtype != 0 {
			common = wider(common, dtype)
		}
	}
	for _, operand := range operands {
		if k.typeOf(operand) == 0 && !common.IsFloat() {
			if v := numberOf(operand); common == 0 || common.Round(v) != v || math.IsNaN(v) {
				common = npu.F32
			}
		}
	}
	return common
}

func wider(a, b npu.DType) npu.DType {
	switch {
	case a == 0 || a == b || a == npu.Bool || b.IsFloat() && !a.IsFloat():
		return b
	case b == npu.Bool || a.IsFloat() && !b.IsFloat() || a.Bits() > b.Bits():
		return a
	case a.Bits() < b.Bits():
		return b
	case a.IsFloat():
		return npu.F32
	}
	return npu.I32
}

// elementwise applies an operator to leading nodes, which keep their types, and to operands.
func (k *Kernel) elementwise(name string, args []*node, operands ...any) *Tile {
	dtype := k.commonType(operands)
	for _, operand := range operands {
		args = append(args, (&Tile{k, k.operand(operand, dtype)}).cast(dtype).node)
	}
	n := &node{kind: each, operator: name, args: args, dtype: resultType(name, nil, args), shape: args[0].shape}
	for _, arg := range args[1:] {
		joined, ok := broadcast(n.shape, arg.shape)
		if !ok {
			fail("%s cannot broadcast %v with %v", name, n.shape, arg.shape)
		}
		n.shape = joined
	}
	return k.add(n)
}

// resultType asks the operator's own rule.
func resultType(name string, attrs npu.Attrs, args []*node) npu.DType {
	g := npu.NewGraph("")
	in := lists.Map(args, func(arg *node) *npu.Value { return g.ShapeOnly("", arg.dtype, 1, 1) })
	dtype := g.Apply(name, attrs, in...).DType()
	if dtype == 0 {
		fail("%s: %v", name, errors.Unwrap(errors.Unwrap(g.Err())))
	}
	return dtype
}

// Apply applies any built-in element-wise operator, such as "Silu", to t and further operands.
func (t *Tile) Apply(operator string, others ...any) *Tile {
	if op := npu.LookupOp(operator); op == nil || op.Kind != npu.KindElementwise || op.Kernel != nil {
		var names []string
		for _, op := range npu.Ops() {
			if op.Kind == npu.KindElementwise {
				names = append(names, op.Name)
			}
		}
		fail("%q is not a built-in element-wise operator%s", operator, spell.Hint(operator, names))
	}
	return t.kernel().elementwise(operator, nil, slices.Concat([]any{t}, others)...)
}

// Where takes x where the mask holds, and y elsewhere.
func Where(mask *Tile, x, y any) *Tile {
	k := mask.kernel()
	return k.elementwise("Where", []*node{mask.node}, x, y)
}

// Cast converts the tile as [npu.DType.Round] does.
func (t *Tile) Cast(to npu.DType) *Tile {
	checkType(to)
	if n := t.use(nil); n.dtype == to && n.variable == "" { // the variable takes the tile itself
		if call, variable := t.k.caller(); call.Function == "Cast" && n.line == call.Line {
			n.variable = variable
		}
	}
	return t.cast(to)
}

func (t *Tile) cast(to npu.DType) *Tile {
	n := t.use(nil)
	if n.dtype == to {
		return t
	}
	return t.k.add(&node{kind: each, operator: "Cast", args: []*node{n}, dtype: to, shape: n.shape})
}

// Dot multiplies [m, k] by [k, n], or batches of such. Floats of one type give F32, and I8 gives I32.
// A sum of products that starts from zeros, acc = acc.Add(tl.Dot(a, b)), stays in the matrix unit.
func Dot(a, b *Tile) *Tile {
	k := a.kernel()
	x, y := a.node, b.use(k)
	if x.shape[0] != y.shape[0] || x.shape[2] != y.shape[1] {
		fail("Dot cannot multiply %v by %v", x.shape, y.shape)
	}
	args := []*node{x, y}
	return k.add(&node{kind: dot, args: args, dtype: resultType("Dot", nil, args), shape: shape{x.shape[0], x.shape[1], y.shape[2]}})
}

func (t *Tile) reduce(operator string) *Tile {
	x := t.use(nil)
	return t.k.add(&node{kind: reduce, operator: operator, args: []*node{x}, dtype: x.dtype, shape: shape{x.shape[0], x.shape[1], one}})
}

// Sum adds up each row. Like all reductions it works on the last axis, which stays with size 1.
func (t *Tile) Sum() *Tile { return t.reduce("ReduceSum") }

// Max returns the largest element of each row.
func (t *Tile) Max() *Tile { return t.reduce("ReduceMax") }

// Min returns the smallest element of each row.
func (t *Tile) Min() *Tile { return t.reduce("ReduceMin") }

// DType returns the type of the elements.
func (t *Tile) DType() npu.DType { return t.use(nil).dtype }

// String gives the type and the shape. While a kernel is traced, a tile has no values.
func (t *Tile) String() string {
	if t == nil || t.node == nil {
		return "<no tile>"
	}
	return fmt.Sprintf("%v%v", t.node.dtype, t.node.shape)
}
