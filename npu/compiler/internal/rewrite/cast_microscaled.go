package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/machine"
)

// withoutMicroscales rewrites the MX products whose matrix unit cannot apply their scales. The activations
// are scaled beforehand. The weights stay narrow, with scales of F32, as in W4A16.
func withoutMicroscales(m *machine.Machine, g *npu.Graph) (*npu.Graph, error) {
	unsuited := func(v *npu.Value) bool {
		p := v.Product()
		if !p.Microscaled() {
			return false
		}
		var unit *machine.Unit
		p.A.Type, p.B.Type, unit = arrayTypes(m, p.A.Type, p.B.Type)
		return unit != nil && (!unit.Takes(p) || p.Check() != nil)
	}
	if !slices.ContainsFunc(g.Nodes(), unsuited) {
		return g, nil
	}
	scaled := map[[2]*npu.Value]*npu.Value{} // for layers that share an input
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if !unsuited(old) {
			return nil
		}
		x, p := in[0], old.Product()
		if p.A.Scale != 0 {
			key := [2]*npu.Value{x, in[3]}
			if scaled[key] == nil {
				scaled[key] = affine.Tensor{Values: x, Scale: in[3], Block: p.Group, BlockAxis: len(x.Shape()) - 1}.Reals()
				if m.MultipliesBoth(npu.BF16) { // which holds them exactly
					scaled[key] = npu.Cast(scaled[key], npu.BF16)
				}
			}
			x = scaled[key]
		}
		return p.Dot(x, in[1], npu.Cast(in[2], npu.F32))
	})
}
