package npu

import (
	"errors"
	"fmt"
	"slices"
)

func init() {
	register(KindDot, &Op{Name: "Dot", allows: dotAttributes, inputs: 3, optional: 1, shape: unitDotShape})
	register(KindComposite,
		&Op{Name: "MatMul", inputs: 2, expand: expandMatMul},
		&Op{Name: "QMatMul", allows: Attrs{"group": anInt}, inputs: 4, expand: expandQMatMul},
	)
}

var dotAttributes = Attrs{
	"group": anInt, "accumulator_bits": anInt, "saturates": anInt, "quantizes": anInt,
	"result": aType, "stepwise": anInt, "nearest_away": anInt, "toward_zero": anInt,
}

// Dot is the primitive behind every matrix product: [..., M, K] times
// [..., K, N], of equal rank, broadcast over the leading axes.
//
// Floats of one type give F32. I8 times I8 or I4 gives I32, and I16 times those I64, unless there are
// scales, F32 [..., ceil(K/group), N]: then each group of K is summed exactly,
// converted, multiplied by its scale and added in order, which gives F32.
// Floats times I8 or I4 give F32. Products of floats may have scales too: each
// group is then summed in float32. Without scales, pass nil and 0.
//
// In a compiled program's graph, further attributes say how the device's matrix
// unit departs from this; docs/devices.md defines them.
func Dot(a, b, scales *Value, group int) *Value {
	if scales == nil {
		return apply("Dot", nil, a, b)
	}
	return apply("Dot", Attrs{"group": group}, a, b, scales)
}

// DotType returns the type in which [Dot] sums products of a by b, or zero if it does not take them.
func DotType(a, b DType) DType {
	switch {
	case a == I8 && (b == I8 || b == I4):
		return I32
	case a == I16 && (b == I8 || b == I4):
		return I64
	case a.IsFloat() && a != F64 && (b == a || b == I8 || b == I4):
		return F32
	}
	return 0
}

// unitDotShape also checks the attributes by which a compiler describes a matrix unit.
func unitDotShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	dtype, shape, err := dotShape(in, attrs)
	bits, result, stepwise, quantizes := attrs.Int("accumulator_bits"), attrs.DType("result"), attrs.Int("stepwise") != 0, attrs.Int("quantizes") != 0
	switch {
	case err != nil:
		return 0, nil, err
	case bits != 0 && (bits < 2 || bits > 64):
		return 0, nil, fmt.Errorf("the accumulator must have from 2 to 64 bits, not %d", bits)
	case (result != 0 || stepwise) && (!result.IsFloat() || result == F64):
		return 0, nil, fmt.Errorf("sums can be rounded to f32, f16 or bf16, not %v", result)
	case (stepwise || quantizes) && len(in) < 3:
		return 0, nil, errors.New("only a product with scales can be stepwise, or quantize its activations")
	case stepwise:
		dtype = result
	}
	return dtype, shape, nil
}

func dotShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	a, b := in[0], in[1]
	rank := len(a.shape)
	if rank < 2 || len(b.shape) != rank {
		return 0, nil, fmt.Errorf("shapes %v and %v must have the same number of axes, two or more", a.shape, b.shape)
	}
	m, k, n := a.shape[rank-2], a.shape[rank-1], b.shape[rank-1]
	if b.shape[rank-2] != k {
		return 0, nil, fmt.Errorf("cannot multiply %v by %v: the left has %d columns and the right %d rows", a.shape, b.shape, k, b.shape[rank-2])
	}
	batch, err := broadcast(a.shape[:rank-2], b.shape[:rank-2])
	if err != nil {
		return 0, nil, fmt.Errorf("cannot multiply %v by %v: the leading %w", a.shape, b.shape, err)
	}
	shape := append(batch, m, n)
	sums := DotType(a.dtype, b.dtype)
	switch {
	case float64(shape[rank-2])*float64(k)*float64(n)*float64(batch.Len()) > maxMACs:
		return 0, nil, fmt.Errorf("multiplying %v by %v is over the limit of 2^56 MACs", a.shape, b.shape)
	case sums == 0:
		return 0, nil, fmt.Errorf("cannot multiply %v by %v; Cast both to one of f32, f16 and bf16, or use i8, i16 or one of those by i8 or i4", a.dtype, b.dtype)
	case len(in) == 2:
		return sums, shape, nil
	}
	group := attrs.Int("group")
	if !allWithin([]int{group}, 1) {
		return 0, nil, fmt.Errorf("the group size must be positive, not %d", group)
	}
	want := append(slices.Clone(b.shape[:rank-2]), (k+group-1)/group, n)
	if scales := in[2]; scales.dtype != F32 || !slices.Equal(scales.shape, want) {
		return 0, nil, fmt.Errorf("weights %v in groups of %d need scales f32%v, not %v%v", b.shape, group, want, scales.dtype, scales.shape)
	}
	return F32, shape, nil
}

// MatMul is NumPy's matmul. Floats are summed in float32 and keep their type; I8 gives I32, and I16 gives I64.
func MatMul(a, b *Value) *Value { return apply("MatMul", nil, a, b) }

func expandMatMul(in []*Value, _ Attrs) (*Value, error) {
	a, b := in[0], in[1]
	if len(a.shape) == 0 || len(b.shape) == 0 {
		return nil, fmt.Errorf("cannot multiply %v by %v: use Mul for a scalar", a.shape, b.shape)
	}
	if len(b.shape) == 1 {
		b = Reshape(b, b.shape[0], 1)
	}
	rank := max(len(a.shape), len(b.shape))
	y := Dot(withRank(a, rank), withRank(b, rank), nil, 0)
	if !y.dtype.valid() {
		return y, nil
	}
	if a.dtype.IsFloat() {
		y = Cast(y, a.dtype)
	}
	shape := y.Shape()
	if len(in[1].shape) == 1 {
		shape = shape[:rank-1]
	}
	if len(a.shape) == 1 {
		shape = slices.Delete(shape, rank-2, rank-1)
	}
	return Reshape(y, shape...), nil
}

// QMatMul multiplies activations x, I8, I16 or floats [..., M, K], by quantized
// weights w, I8 or I4 [..., K, N], and gives F32.
//
// xScale broadcasts against the result; nil is 1, as floats need no scale.
// wScale is [..., ceil(K/group), N], or, with group 0, [..., 1, N]: a scale for
// each output channel.
func QMatMul(x, xScale, w, wScale *Value, group int) *Value {
	return apply("QMatMul", Attrs{"group": group}, x, orOne(xScale, x), w, wScale)
}

// orOne returns scale or, for nil, a 1 in the graph of x.
func orOne(scale, x *Value) *Value {
	if scale == nil && x != nil && x.graph != nil {
		return x.graph.Scalar(F32, 1)
	}
	return scale
}

func expandQMatMul(in []*Value, attrs Attrs) (*Value, error) {
	x, xScale, w, wScale := in[0], in[1], in[2], in[3]
	rank := max(len(x.shape), len(w.shape), len(wScale.shape))
	x, w, wScale = withRank(x, rank), withRank(w, rank), withRank(wScale, rank)
	if group := attrs.Int("group"); group != 0 {
		return Mul(Dot(x, w, wScale, group), xScale), nil
	}
	return Mul(Mul(Cast(Dot(x, w, nil, 0), F32), wScale), xScale), nil
}

func withRank(x *Value, rank int) *Value { return Reshape(x, x.shape.withRank(rank)...) }
