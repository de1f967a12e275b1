// Package fixedpoint takes the floats out from between a quantized model's integers.
//
// It describes a float in up to two ways: as a linear function of integer tensors,
// and as any element-wise function of one tensor of bytes. Where a float with such a description is quantized,
// the quantizer gives way to a requantization or to a table. Floats that nothing else reads then drop out.
package fixedpoint

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/machine"
)

// mostNumbers limits the constants that are read while compiling, such as scales and biases.
const mostNumbers = 1 << 20

type lowering struct {
	machine *machine.Machine
	// requantizes says that the device works in fixed point. Otherwise no value may change.
	requantizes, hasFloats bool
	rounding               npu.Requantization
	keepsF32               func(npu.Source) bool

	// graph is the new one. The maps are of its nodes, and all but shared are filled on demand.
	graph     *npu.Graph
	shared    map[*npu.Value]bool // those with several readers
	forms     map[*npu.Value]*linear
	chains    map[*npu.Value]chain
	constants map[*npu.Value]bool
	read      map[*npu.Value]numbers
	// source is the model's operator that is being written in integers.
	source npu.Source
}

// Lower returns the model with as few floats as suit the device. It leaves those of the operators that keepsF32 selects.
func Lower(g *npu.Graph, m *machine.Machine, keepsF32 func(npu.Source) bool) (*npu.Graph, error) {
	nodes := g.Nodes()
	if !slices.ContainsFunc(nodes, isFixed) {
		return g, nil
	}
	l := &lowering{
		machine: m, hasFloats: m.HasFloats(), keepsF32: keepsF32, shared: map[*npu.Value]bool{},
		forms: map[*npu.Value]*linear{}, chains: map[*npu.Value]chain{}, constants: map[*npu.Value]bool{}, read: map[*npu.Value]numbers{},
	}
	l.rounding, l.requantizes = m.Requantization()
	readers := map[*npu.Value]int{}
	for _, v := range nodes {
		for _, in := range v.Inputs() {
			readers[in]++
		}
	}
	for _, o := range g.Outputs() {
		readers[o.Value]++
	}
	lowered, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		for i, operand := range old.Inputs() {
			l.shared[in[i]] = readers[operand] > 1
		}
		if l.graph = in[0].Graph(); old.IsConstant() || keepsF32(old.Source()) {
			return nil
		}
		return l.replacement(node{old, in})
	})
	if err != nil {
		return nil, err
	}
	return l.shorten(lowered)
}

// node is an operator of the model, with its operands in the new graph.
type node struct {
	*npu.Value
	in []*npu.Value
}

// isFixed reports whether a node converts by a scale that is declared, and not found from the data.
func isFixed(v *npu.Value) bool {
	if !v.Op().Quantizes() && v.Op().Name != "DequantizeLinear" {
		return v.Op() == npu.DoubleRounding.Op()
	}
	scale := v.Inputs()[1]
	for scale.Op().Kind == npu.KindView || scale.Op().Name == "Cast" {
		scale = scale.Inputs()[0]
	}
	return scale.Op().Kind == npu.KindConst
}

// replacement returns a better form of a node, or nil.
func (l *lowering) replacement(v node) *npu.Value {
	switch op := v.Op(); {
	case op.Kernel != nil:
	case op.Quantizes():
		return l.quantized(v)
	case op == npu.DoubleRounding.Op() && l.rounding.Op() != op && l.isConstant(v.in[1]):
		return npu.Requantize(v.in[0], v.in[1], v.in[2], l.rounding)
	case op.Name == "Softmax" && l.requantizes:
		return l.softmaxByTable(v)
	case (op.Name == "LayerNorm" || op.Name == "RMSNorm") && l.requantizes:
		return l.normOfBytes(v)
	case op.Kind == npu.KindElementwise && op.Class == npu.Transcendental:
		return l.tabulated(v)
	case v.in[0].Op().Name == "DequantizeLinear":
		return l.dequantizedAfter(v)
	}
	return nil
}

// quantized returns the result of a quantizer without its floats, or nil.
func (l *lowering) quantized(q node) *npu.Value {
	to, ok := l.target(q)
	x := q.in[0]
	if !ok || !slices.Equal(x.Shape(), q.Shape()) {
		return nil
	}
	f := l.form(x)
	if same, ok := f.fixed(); ok && same.Format == to.Format {
		return npu.Broadcast(same.Values, q.Shape()...)
	}
	if table := l.tabulated(q); table != nil {
		return table
	}
	if x.Op().Kind == npu.KindConcat && to.Scale > 0 {
		return l.quantizedApart(q)
	}
	if f == nil || !l.requantizes || !l.has("Saturate", npu.I32, to.DType) {
		return nil
	}
	l.source = f.source
	steps := l.graph.Within(f.source, func() *npu.Value { return l.steps(f, to) })
	if steps == nil {
		return nil
	}
	return npu.Broadcast(l.saturated(steps, f, q, to), q.Shape()...)
}

// quantizedApart quantizes each operand of a Concat by itself.
func (l *lowering) quantizedApart(q node) *npu.Value {
	concat := q.in[0]
	parts := concat.Inputs()
	if !slices.ContainsFunc(parts, func(part *npu.Value) bool { return l.form(part) != nil || l.chain(part).bytes != nil }) {
		return nil
	}
	for i, part := range parts {
		own := l.graph.Apply(q.Op().Name, q.Attrs(), append([]*npu.Value{part}, q.in[1:]...)...)
		if parts[i] = own; !l.isConstant(part) {
			parts[i] = cmp.Or(l.quantized(node{own, own.Inputs()}), own)
		}
	}
	return l.graph.Within(concat.Source(), func() *npu.Value { return l.graph.Apply("Concat", concat.Attrs(), parts...) })
}

// target returns what a quantizer gives, if its scales are known and it has one zero point.
func (l *lowering) target(q node) (to target, ok bool) {
	if to.scales, ok = l.numbers(q.in[1]); !ok || to.scales.values == nil {
		return to, false
	}
	scale, _ := to.scales.scalar()
	to.Format = affine.NewFormat(q.DType(), scale, 0)
	if len(q.in) == 2 { // Quantize is symmetric.
		to.Least = -to.Largest
	} else {
		zeros, _ := l.numbers(q.in[2])
		zero, known := zeros.scalar()
		to.Zero, ok = int(zero), known && zero == math.Round(zero) && math.Abs(zero) <= 1<<16
	}
	return to, ok && slices.Min(to.scales.values) > 0 && to.scales.peak() <= math.MaxFloat32 && isNarrow(q.DType())
}

// has reports whether a vector unit has an operator on the types.
func (l *lowering) has(op string, types ...npu.DType) bool {
	return l.machine.VectorUnit(npu.LookupOp(op), types...) != l.machine.Host
}

func (l *lowering) isConstant(v *npu.Value) bool {
	is, known := l.constants[v]
	if !known {
		is = v.Op().Kind != npu.KindInput && !slices.ContainsFunc(v.Inputs(), func(in *npu.Value) bool { return !l.isConstant(in) })
		l.constants[v] = is
	}
	return is
}

// numbers reads a constant that is not too large.
func (l *lowering) numbers(v *npu.Value) (_ numbers, ok bool) {
	if !l.isConstant(v) {
		return numbers{}, false
	}
	if v.Op().Name == "Broadcast" {
		return l.numbers(v.Inputs()[0])
	}
	n, ok := l.read[v]
	if !ok && v.Shape().Len() <= mostNumbers {
		n, ok = evaluate(v).compact(), true
		l.read[v] = n
	}
	return n, ok
}

// scalar returns the value of a constant of one element, if it is known.
func (l *lowering) scalar(v *npu.Value) (float64, bool) {
	if v.Shape().Len() != 1 || v.DType().Bits() > 32 && !v.DType().IsFloat() {
		return 0, false
	}
	n, _ := l.numbers(v)
	return n.scalar()
}
