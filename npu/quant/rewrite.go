package quant

import (
	"fmt"
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/precision"
	"npulab/npu/quant/internal/solve"
)

// rotationType marks the products that are not layers, though they have weights.
const rotationType = "Rotate"

// quantized is a tensor of integers that stand for (values - zero) · scales.
// Float activations have no scales, and symmetric ones no zero.
type quantized struct{ values, scales, zero *npu.Value }

// rewriter builds one quantized graph, with each constant and each activation in it once.
type rewriter struct {
	settings
	g           *npu.Graph
	weights     map[*form]quantized
	kept        map[*form]affine.Stored
	activations map[use]quantized
	factors     map[*input]*npu.Value
	rotations   map[int]*npu.Value
	// held gives the integers behind each float that is stored only as those.
	held map[*npu.Value]quantized
	// offsets wait here, by layer, for the Add of their MatMul's bias.
	offsets map[*npu.Value]*npu.Value
}

func newRewriter(s settings, g *npu.Graph) *rewriter {
	return &rewriter{
		s, g, map[*form]quantized{}, map[*form]affine.Stored{}, map[use]quantized{}, map[*input]*npu.Value{}, map[int]*npu.Value{},
		map[*npu.Value]quantized{}, map[*npu.Value]*npu.Value{},
	}
}

// rewrite gives each of the plan's layers in g the width that bits chooses.
func (p *Plan) rewrite(g *npu.Graph, layers []layer, bits func(*weights) int) (*npu.Graph, error) {
	r := newRewriter(p.settings, nil)
	active := p.active(layers, bits)
	pairs := p.pairs(g, active)
	rule := r.withPairs(pairs, r.withLayers(p, layers, bits))
	if p.settings.integers {
		rule = r.inIntegers(p, g, r.findStored(g, active, pairs), rule)
	}
	q, err := g.Rewrite(rule)
	if err == nil {
		q, err = p.settings.pruneFloats(q)
	}
	if err != nil {
		return nil, err
	}
	if len(p.weights) > 0 {
		q.SetQuantization(npu.Quantization{Recipe: p.Recipe(), BitsPerWeight: math.Round(100*p.BitsPerWeight()) / 100})
	}
	if p.settings.fold {
		return absorbFactors(q)
	}
	return q, nil
}

// active returns the products with weights that are quantized.
func (p *Plan) active(layers []layer, bits func(*weights) int) []layer {
	return slices.DeleteFunc(products(layers), func(l layer) bool { return p.byKey[l.key] == nil || bits(p.byKey[l.key]) == 0 })
}

// A rule returns what replaces a node, given its new operands, or nil to keep it.
type rule = func(old *npu.Value, in []*npu.Value) *npu.Value

// rule returns the rule that quantizes the layers, for one new graph.
func (p *Plan) rule(layers []layer, bits func(*weights) int) rule {
	return newRewriter(p.settings, nil).withLayers(p, layers, bits)
}

func (r *rewriter) withLayers(p *Plan, layers []layer, bits func(*weights) int) rule {
	byNode := make(map[*npu.Value]layer, len(layers))
	for _, l := range layers {
		if byNode[l.node] = l; l.biased != nil {
			byNode[l.biased] = l
		}
	}
	return func(old *npu.Value, in []*npu.Value) *npu.Value {
		if table := packedTable(old); table != nil && p.tiedHeads[table.Name()] != nil {
			r.g = in[0].Graph()
			return npu.Reshape(r.tiedRows(in[0].Inputs()[1], p.tiedHeads[table.Name()]), old.Shape()...)
		}
		l, isLayer := byNode[old]
		w := p.byKey[l.key]
		if !isLayer || w == nil || bits(w) == 0 {
			return nil
		}
		if r.g = in[0].Graph(); old == l.biased {
			return r.offsetBias(l, in)
		}
		return npu.Cast(npu.Reshape(r.layer(l, in, w, bits(w)), old.Shape()...), old.DType())
	}
}

func (r *rewriter) layer(l layer, in []*npu.Value, w *weights, bits int) *npu.Value {
	if w.isKept() {
		return r.keptLayer(l, in, w)
	}
	q, f := r.declare(w, bits), w.forms[bits]
	switch l.weights.role {
	case ofLookup:
		return r.lookUp(in[1], w, q, f.group)
	case ofConv:
		return r.conv(l, in, w, q, f)
	case rightOfMatMul:
		if l.ids != nil {
			l.ids = in[1].Inputs()[1]
			q.values, q.scales = npu.Experts(q.values, l.ids), npu.Experts(q.scales, l.ids)
		}
		return r.matMul(l, r.input(l, in[0], w, f), w, q, f, func(y *npu.Value) *npu.Value { return y })
	}
	// w·x is the transpose of xᵀ·wᵀ.
	x := r.input(l, in[1], w, f)
	return r.matMul(l, quantized{swapLastAxes(x.values), swapLastAxes(x.scales), swapLastAxes(x.zero)}, w, q, f, swapLastAxes)
}

// matMul multiplies x by the weights, and turns the product as the layer has it.
func (r *rewriter) matMul(l layer, x quantized, w *weights, q quantized, f *form, turn func(*npu.Value) *npu.Value) *npu.Value {
	y := turn(npu.QMatMul(asMatrix(x.values), x.scales, q.values, q.scales, f.group))
	fixed, varying := r.offset(l, x, w, f, w.at.scaleShape(0))
	if varying != nil {
		y = npu.Add(y, turn(varying))
	}
	switch {
	case fixed == nil:
	case l.biased == nil || len(l.node.Shape()) < 2:
		y = npu.Add(y, turn(fixed))
	default:
		r.offsets[l.node] = turn(fixed)
	}
	return y
}

// offsetBias rebuilds the Add of a MatMul's bias, whose new operands are in.
func (r *rewriter) offsetBias(l layer, in []*npu.Value) *npu.Value {
	if r.offsets[l.node] == nil {
		return nil
	}
	at := slices.Index(l.biased.Inputs(), l.node)
	return npu.Add(in[at], npu.Cast(npu.Add(npu.Cast(in[1-at], npu.F32), r.offsets[l.node]), in[at].DType()))
}

func (r *rewriter) conv(l layer, in []*npu.Value, w *weights, q quantized, f *form) *npu.Value {
	x, window := r.input(l, in[0], w, f), l.node.Attrs().Window()
	if x.zero != nil { // padding must read as the zero point
		if isFixed(x.zero) {
			x.values = padded(x.values, x.zero.Data().Float64s()[0], window)
		}
		window.Pads = nil
	}
	var bias *npu.Value
	if len(in) > 2 {
		bias = npu.Cast(in[2], npu.F32)
	}
	// A group's outputs share its input's scale.
	byGroup := func(v *npu.Value) *npu.Value {
		if v == nil || len(v.Shape()) == 0 {
			return v
		}
		return npu.Reshape(v, slices.Insert(v.Shape(), 2, 1)...)
	}
	shape := append([]int{1, w.at.stack, w.at.n}, slices.Repeat([]int{1}, len(l.node.Shape())-2)...)
	fixed, varying := r.offset(l, quantized{scales: byGroup(x.scales), zero: byGroup(x.zero)}, w, f, shape)
	if fixed != nil {
		bias = plus(bias, npu.Reshape(fixed, -1))
	}
	y := npu.QConv(x.values, x.scales, q.values, q.scales, bias, window, f.group)
	if varying == nil {
		return y
	}
	shape = varying.Shape()
	return npu.Add(y, npu.Reshape(varying, append([]int{shape[0], -1}, shape[3:]...)...))
}

func padded(x *npu.Value, fill float64, window npu.Window) *npu.Value {
	if !slices.ContainsFunc(window.Pads, func(pad int) bool { return pad != 0 }) {
		return x
	}
	n := len(window.Pads) / 2
	return npu.Pad(x, fill, slices.Concat([]int{0, 0}, window.Pads[:n], []int{0, 0}, window.Pads[n:])...)
}

// offset returns what the outputs lack beside the product of the integers: the bias correction, and the zero
// point's part, -zero · scale · Σw. The part that is a constant can join the bias. Either may be nil.
func (r *rewriter) offset(l layer, x quantized, w *weights, f *form, shape npu.Shape) (fixed, varying *npu.Value) {
	byOutput := func(name string, values []float32) *npu.Value {
		t, _ := npu.FromFloat32s(values, shape...) // nil if there are no values
		all := r.constant(w.stored+name, t, npu.F32, shape...)
		if l.ids != nil {
			return npu.Experts(all, l.ids)
		}
		return all
	}
	if r.bias && l.hasOutputAxis() {
		fixed = byOutput("/correction", f.bias)
	}
	if x.zero == nil {
		return fixed, nil
	}
	part := npu.Mul(npu.Neg(npu.Mul(x.zero, x.scales)), byOutput("/sums", f.sums))
	if isFixed(x.zero) && isFixed(x.scales) {
		return plus(fixed, part), nil
	}
	return fixed, part
}

// plus adds b to a, which may be nil.
func plus(a, b *npu.Value) *npu.Value {
	if a == nil {
		return b
	}
	return npu.Add(a, b)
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
	f := w.forms[bits]
	if q, ok := r.weights[f]; ok {
		return q
	}
	q, shape := quantized{values: w.marked(r.constant(w.stored+"/"+f.elements.String(), f.values, f.elements, w.at.shape...))}, w.at.scaleShape(f.group)
	if f.perTensor {
		q.scales = npu.Broadcast(r.constant(w.stored+"/scale", f.scales, npu.F32), shape...)
	} else {
		q.scales = r.constant(w.stored+"/scales", f.scales, f.scaleType, shape...)
	}
	r.weights[f] = q
	return q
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
		r.factors[in] = r.constant(name+smoothingName, t, npu.F32, in.channels)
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
	scales, groups := npu.Cast(rows(q.scales), npu.F32), w.at.groups(group)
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
