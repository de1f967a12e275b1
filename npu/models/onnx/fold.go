package onnx

import (
	"encoding/binary"
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// This file computes shape arithmetic while the model loads.

// maxFolded bounds the tensors that are computed while loading. Shapes and axes are far smaller.
const maxFolded = 1 << 12

// foldShape returns the value of a small integer or boolean that follows from
// constants alone, and nil for any other. Doing so at once keeps long chains linear.
func (b *builder) foldShape(v *npu.Value) *npu.Tensor {
	if !slices.Contains([]npu.DType{npu.I64, npu.I32, npu.Bool}, v.DType()) {
		return nil
	}
	return b.fold(v)
}

// fold returns nil unless v follows from small constants in few steps.
func (b *builder) fold(v *npu.Value) *npu.Tensor {
	if !b.foldable(v) {
		return nil
	}
	if t := b.foldInt64(v); t != nil {
		return t
	}
	return check(ref.Eval(v))
}

// foldable pays for what it looks at, and for computing that if it will be.
func (b *builder) foldable(v *npu.Value) bool {
	const maxAncestors = 256
	seen, work := map[*npu.Value]bool{}, 0
	var tooMuch func(v *npu.Value) bool
	tooMuch = func(v *npu.Value) bool {
		if seen[v] {
			return false
		}
		size := v.Shape().Len()
		seen[v], work = true, work+v.DType().Bytes(size)
		if v.Op().Name == "DFT" { // quadratic if its length is prime
			work += size * size
		}
		return v.Op().Kind == npu.KindInput || size > maxFolded || len(seen) > maxAncestors || slices.ContainsFunc(v.Inputs(), tooMuch) ||
			v.Op().Kind == npu.KindComposite && slices.ContainsFunc(expansion(v), tooMuch)
	}
	small := !tooMuch(v)
	b.spend(visitCost*len(seen) + oneIf(small)*work)
	return small
}

// expansion returns the primitives of a composite, which may be far larger than
// its operands and its result: a pool can pad by a million, and stride by as much.
func expansion(v *npu.Value) []*npu.Value {
	g, in := npu.NewGraph(""), v.Inputs()
	for i, x := range in {
		in[i] = g.ShapeOnly("", x.DType(), x.Shape()...)
	}
	g.Output("", g.Apply(v.Op().Name, v.Attrs(), in...))
	g, err := g.Primitives()
	if err != nil {
		refuse("%w", err)
	}
	return g.Nodes()
}

// int64Ops stand in for the registry's functions, which work in float64 and so
// would round the largest integers. Exporters use those to mean "to the end".
var int64Ops = map[string]func(x []int) int{
	"Add":         func(x []int) int { return x[0] + x[1] },
	"Sub":         func(x []int) int { return x[0] - x[1] },
	"Mul":         func(x []int) int { return x[0] * x[1] },
	"Div":         quotient,
	"Mod":         remainder,
	"Min":         slices.Min[[]int],
	"Max":         slices.Max[[]int],
	"Neg":         func(x []int) int { return -x[0] },
	"Abs":         func(x []int) int { return max(x[0], -x[0]) },
	"Cast":        func(x []int) int { return x[0] },
	"Equal":       func(x []int) int { return oneIf(x[0] == x[1]) },
	"Less":        func(x []int) int { return oneIf(x[0] < x[1]) },
	"LessOrEqual": func(x []int) int { return oneIf(x[0] <= x[1]) },
	"Where":       func(x []int) int { return x[2-x[0]] },
}

func quotient(x []int) int {
	if x[1] == 0 {
		refuse("it divides the integer %d by zero", x[0])
	}
	return x[0] / x[1]
}

// remainder has the sign of the divisor.
func remainder(x []int) int {
	r := x[0] - quotient(x)*x[1]
	return r + x[1]*oneIf(r != 0 && (r < 0) != (x[1] < 0))
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// foldInt64 returns nil unless v is one of int64Ops on I64.
func (b *builder) foldInt64(v *npu.Value) *npu.Tensor {
	op, in := int64Ops[v.Op().Name], v.Inputs()
	if op == nil || in[len(in)-1].DType() != npu.I64 || v.Op().Name == "Cast" && v.DType() != npu.I32 {
		return nil
	}
	var operands [][]int
	for _, x := range in {
		operand := npu.NewGraph("").Const("", b.fold(x))
		operands = append(operands, integers(check(ref.Eval(npu.Broadcast(operand, v.Shape()...)))))
	}
	var data []byte
	for i := range operands[0] {
		var elements []int
		for _, operand := range operands {
			elements = append(elements, operand[i])
		}
		data = binary.LittleEndian.AppendUint64(data, uint64(op(elements)))[:len(data)+v.DType().Bytes(1)]
	}
	return check(npu.FromBytes(v.DType(), data, v.Shape()...))
}

// integers returns a tensor's elements exactly, and refuses fractions.
func integers(t *npu.Tensor) []int {
	var ints []int
	for i, v := range t.Float64s() {
		switch {
		case t.DType() == npu.I64:
			ints = append(ints, int(binary.LittleEndian.Uint64(t.Bytes()[8*i:])))
		case v != npu.I64.Round(v) || v >= 1<<63:
			refuse("it needs integers, not %v", v)
		default:
			ints = append(ints, int(v))
		}
	}
	return ints
}

func int64s(values []int, shape ...int) (*npu.Tensor, error) {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(v))
	}
	return npu.FromBytes(npu.I64, data, shape...)
}

func check(t *npu.Tensor, err error) *npu.Tensor {
	if err != nil {
		refuse("%w", err)
	}
	return t
}
