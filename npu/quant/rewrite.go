package quant

import (
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/precision"
	"npulab/npu/quant/internal/solve"
)

const (
	activationTop = 127
	// rotationType marks the products that are not layers, though they have weights.
	rotationType = "Rotate"
)

// quantized is a tensor of integers beside its scales. Float activations have no scales.
type quantized struct{ values, scales *npu.Value }

// rewriter builds one quantized graph, with each constant and each activation in it once.
type rewriter struct {
	g           *npu.Graph
	halves      bool // activations are F16
	corrects    bool // see [BiasCorrection]
	weights     map[*form]quantized
	activations map[use]quantized
	factors     map[*input]*npu.Value
	rotations   map[int]*npu.Value
}

type use struct {
	operand
	*input
}

func newRewriter(g *npu.Graph) *rewriter {
	return &rewriter{g: g, weights: map[*form]quantized{}, activations: map[use]quantized{}, factors: map[*input]*npu.Value{}, rotations: map[int]*npu.Value{}}
}

// rewrite gives each of the plan's layers in g the width that bits chooses.
func (p *Plan) rewrite(g *npu.Graph, layers []layer, bits func(*weights) int) (*npu.Graph, error) {
	q, err := g.Rewrite(p.rule(layers, bits))
	if err != nil || !p.settings.integers {
		return q, err
	}
	return keepIntegers(q)
}

// A rule returns what replaces a node, given its new operands, or nil to keep it.
type rule = func(old *npu.Value, in []*npu.Value) *npu.Value

// rule returns the rule that quantizes the layers, for one new graph.
func (p *Plan) rule(layers []layer, bits func(*weights) int) rule {
	byNode := make(map[*npu.Value]layer, len(layers))
	for _, l := range layers {
		if byNode[l.node] = l; l.biased != nil && p.settings.bias {
			byNode[l.biased] = l
		}
	}
	r := newRewriter(nil)
	r.halves, r.corrects = p.settings.scheme == W4A16, p.settings.bias
	return func(old *npu.Value, in []*npu.Value) *npu.Value {
		l, isLayer := byNode[old]
		w := p.byKey[l.key]
		if !isLayer || w == nil || bits(w) == 0 {
			return nil
		}
		if r.g = in[0].Graph(); old == l.biased {
			return r.correctBias(l, in, w, bits(w))
		}
		return npu.Cast(r.addCorrection(npu.Reshape(r.layer(l, in, w, bits(w)), old.Shape()...), l, w, bits(w)), old.DType())
	}
}

func (r *rewriter) layer(l layer, in []*npu.Value, w *weights, bits int) *npu.Value {
	q, group := r.declare(w, bits), w.forms[bits].group
	switch l.weights.role {
	case ofLookup:
		return r.lookUp(in[1], w, q, group)
	case ofConv:
		var bias *npu.Value
		if len(in) > 2 {
			bias = npu.Cast(in[2], npu.F32)
		}
		x := r.activation(l, in[0], w.input)
		return npu.QConv(x.values, x.scales, q.values, q.scales, r.corrected(bias, w, bits), l.node.Attrs().Window(), group)
	case rightOfMatMul:
		x := r.activation(l, in[0], w.input)
		return npu.QMatMul(asMatrix(x.values), x.scales, q.values, q.scales, group)
	}
	// w·x is the transpose of xᵀ·wᵀ.
	x := r.activation(l, in[1], w.input)
	return swapLastAxes(npu.QMatMul(asMatrix(swapLastAxes(x.values)), swapLastAxes(x.scales), q.values, q.scales, group))
}

func asMatrix(x *npu.Value) *npu.Value {
	if len(x.Shape()) == 1 {
		return npu.Reshape(x, 1, -1)
	}
	return x
}

// constant declares t, or a shapes-only weight if t is nil.
func (r *rewriter) constant(name string, t *npu.Tensor, dtype npu.DType, shape ...int) *npu.Value {
	if t == nil {
		return r.g.ShapeOnly(name, dtype, shape...)
	}
	return r.g.Const(name, t)
}

func (r *rewriter) declare(w *weights, bits int) quantized {
	f, dtype := w.forms[bits], integers(bits)
	if q, ok := r.weights[f]; ok {
		return q
	}
	q, shape := quantized{values: r.constant(w.stored+"/"+dtype.String(), f.values, dtype, w.at.shape...)}, w.at.scaleShape(f.group)
	if f.perTensor {
		q.scales = npu.Broadcast(r.constant(w.stored+"/scale", f.scales, npu.F32), shape...)
	} else {
		q.scales = r.constant(w.stored+"/scales", f.scales, npu.F32, shape...)
	}
	r.weights[f] = q
	return q
}

func (r *rewriter) activation(l layer, x *npu.Value, in *input) quantized {
	u := use{l.activation, in}
	if q, ok := r.activations[u]; ok {
		return q
	}
	var q quantized
	x = r.transform(x, u.role, in, l.name())
	q.values = r.g.Within(precision.Quantizer(l.name()), func() *npu.Value {
		if r.halves && x.DType() == npu.BF16 { // it has more range, which the model may need
			return x
		} else if r.halves {
			return precision.Impose(x, npu.F16, precision.ByOption, false)
		}
		switch x = npu.Cast(x, npu.F32); {
		case !in.static:
			peak := npu.ReduceAbsMax(x, summedAxes(u.role, len(x.Shape()))...)
			q.scales = npu.Max(npu.Div(peak, r.g.Scalar(npu.F32, activationTop)), r.g.Scalar(npu.F32, solve.SmallestScale))
		case in.scale > 0:
			q.scales = r.g.Scalar(npu.F32, float64(in.scale))
			return r.g.Apply("Quantize", npu.Attrs{precision.CalibratedPeak: in.peakSteps}, x, q.scales)
		default:
			q.scales = r.g.ShapeOnly(l.name()+"/input_scale", npu.F32)
		}
		return npu.Quantize(x, q.scales)
	})
	r.activations[u] = q
	return q
}

// summedAxes returns the axes of an activation that its layer sums over, and so that one scale must cover.
func summedAxes(r role, rank int) []int {
	switch {
	case r == ofConv:
		return lists.Range(1, rank)
	case r == rightOfMatMul && rank > 1:
		return []int{rank - 2}
	}
	return []int{rank - 1}
}

// transform takes an activation into the basis of its layer's weights.
func (r *rewriter) transform(x *npu.Value, at role, in *input, name string) *npu.Value {
	if !in.smoothed && in.rotation == 0 {
		return x
	}
	source := precision.Quantizer(name)
	if in.rotation > 0 {
		source = npu.Source{Name: name + "/rotate", Type: rotationType}
	}
	return r.g.Within(source, func() *npu.Value {
		x = r.smooth(channelsLast(npu.Cast(x, npu.F32), at), in, name)
		if in.rotation > 0 {
			x = inBlocks(x, r.rotation(in.rotation))
		}
		return channelsBack(x, at)
	})
}

func (r *rewriter) smooth(x *npu.Value, in *input, name string) *npu.Value {
	if !in.smoothed {
		return x
	}
	if r.factors[in] == nil {
		t, _ := npu.FromFloat32s(solve.Reciprocals(in.smooth), in.channels) // nil if there are no values
		r.factors[in] = r.constant(name+"/smoothing", t, npu.F32, in.channels)
	}
	return npu.Mul(x, r.factors[in])
}

func (r *rewriter) rotation(n int) *npu.Value {
	if r.rotations[n] == nil {
		r.rotations[n] = r.g.Const(fmt.Sprint("hadamard", n), rotations()[n].tensor)
	}
	return r.rotations[n]
}

func inBlocks(x, rotation *npu.Value) *npu.Value {
	return npu.Reshape(npu.MatMul(npu.Reshape(x, -1, rotation.Shape()[0]), rotation), x.Shape()...)
}

// lookUp gives float rows of a quantized table. A tied one is stored as its head needs it, and in its head's basis.
func (r *rewriter) lookUp(ids *npu.Value, w *weights, q quantized, group int) *npu.Value {
	ids = npu.Reshape(ids, -1)
	rows := func(table *npu.Value) *npu.Value {
		if w.at.outputsFirst {
			return npu.Gather(table, ids, 0)
		}
		return npu.Transpose(npu.Gather(table, ids, 1))
	}
	scales, groups := rows(q.scales), w.at.groups(group)
	if groups > 1 {
		scales = npu.Broadcast(npu.Reshape(scales, -1, groups, 1), ids.Shape()[0], groups, group)
		scales = npu.Slice(npu.Reshape(scales, -1, groups*group), 1, 0, w.at.k, 1)
	}
	x := npu.Mul(npu.Cast(rows(q.values), npu.F32), scales)
	if n := w.input.rotation; n > 0 {
		x = r.g.Within(npu.Source{Name: w.stored + "/rotate", Type: rotationType}, func() *npu.Value {
			return inBlocks(x, npu.Transpose(r.rotation(n)))
		})
	}
	return r.smooth(x, w.input, w.name)
}
