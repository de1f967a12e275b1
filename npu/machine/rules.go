package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/arithmetic"
	"npulab/npu/devices"
	"npulab/npu/tile"
)

var roundings = map[string]arithmetic.Rounding{"nearest_away": arithmetic.NearestAway, "toward_zero": arithmetic.TowardZero}

// Pair returns the entry of a matrix unit's types that takes the operands, or nil.
func (u *Unit) Pair(a, b npu.DType) *devices.MatrixType {
	if u.Matrix == nil {
		return nil
	}
	var quantizing *devices.MatrixType
	for i := range u.Matrix.Types {
		switch t := &u.Matrix.Types[i]; {
		case t.A == a && t.B == b:
			return t
		case t.Input == a && t.B == b && quantizing == nil:
			quantizing = t
		}
	}
	return quantizing
}

// Rules returns how a unit's products of the types depart from exact sums.
func (u *Unit) Rules(a, b npu.DType) (r arithmetic.Rules) {
	t := u.Pair(a, b)
	if t == nil {
		return r
	}
	m := u.Matrix
	r.Quantizes, r.Stepwise = t.A != a, t.Stepwise
	if sums := npu.DotType(t.A, t.B); !sums.IsFloat() {
		r.Bits, r.Saturates = min(cmp.Or(m.AccumulatorBits, 64), sums.Bits()), m.Saturates
	}
	if rounding := roundings[strings.ToLower(m.Rounding)]; t.Stepwise || rounding != arithmetic.NearestEven && t.Result != 0 && t.Result != npu.F32 {
		r.Result, r.Rounding = t.Result, rounding
	}
	return r
}

// Scales reports whether the unit applies scales by itself, for some pair of operand types.
func (u *Unit) Scales() bool {
	return u.Matrix != nil && slices.ContainsFunc(u.Matrix.Types, func(t devices.MatrixType) bool { return t.Stepwise || t.Input != 0 })
}

// Sums reports whether the unit, which takes the operand types, can sum them into out in groups of that size.
func (u *Unit) Sums(a, b, out npu.DType, group int) bool {
	r := u.Rules(a, b)
	if group == 0 {
		return !r.Quantizes
	}
	return out == npu.F32 || r.Stepwise && out == r.Result
}

// hasRowScalar reports whether a step's second operand, or either of a Mul, is the same all along a row.
func hasRowScalar(op *tile.Op, s tile.Step) bool {
	same := func(arg int) bool {
		if step := arg - len(op.In); step >= 0 {
			return op.Steps[step].Op == "" && op.Steps[step].Position == nil
		}
		extent := op.In[arg].Extent
		return len(extent) == 0 || extent[len(extent)-1].Equal(tile.Expr{Const: 1})
	}
	return same(s.Args[1]) || s.Op == "Mul" && same(s.Args[0])
}

// OperandPairs names, for messages, the operand types that the matrix units take, as in "i8 by i4".
func (m *Machine) OperandPairs() (pairs []string) {
	for _, u := range m.Units {
		if u.Matrix != nil {
			pairs = append(pairs, lists.Map(u.Matrix.Types, func(t devices.MatrixType) string { return fmt.Sprintf("%v by %v", t.A, t.B) })...)
		}
	}
	return lists.Distinct(pairs)
}
