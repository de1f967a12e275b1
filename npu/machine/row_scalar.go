package machine

import (
	"slices"

	"npulab/npu"
)

// ByRowScalar reports whether the unit has a node's operator only between whole rows and one number for each.
func (u *Unit) ByRowScalar(v *npu.Value) bool {
	return u.Vector != nil && slices.Contains(u.Vector.RowScalar, v.Op().Name)
}

// ScaledRows returns which operand of a node is whole rows, if the other is one number for each of them, or else -1.
func ScaledRows(v *npu.Value) int {
	in, shape := v.Inputs(), v.Shape()
	for i, rows := range in {
		scalar := in[1-i].Shape()
		if slices.Equal(rows.Shape(), shape) && shape.Len() > 1 && (i == 0 || v.Op().Name == "Mul") &&
			(scalar.Len() == 1 || scalar[len(scalar)-1] == 1 && shape[len(shape)-1] > 1) {
			return i
		}
	}
	return -1
}

// takesShapes reports whether a node's shapes are within the limits on a vector unit's instructions.
func takesShapes(u *Unit, v *npu.Value) bool {
	if v.Op().Kind == npu.KindReduce {
		return u.Vector.MaxElements == 0 || v.Inputs()[0].Shape().Len()/v.Shape().Len() <= u.Vector.MaxElements
	}
	return !u.ByRowScalar(v) || ScaledRows(v) >= 0
}
