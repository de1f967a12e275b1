package npu

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
)

func init() {
	register(KindDot, &Op{Name: "Dot", allows: Attrs{"product": aProduct}, inputs: 4, optional: 2, shape: dotShape})
	register(KindComposite,
		&Op{Name: "MatMul", inputs: 2, expand: expandMatMul},
		&Op{Name: "QMatMul", allows: Attrs{"group": anInt}, inputs: 4, expand: expandQMatMul},
	)
}

// Dot is the primitive behind every matrix product: [..., M, K] times
// [..., K, N], of equal rank, broadcast over the leading axes.
//
// Floats of one type give F32. I8 times I8 or I4 gives I32, and I16 times those I64, unless there are
// scales, F32 [..., ceil(K/group), N]: then each group of K is summed exactly,
// converted, multiplied by its scale and added in order, which gives F32.
// Floats times a type of 8 bits or fewer give F32. Products of floats may have scales too: each
// group is then summed in float32. Scales may be stored as F16 or BF16 too. Without scales, pass nil and 0.
//
// Scales of E8M0 make an MX product, in which A may have scales too, [..., M, ceil(K/group)]. Each
// element is multiplied by its scale in float32, and then all K products are summed as floats are.
//
// [Product.Dot] takes the whole description, with which a compiler says how a matrix unit departs from this.
func Dot(a, b, scales *Value, group int) *Value {
	if scales == nil {
		return Product{}.Dot(a, b)
	}
	return Product{Group: group}.Dot(a, b, scales)
}

// Dot is [Dot] as described. It takes A and B, then B's scales and A's, if they have any. Their types replace those in p.
func (p Product) Dot(operands ...*Value) *Value { return apply("Dot", p.Attrs(), operands...) }

// Attrs returns the attributes of a Dot that is so described.
func (p Product) Attrs() Attrs {
	if p.Of() == (Product{}) {
		return nil
	}
	return Attrs{"product": p}
}

// Product describes a Dot. For any other node it is zero.
func (v *Value) Product() Product {
	if v.op.Kind != KindDot {
		return Product{}
	}
	return productOf(v.inputs, v.attrs)
}

func productOf(in []*Value, attrs Attrs) Product {
	p, _ := attrs["product"].(Product)
	if len(in) < 3 {
		p.Group = 0
	}
	return p.Of(lists.Map(in, (*Value).DType)...)
}

func dotShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	a, b, p := in[0], in[1], productOf(in, attrs)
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
	if float64(m)*float64(k)*float64(n)*float64(batch.Len()) > maxMACs {
		return 0, nil, fmt.Errorf("multiplying %v by %v is over the limit of 2^56 MACs", a.shape, b.shape)
	}
	if err := p.Check(); err != nil || len(in) == 2 {
		return p.Type(), shape, err
	}
	want := append(slices.Clone(b.shape[:rank-2]), (k+p.Group-1)/p.Group, n)
	if scales := in[2]; !slices.Contains(Floats(), scales.dtype) && !p.Microscaled() || !slices.Equal(scales.shape, want) {
		return 0, nil, fmt.Errorf("weights %v in groups of %d need scales f32%v, not %v%v", b.shape, p.Group, want, scales.dtype, scales.shape)
	}
	if want = append(slices.Clone(a.shape[:rank-1]), want[rank-2]); len(in) == 4 && !slices.Equal(in[3].shape, want) {
		return 0, nil, fmt.Errorf("activations %v in groups of %d need scales %v, not %v", a.shape, p.Group, want, in[3].shape)
	}
	return p.Type(), shape, nil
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
// weights w [..., K, N] of 8 bits or fewer, and gives F32.
//
// xScale broadcasts against the result; nil is 1, as floats need no scale.
// wScale is [..., ceil(K/group), N], or, with group 0, [..., 1, N]: a scale for
// each output channel. In an MX format the scales are E8M0, and xScale is [..., M, ceil(K/group)].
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
	if group := attrs.Int("group"); xScale.dtype == E8M0 {
		return Product{Group: group}.Dot(x, w, wScale, withRank(xScale, rank)), nil
	} else if group != 0 {
		return Mul(Dot(x, w, wScale, group), xScale), nil
	}
	return Mul(Mul(Cast(Dot(x, w, nil, 0), F32), wScale), xScale), nil
}

func withRank(x *Value, rank int) *Value { return Reshape(x, x.shape.withRank(rank)...) }
