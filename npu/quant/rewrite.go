package quant

import (
	"fmt"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/ref"
)

// quantized is a tensor of integers beside its scales.
type quantized struct{ values, scales *npu.Value }

// role is the place of an operand in its layer, which decides its layout and the axes of its scales.
type role int

const (
	leftOfMatMul role = iota + 1
	rightOfMatMul
	ofConv
)

// use is a value of the old graph in one role. Layers with the same use share one quantized form.
type use struct {
	old  *npu.Value
	role role
}

type rewriter struct {
	settings
	peaks map[*npu.Value]float64
	done  map[use]quantized
}

func (s settings) rewrite(g *npu.Graph, layers map[*npu.Value]layer, peaks map[*npu.Value]float64) (*npu.Graph, error) {
	r := rewriter{s, peaks, map[use]quantized{}}
	task := progress.Start(s.ctx, "quantize", len(layers))
	defer task.Done()
	var failure error
	out, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		l, isLayer := layers[old]
		if !isLayer || failure != nil {
			return nil
		}
		defer task.Add(1)
		y, err := r.layer(old, l, in)
		if err != nil {
			failure = layerError(old, err)
		}
		return y
	})
	if failure != nil {
		return nil, failure
	}
	return out, err
}

func (r *rewriter) layer(old *npu.Value, l layer, in []*npu.Value) (*npu.Value, error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	isConv, roles := old.Op().Name == "Conv", [2]role{leftOfMatMul, rightOfMatMul}
	if isConv {
		roles = [2]role{ofConv, ofConv}
	}
	w, err := r.quantizeWeights(use{old.Inputs()[l.weights], roles[l.weights]}, in[l.weights], l.shapesOnly)
	if err != nil {
		return nil, err
	}
	x := r.quantizeActivation(use{old.Inputs()[l.activation], roles[l.activation]}, in[l.activation], old.Source().Name)

	var y *npu.Value
	switch {
	case isConv:
		var bias *npu.Value
		if len(in) > 2 {
			bias = npu.Cast(in[2], npu.F32)
		}
		y = npu.QConv(x.values, x.scales, w.values, w.scales, bias, old.Attrs().Window(), r.group)
	case l.weights == 1:
		y = npu.QMatMul(asLeft(x.values, leftOfMatMul), x.scales, w.values, w.scales, r.group)
	default: // w·x is the transpose of xᵀ·wᵀ
		y = swapLastAxes(npu.QMatMul(asLeft(x.values, rightOfMatMul), swapLastAxes(x.scales), w.values, w.scales, r.group))
	}
	return npu.Reshape(npu.Cast(y, old.DType()), old.Shape()...), nil
}

func (r *rewriter) quantizeActivation(u use, x *npu.Value, layerName string) quantized {
	axes := summedAxes(u.role, len(x.Shape()))
	peak := r.peaks[u.old]
	if peak > 0 {
		u.role = 0 // one scale serves every role
	}
	if q, ok := r.done[u]; ok {
		return q
	}
	var q quantized
	g, top := x.Graph(), largestStep(npu.I8)
	q.values = g.Within(npu.Source{Name: layerName + "/quantize", Type: "Quantize"}, func() *npu.Value {
		x = npu.Cast(x, npu.F32)
		if peak > 0 {
			q.scales = g.Scalar(npu.F32, scaleFor(peak, top))
		} else {
			q.scales = npu.Max(npu.Div(npu.ReduceAbsMax(x, axes...), g.Scalar(npu.F32, top)), g.Scalar(npu.F32, smallestScale))
		}
		return npu.Quantize(x, q.scales)
	})
	r.done[u] = q
	return q
}

// summedAxes returns the axes of an activation that its layer sums over, and so that one scale must cover.
func summedAxes(r role, rank int) []int {
	switch {
	case r == ofConv:
		return axesFrom(1, rank)
	case r == rightOfMatMul && rank > 1:
		return []int{rank - 2}
	}
	return []int{rank - 1}
}

func (r *rewriter) quantizeWeights(u use, w *npu.Value, shapesOnly bool) (quantized, error) {
	if q, ok := r.done[u]; ok {
		return q, nil
	}
	var l layout
	if u.role == ofConv {
		w = npu.Transpose(w, append(append([]int{0}, axesFrom(2, len(w.Shape()))...), 1)...)
		l = layout{outer: w.Shape()[:1], k: w.Shape()[1:].Len(), group: r.group}
	} else {
		w = asRight(w, u.role)
		shape := w.Shape()
		rows := len(shape) - 2
		l = layout{outer: shape[:rows], k: shape[rows], inner: shape[rows+1:], group: r.group}
	}
	g, valuesName, scalesName := w.Graph(), u.old.Name()+"/"+r.weights.String(), u.old.Name()+"/scales"
	if shapesOnly {
		r.done[u] = quantized{g.ShapeOnly(valuesName, r.weights, w.Shape()...), g.ShapeOnly(scalesName, npu.F32, l.scaleShape()...)}
		return r.done[u], nil
	}
	floats, err := ref.Eval(w, ref.WithContext(r.ctx))
	if err != nil {
		return quantized{}, err
	}
	values, scales, err := roundToNearest(floats, l, r.weights)
	if err != nil {
		return quantized{}, fmt.Errorf("its weights %q: %w", u.old.Name(), err)
	}
	r.done[u] = quantized{g.Const(valuesName, values), g.Const(scalesName, scales)}
	return r.done[u], nil
}

// asLeft lays out an operand of a MatMul as [..., M, K], where K is summed.
func asLeft(x *npu.Value, r role) *npu.Value {
	switch {
	case len(x.Shape()) == 1:
		return npu.Reshape(x, 1, -1)
	case r == rightOfMatMul:
		return swapLastAxes(x)
	}
	return x
}

// asRight lays out an operand of a MatMul as [..., K, N].
func asRight(w *npu.Value, r role) *npu.Value {
	switch {
	case len(w.Shape()) == 1:
		return npu.Reshape(w, -1, 1)
	case r == leftOfMatMul:
		return swapLastAxes(w)
	}
	return w
}

// swapLastAxes transposes matrices. It leaves a vector or a scalar as it is.
func swapLastAxes(x *npu.Value) *npu.Value {
	rank := len(x.Shape())
	if rank < 2 {
		return x
	}
	return npu.Transpose(x, append(axesFrom(0, rank-2), rank-1, rank-2)...)
}

// axesFrom returns first, first+1, ..., end-1.
func axesFrom(first, end int) []int {
	var axes []int
	for a := first; a < end; a++ {
		axes = append(axes, a)
	}
	return axes
}
