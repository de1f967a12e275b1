package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/internal/branch"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// Expand writes the model's operators as primitives, in float types that the device has.
func Expand(g *Graph) error {
	expanded, err := plainAttention(g.Graph)
	if err == nil {
		expanded, err = g.onStoredWeights(expanded)
	}
	if err == nil {
		expanded, err = respelt(g.Machine, expanded)
	}
	if err == nil && g.KeepsF32 != nil {
		expanded, err = precision.Keep(expanded, g.KeepsF32)
	}
	if stock := g.Machine.StockType; err == nil && stock != 0 {
		expanded, err = precision.Narrow(expanded, stock, precision.ByDevice, g.InF32)
	}
	if err == nil {
		expanded, err = scaleOnArray(g.Machine, expanded)
	}
	if err == nil {
		expanded, err = expanded.Primitives()
	}
	if err == nil {
		expanded, err = inHalves(g.Machine, expanded)
	}
	if err == nil {
		expanded, err = inDeviceIntegers(g.Machine, expanded)
	}
	if err == nil {
		expanded, err = inDeviceFloats(g.Machine, expanded)
	}
	if err == nil {
		expanded, err = onStacks(expanded)
	}
	if err == nil {
		expanded, err = branch.Settle(expanded)
	}
	return g.Replace(expanded, err)
}

// InF32 reports whether an operator must stay in float32.
func (o *Options) InF32(source npu.Source) bool { return o.KeepsF32 != nil && o.KeepsF32(source) }

// scaleOnArray hands a quantized layer's scales to a unit that applies them by
// itself: those of whole channels, and those of activations that it quantizes on entry.
func scaleOnArray(m *machine.Machine, g *npu.Graph) (*npu.Graph, error) {
	if !slices.ContainsFunc(m.Units, (*machine.Unit).Scales) {
		return g, nil
	}
	narrow := map[*npu.Value]*npu.Value{} // layers that share an input share its cast
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		name := old.Op().Name
		if name != "QMatMul" && name != "QConv" {
			return nil
		}
		a, b, unit := arrayTypes(m, in[0].DType(), in[2].DType())
		if unit == nil || !unit.Rules(a, b).Stepwise && !unit.Rules(a, b).Quantizes {
			return nil
		}
		attrs, weights := old.Attrs(), in[2].Shape()
		if attrs.Int("group") == 0 && name == "QConv" {
			attrs["group"] = weights[1:].Len()
		} else if channels := append(slices.Clone(weights[:len(weights)-2]), 1, weights[len(weights)-1]); attrs.Int("group") == 0 && fills(in[3], channels) {
			attrs["group"], in[3] = weights[len(weights)-2], npu.Broadcast(in[3], channels...)
		}
		x := beneathViews(in[0])
		if a.IsFloat() && x.Op().Name == "Quantize" && beneathViews(x.Inputs()[1]) == beneathViews(in[1]) {
			x, in[1] = x.Inputs()[0], x.Graph().Scalar(npu.F32, 1)
		}
		if narrow[x] == nil || narrow[x].DType() != a {
			narrow[x] = impose(x, a, false)
		}
		in[0] = viewedAlike(in[0], narrow[x])
		return in[0].Graph().Apply(name, attrs, in...)
	})
}

// fills reports whether v broadcasts to the shape.
func fills(v *npu.Value, shape npu.Shape) bool {
	own := v.Shape()
	for i, size := range own {
		if at := len(shape) - len(own) + i; at < 0 || size != 1 && size != shape[at] {
			return false
		}
	}
	return true
}

func onlyMoves(v *npu.Value) bool { return v.Op().Name == "Reshape" || v.Op().Name == "Transpose" }

func beneathViews(v *npu.Value) *npu.Value {
	for onlyMoves(v) {
		v = v.Inputs()[0]
	}
	return v
}

// viewedAlike applies to x the reshapes and transposes that end in v.
func viewedAlike(v, x *npu.Value) *npu.Value {
	if !onlyMoves(v) {
		return npu.Broadcast(x, v.Shape()...)
	}
	return v.Graph().Apply(v.Op().Name, v.Attrs(), viewedAlike(v.Inputs()[0], x))
}
