package quant

import (
	"slices"

	"npulab/npu"
)

// BiasCorrection adds each layer's mean error on the calibration data to its
// bias. A layer that has none gets one. It needs [Calibrate].
func BiasCorrection() Option { return func(s *settings) { s.bias = true } }

// findAdditions notes what is added to each layer's result: a constant, and then another activation.
func findAdditions(g *npu.Graph, layers []layer, from map[*npu.Value]origin) {
	readers := readersOf(g)
	addend := func(y *npu.Value) (sum, other *npu.Value) {
		if r := readers[y]; len(r) == 1 && r[0] != nil && r[0].Op().Name == "Add" && slices.Equal(r[0].Shape(), y.Shape()) {
			in := r[0].Inputs()
			return r[0], in[1-slices.Index(in, y)]
		}
		return nil, nil
	}
	for i := range layers {
		l := &layers[i]
		if !l.hasOutputAxis() {
			continue
		}
		sum, other := addend(l.node)
		if sum != nil && !from[other].varies {
			l.biased = sum
			sum, other = addend(sum)
		}
		if sum != nil && from[other].varies && slices.Equal(other.Shape(), sum.Shape()) {
			l.skip = other
		}
	}
}

// readersOf lists a reader once for each operand. An output of the graph is a nil reader.
func readersOf(g *npu.Graph) map[*npu.Value][]*npu.Value {
	readers := map[*npu.Value][]*npu.Value{}
	for _, v := range g.Nodes() {
		for _, in := range v.Inputs() {
			readers[in] = append(readers[in], v)
		}
	}
	for _, o := range g.Outputs() {
		readers[o.Value] = append(readers[o.Value], nil)
	}
	return readers
}

// hasOutputAxis reports whether one axis of the layer's result runs over all its outputs.
func (l layer) hasOutputAxis() bool {
	return l.weights.role == ofConv || l.weights.role != ofLookup && len(l.weights.Shape()) == 2
}

// corrected returns a bias for each output, which may be nil, with the layer's correction.
func (r *rewriter) corrected(bias *npu.Value, w *weights, bits int) *npu.Value {
	if !r.corrects {
		return bias
	}
	n := w.at.stack * w.at.n
	t, _ := npu.FromFloat32s(w.forms[bits].bias, n) // nil if there are no values
	correction := r.constant(w.stored+"/correction", t, npu.F32, n)
	if bias == nil {
		return correction
	}
	return npu.Add(bias, correction)
}

// correction returns that of a MatMul, in a shape that can be added to its result.
func (r *rewriter) correction(l layer, w *weights, bits int) *npu.Value {
	if l.weights.role == leftOfMatMul && len(l.node.Shape()) > 1 {
		return npu.Reshape(r.corrected(nil, w, bits), -1, 1)
	}
	return r.corrected(nil, w, bits)
}

// addCorrection corrects the result of a MatMul that has no bias.
func (r *rewriter) addCorrection(y *npu.Value, l layer, w *weights, bits int) *npu.Value {
	if !r.corrects || l.biased != nil || l.weights.role == ofConv || !l.hasOutputAxis() {
		return y
	}
	return npu.Add(npu.Cast(y, npu.F32), r.correction(l, w, bits))
}

// correctBias rebuilds the Add of a MatMul's bias, whose new operands are in.
func (r *rewriter) correctBias(l layer, in []*npu.Value, w *weights, bits int) *npu.Value {
	if l.weights.role == ofConv { // it has a bias of its own
		return nil
	}
	at := slices.Index(l.biased.Inputs(), l.node)
	bias := npu.Add(npu.Cast(in[1-at], npu.F32), r.correction(l, w, bits))
	return npu.Add(in[at], npu.Cast(bias, in[at].DType()))
}
