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
