package quant

import "npulab/npu"

// IntegerActivations keeps an activation with a static scale only as integers, as integer-only
// accelerators do. Its other readers, such as a skip connection, get the rounded values, and a
// max pool that makes it works on integers. That costs some accuracy and saves most of the traffic.
// The scales are those of [MinMax], unless an option says otherwise.
func IntegerActivations() Option { return func(s *settings) { s.integers = true } }

// keepIntegers rewrites a quantized graph for [IntegerActivations].
func keepIntegers(g *npu.Graph) (*npu.Graph, error) {
	// quantizers gives the node that stands for each activation. Inputs and outputs keep their floats.
	quantizers := map[*npu.Value]*npu.Value{}
	for _, v := range g.Nodes() {
		if in := v.Inputs(); v.Op().Name == "Quantize" && isFixedScale(in[1]) && in[0].Op().Kind != npu.KindInput && quantizers[in[0]] == nil {
			quantizers[in[0]] = v
		}
	}
	for _, o := range g.Outputs() {
		delete(quantizers, o.Value)
	}
	integers := map[*npu.Value]*npu.Value{}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		q := quantizers[old]
		if q == nil {
			return integers[old]
		}
		out := in[0].Graph()
		scale := copyScale(out, q.Inputs()[1])
		quantize := func(x *npu.Value) *npu.Value { return out.Apply("Quantize", q.Attrs(), x, scale) }
		if op := old.Op().Name; op == "MaxPool" { // rounding keeps the order, so it may come first
			integers[q] = out.ApplyNamed(old.Name(), op, old.Attrs(), quantize(in[0]))
		} else {
			integers[q] = quantize(out.ApplyNamed(old.Name(), op, old.Attrs(), in...))
		}
		return npu.Mul(npu.Cast(integers[q], npu.F32), scale)
	})
}

func isFixedScale(v *npu.Value) bool { return v.Op().Kind == npu.KindConst && len(v.Shape()) == 0 }

// copyScale is needed because a skip connection may come before the layer that declares the scale.
func copyScale(g *npu.Graph, scale *npu.Value) *npu.Value {
	if scale.Data() == nil {
		return g.ShapeOnly(scale.Name()+"/kept", npu.F32)
	}
	return g.Scalar(npu.F32, scale.Data().Float64s()[0])
}
