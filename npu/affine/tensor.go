package affine

import (
	"slices"

	"npulab/npu"
)

// Tensor stands for the real numbers (Values - Zero) · Scale.
//
// Matrix units multiply signed integers, so unsigned values are best kept less half their range, and their zero point too.
type Tensor struct {
	Values *npu.Value
	Zero   *npu.Value // I32, of the values' rank; nil stands for 0
	Scale  *npu.Value // F32, of the same rank; nil for operators that take none
	// If Block is not 0, each zero point and scale serves that many places along BlockAxis.
	Block, BlockAxis int
}

// Rank returns the number of axes of the values.
func (q Tensor) Rank() int { return len(q.Values.Shape()) }

// Spread makes a zero point or a scale an F32 that broadcasts against the given shape.
func (q Tensor) Spread(p *npu.Value, shape npu.Shape) *npu.Value {
	p = npu.Cast(p, npu.F32)
	a, sizes := q.BlockAxis, p.Shape()
	if q.Block == 0 || p.DType() == 0 || sizes[a] == 1 {
		return p
	}
	p = npu.Broadcast(npu.Reshape(p, slices.Insert(p.Shape(), a+1, 1)...), slices.Insert(p.Shape(), a+1, q.Block)...)
	sizes[a] *= q.Block
	if p = npu.Reshape(p, sizes...); sizes[a] > shape[a] {
		return npu.Slice(p, a, 0, shape[a], 1)
	}
	return p
}

// Reals returns the numbers that q stands for, as F32.
func (q Tensor) Reals() *npu.Value {
	y := npu.Cast(q.Values, npu.F32)
	if q.Zero != nil {
		y = npu.Sub(y, q.Spread(q.Zero, y.Shape()))
	}
	return npu.Mul(y, q.Spread(q.Scale, q.Values.Shape()))
}

// Viewed applies one view to the values, and another to the zero point and the scale.
func (q Tensor) Viewed(ofValues, ofOthers func(*npu.Value) *npu.Value) Tensor {
	q.Values = ofValues(q.Values)
	if q.Zero != nil {
		q.Zero = ofOthers(q.Zero)
	}
	if q.Scale != nil {
		q.Scale = ofOthers(q.Scale)
	}
	return q
}

// Transposed is [npu.Transpose].
func (q Tensor) Transposed(perm ...int) Tensor {
	transpose := func(v *npu.Value) *npu.Value { return npu.Transpose(v, perm...) }
	q.BlockAxis = slices.Index(perm, q.BlockAxis)
	return q.Viewed(transpose, transpose)
}

// withAxis inserts an axis of size 1.
func (q Tensor) withAxis(a int) Tensor {
	insert := func(v *npu.Value) *npu.Value { return npu.Reshape(v, slices.Insert(v.Shape(), a, 1)...) }
	if q.BlockAxis >= a {
		q.BlockAxis++
	}
	return q.Viewed(insert, insert)
}

// UniformAlong reports whether one zero point and scale serve all places on the axes.
func (q Tensor) UniformAlong(axes ...int) bool {
	varies := func(p *npu.Value, a int) bool { return p != nil && a < len(p.Shape()) && p.Shape()[a] > 1 }
	return !slices.ContainsFunc(axes, func(a int) bool { return varies(q.Zero, a) || varies(q.Scale, a) })
}

// centred returns the values less the zero point, in the given type.
func (q Tensor) centred(dtype npu.DType) *npu.Value {
	if q.Zero == nil {
		return npu.Cast(q.Values, dtype)
	}
	return npu.Sub(npu.Cast(q.Values, dtype), npu.Cast(q.Zero, dtype))
}

// Rescaled returns integer sums times a scale, as F32.
func Rescaled(sums, scale *npu.Value) *npu.Value { return npu.Mul(npu.Cast(sums, npu.F32), scale) }

func withRank(x *npu.Value, rank int) *npu.Value {
	return npu.Reshape(x, append(slices.Repeat([]int{1}, max(0, rank-len(x.Shape()))), x.Shape()...)...)
}
