package fixedpoint

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
)

// mostTerms limits a sum, since each quantizer that reads it adds it up again.
const mostTerms = 4

// linear describes floats as a clamped sum of integer tensors, each times constants, plus constants.
type linear struct {
	terms          []term
	offset         numbers
	least, largest float64
	// source is the model's operator that did the arithmetic.
	source npu.Source
}

type term struct {
	integers *npu.Value
	scale    numbers
	// bound is the integers' largest magnitude, or 0 for a product's sums, which are far below theirs.
	bound float64
}

func linearOf(t term, offset numbers, source npu.Source) *linear {
	return &linear{[]term{t}, offset, math.Inf(-1), math.Inf(1), source}
}

func (f *linear) clamps() bool { return f.least > math.Inf(-1) || f.largest < math.Inf(1) }

func (f *linear) hasSums() bool {
	return slices.ContainsFunc(f.terms, func(t term) bool { return t.bound == 0 })
}

// fixed returns the floats as integers of 8 or 16 bits with one scale and zero point, if they are just that.
func (f *linear) fixed() (_ affine.Fixed, ok bool) {
	if f == nil || len(f.terms) > 1 {
		return affine.Fixed{}, false
	}
	x := f.terms[0].integers
	scale, _ := f.terms[0].scale.scalar()
	offset, known := f.offset.scalar()
	format, zero := affine.NewFormat(x.DType(), scale, 0), math.Round(-offset/scale)
	if !known || !isNarrow(x.DType()) || !(scale > 0) || !(math.Abs(zero+offset/scale) < 1e-6) || zero < float64(format.Least) || zero > float64(format.Largest) {
		return affine.Fixed{}, false
	}
	format.Zero = int(zero)
	return affine.Fixed{Values: x, Format: format}, f.least <= float64(format.Least-format.Zero)*scale && f.largest >= float64(format.Largest-format.Zero)*scale
}

func isNarrow(t npu.DType) bool { return t == npu.I8 || t == npu.U8 || t == npu.I16 }

// reach returns how far a format's integers can be from its zero point.
func reach(f affine.Format) float64 { return float64(max(f.Largest-f.Zero, f.Zero-f.Least)) }

func (f *linear) times(factor numbers) *linear {
	if f == nil || f.clamps() {
		return nil
	}
	out := *f
	out.terms = lists.Map(f.terms, func(t term) term { return term{t.integers, t.scale.times(factor), t.bound} })
	if out.offset.values == nil || out.offset.peak() != 0 { // Zero stays known, whatever the factor.
		out.offset = f.offset.times(factor)
	}
	return &out
}

func (f *linear) plus(offset numbers) *linear {
	if f == nil || f.clamps() {
		return nil
	}
	out := *f
	out.offset = f.offset.plus(offset)
	return &out
}

func (f *linear) within(least, largest float64) *linear {
	if f == nil {
		return nil
	}
	out := *f
	out.least, out.largest = max(least, min(f.least, largest)), max(least, min(f.largest, largest))
	return &out
}

// form returns the linear form of a node, or nil if it has none.
func (l *lowering) form(v *npu.Value) *linear {
	f, known := l.forms[v]
	if known || !v.DType().IsFloat() || v.Op().Kind == npu.KindInput || l.isConstant(v) || l.keepsF32(v.Source()) {
		return f
	}
	l.graph.Within(v.Source(), func() *npu.Value { f = l.describe(v); return v })
	if f != nil && l.hasFloats && l.shared[v] && f.hasSums() {
		f = nil // The sums would have to be stored, for the other readers.
	}
	l.forms[v] = f
	return f
}

func (l *lowering) describe(v *npu.Value) *linear {
	in := v.Inputs()
	switch name := v.Op().Name; name {
	case "Cast":
		if in[0].DType().IsFloat() {
			return l.form(in[0])
		}
		return l.integers(in[0], v.Source())
	case "DequantizeLinear":
		scale, isConstant := l.numbers(in[1])
		if zero, also := l.numbers(in[2]); isConstant && also {
			return l.integers(in[0], v.Source()).plus(zero.scaled(-1)).times(scale)
		}
	case "QMatMul", "QConv":
		return l.product(v)
	case "Neg":
		return l.form(in[0]).times(single(-1))
	case "Relu":
		return l.form(in[0]).within(0, math.Inf(1))
	case "Add", "Sub", "Mul", "Div", "Max", "Min":
		return l.binary(v)
	case "ReduceSum", "ReduceMean", "AveragePool", "Softmax", "LayerNorm", "RMSNorm":
		if q, ok := l.form(in[0]).fixed(); ok && l.requantizes {
			return l.layer(v, q)
		}
	}
	if v.Op().Kind != npu.KindView || v.Op().Name == "Pad" || l.form(in[0]) == nil {
		return nil
	}
	return viewed(l.form(in[0]), v)
}

// integers describes a cast to floats. Wide integers must be a product's, since adding a bias to others could overflow.
func (l *lowering) integers(x *npu.Value, source npu.Source) *linear {
	t := term{integers: x, scale: single(1)}
	if least, largest := x.DType().Range(); isNarrow(x.DType()) {
		t.bound = max(-least, largest)
	} else if !isSum(x) || !l.has(npu.ShortRounding.Op().Name, x.DType(), npu.I32) {
		return nil
	}
	return linearOf(t, single(0), source)
}

// isSum reports whether x is a product of integers, but for views and the terms that zero points and biases add.
func isSum(x *npu.Value) bool {
	for x.Op().Kind == npu.KindView || x.Op().Name == "Add" || x.Op().Name == "Sub" {
		x = x.Inputs()[0]
	}
	return !x.DType().IsFloat() && slices.Contains([]string{"Dot", "MatMul", "Conv"}, x.Op().Name)
}

// product describes a layer whose weights have one scale for each output.
func (l *lowering) product(v *npu.Value) *linear {
	in, last := v.Inputs(), len(v.Shape())-1
	if !l.requantizes || in[0].DType().IsFloat() || v.Attrs().Int("group") != 0 {
		return nil
	}
	ofInput, ok := l.numbers(in[1])
	if !ok {
		return nil
	}
	ofWeights, ok := l.numbers(in[3])
	bias := single(0)
	if len(in) > 4 && ok {
		bias, ok = l.numbers(in[4])
	}
	if !ok || len(in[0].Shape()) < 2 || len(in[2].Shape()) < 2 {
		return nil
	} else if v.Op().Name == "QMatMul" {
		return l.integers(npu.MatMul(in[0], in[2]), v.Source()).times(ofWeights).times(ofInput)
	}
	// byOutput takes numbers for each output, or for each group of them.
	byOutput := func(n numbers) numbers {
		if count, outputs := n.shape.Len(), v.Shape()[1]; count > 1 {
			n = numbers{npu.Shape{count, 1}, n.values}.times(numbers{npu.Shape{1, outputs / count}, slices.Repeat([]float64{1}, outputs/count)})
		}
		return numbers{append(npu.Shape{n.shape.Len()}, ranked(nil, last-1)...), n.values}
	}
	if count := ofInput.shape.Len(); count > 1 && (len(ofInput.shape) != last+1 || ofInput.shape[1] != count) {
		return nil
	}
	sums := npu.Conv(in[0], npu.Transpose(in[2], append([]int{0, last}, lists.Range(1, last)...)...), nil, v.Attrs().Window())
	return l.integers(sums, v.Source()).times(byOutput(ofWeights)).times(byOutput(ofInput)).plus(byOutput(bias))
}

func (l *lowering) binary(v *npu.Value) *linear {
	in, name := v.Inputs(), v.Op().Name
	x, y, other := l.form(in[0]), l.form(in[1]), in[1]
	switch {
	case name == "Sub":
		y = y.times(single(-1))
	case name == "Div" && y != nil:
		return nil
	}
	if x != nil && y != nil {
		return joined(name, x, y, v.Source())
	} else if l.form(in[1]) != nil {
		x, other = y, in[0]
	}
	if x == nil {
		return nil
	}
	n, ok := l.numbers(other)
	limit, isScalar := n.scalar()
	switch {
	case !ok || l.form(other) != nil:
		return nil
	case name == "Sub" && other == in[1]:
		return x.plus(n.scaled(-1))
	case name == "Add" || name == "Sub":
		return x.plus(n)
	case name == "Mul":
		return x.times(n)
	case name == "Div":
		return x.times(single(1).over(n))
	case !isScalar || math.IsNaN(limit):
		return nil
	case name == "Max":
		return x.within(limit, math.Inf(1))
	}
	return x.within(math.Inf(-1), limit)
}

// joined describes a product or a sum of two tensors.
func joined(op string, x, y *linear, source npu.Source) *linear {
	if op == "Mul" {
		a, ok := x.fixed()
		if b, also := y.fixed(); ok && also && reach(a.Format)*reach(b.Format) < math.MaxInt32 {
			return linearOf(term{npu.Mul(a.Centred(), b.Centred()), single(a.Scale * b.Scale), reach(a.Format) * reach(b.Format)}, single(0), source)
		}
	}
	if op != "Add" && op != "Sub" || x.clamps() || y.clamps() || len(x.terms)+len(y.terms) > mostTerms {
		return nil
	}
	sum := x.plus(y.offset)
	sum.terms, sum.source = slices.Concat(x.terms, y.terms), source
	return sum
}

// viewed applies a view to each part of a form.
func viewed(x *linear, view *npu.Value) *linear {
	out, ok := *x, false
	if out.offset, ok = x.offset.through(view); !ok {
		return nil
	}
	out.terms = slices.Clone(x.terms)
	for i, t := range x.terms {
		if out.terms[i].scale, ok = t.scale.through(view); !ok {
			return nil
		}
		out.terms[i].integers = view.Graph().Apply(view.Op().Name, view.Attrs(), npu.Broadcast(t.integers, view.Inputs()[0].Shape()...))
	}
	return &out
}
