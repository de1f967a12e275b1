package precision

import (
	"slices"

	"npulab/npu"
)

// widen returns a copy of g without some of its roundings, and a map from g's operators to those of the copy.
//
// Operands of a type for which lifted is true become F32. drop chooses the Casts, Saturates and Quantizes to leave out.
// Its argument widened says that another part of the same model operator has already got wider operands.
func widen(g *npu.Graph, lifted func(npu.DType) bool, drop func(v *npu.Value, widened bool) bool) (*npu.Graph, map[*npu.Value]*npu.Value, error) {
	widened, replacements := map[npu.Source]bool{}, map[*npu.Value]*npu.Value{}
	rule := func(old *npu.Value, in []*npu.Value) *npu.Value {
		was, op, attrs := old.Inputs(), old.Op(), old.Attrs()
		for i, x := range in {
			if op.Kernel != nil { // it has its own types
				in[i] = npu.Cast(x, was[i].DType())
			} else if lifted(x.DType()) {
				in[i] = npu.Cast(x, npu.F32)
			}
			widened[old.Source()] = widened[old.Source()] || in[i].DType() != was[i].DType()
		}
		matchTypes(in, was)
		switch {
		case !is(old, "Cast", "Saturate", "Quantize", "QuantizeLinear", "Dot"):
		case op.Name == "Dot":
			if p := old.Product(); p.Result != 0 {
				widened[old.Source()], attrs = true, p.Exact().Attrs()
			}
		case !drop(old, widened[old.Source()]):
		case op.Name == "Quantize":
			return npu.Div(npu.Cast(in[0], npu.F32), npu.Cast(in[1], npu.F32))
		case op.Name == "QuantizeLinear":
			return npu.Add(npu.Div(npu.Cast(in[0], npu.F32), npu.Cast(in[1], npu.F32)), npu.Cast(in[2], npu.F32))
		case in[0].DType() == npu.F64:
			return in[0]
		default:
			return npu.Cast(in[0], npu.F32)
		}
		return in[0].Graph().ApplyNamed(old.Name(), op.Name, attrs, in...)
	}
	wide, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		replacements[old] = rule(old, in)
		return replacements[old]
	})
	return wide, replacements, err
}

// matchTypes widens the operands that had the same type as one that is now wider.
func matchTypes(in, was []*npu.Value) {
	became := map[npu.DType]npu.DType{}
	for i, x := range slices.Backward(in) {
		if x.DType() != was[i].DType() {
			became[was[i].DType()] = x.DType()
		}
	}
	for i, x := range in {
		if to := became[was[i].DType()]; to != 0 && x.DType() == was[i].DType() {
			in[i] = npu.Cast(x, to)
		}
	}
}

// Keep gives the operators that keep chooses float32 in place of 16 bits, also where a recipe or --dtype has narrowed them.
func Keep(g *npu.Graph, keep func(npu.Source) bool) (*npu.Graph, error) {
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		source, op := old.Source(), old.Op()
		layer, quantizes := quantizedLayer(source)
		kept := (keep(source) || quantizes && keep(npu.Source{Name: layer, Type: source.Type})) && op.Kernel == nil && !old.IsConstant()
		switch {
		case op.Name == "Cast" && kept && isHalf(old.DType()):
			return npu.Cast(in[0], npu.F32)
		case op.Name == "Cast" || op.Kind == npu.KindView:
			return nil
		}
		for i, was := range old.Inputs() {
			if kept && isHalf(was.DType()) {
				if CauseOf(in[i]) != "" {
					in[i] = in[i].Inputs()[0]
				}
				in[i] = npu.Cast(in[i], npu.F32)
			} else {
				in[i] = Impose(in[i], was.DType(), ByOption, false)
			}
		}
		return nil
	})
}
