package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// arrayTypes returns the operand types nearest to a product's own that some matrix unit takes.
func arrayTypes(m *machine.Machine, a, b npu.DType) (_, _ npu.DType, unit *machine.Unit) {
	for _, pair := range (npu.Product{}).Of(a, b).Substitutes() {
		if units, _ := m.MatrixUnits(pair[0], pair[1]); len(units) > 0 {
			if input := units[0].Pair(pair[0], pair[1]).Input; input != 0 {
				pair[0] = input
			}
			units, _ = m.MatrixUnits(pair[0], pair[1])
			return pair[0], pair[1], units[0]
		}
	}
	return 0, 0, nil
}

// dot gives a product the operand types and the rounding of the matrix unit that will run it, or else of the host.
func (k *caster) dot(old *npu.Value, in []*npu.Value) *npu.Value {
	g, p, was := in[0].Graph(), old.Product(), old.Inputs()
	p.B.Sparsity = sparsityOf(in[1].Stack())
	a, b, unit := arrayTypes(k.Machine, in[0].DType(), in[1].DType())
	if unit != nil && k.spoils(old, a) {
		if precision.IsOuterProduct(old) {
			return npu.Mul(npu.Cast(in[0], npu.F32), npu.Cast(in[1], npu.F32))
		}
		unit = nil
	}
	if unit == nil { // with no rules, since the graph may have been another device's
		return npu.Cast(g.ApplyNamed(old.Name(), "Dot", p.Exact().Attrs(), in...), old.DType())
	}
	in[0], in[1] = impose(in[0], a, was[0].IsConstant()), impose(in[1], b, was[1].Stack().IsConstant())
	if p = unit.Product(p.Of(a, b)); p.Stepwise || p.Quantizes {
		in, p.Group = inGroups(in, p.Group, unit.Matrix.MaxGroup)
	}
	dot := p.Within(in[1].Shape()[len(in[1].Shape())-2]).Dot(in...)
	if result := unit.Pair(a, b).Result; result != 0 {
		dot = precision.Impose(dot, result, precision.ByDevice, false)
	}
	return npu.Cast(dot, old.DType())
}

// inGroups gives a product's operands scales, in groups of at most limit unless that is zero.
func inGroups(in []*npu.Value, group, limit int) ([]*npu.Value, int) {
	shape := in[1].Shape()
	axis := len(shape) - 2
	k, n, batch := shape[axis], shape[axis+1], slices.Clip(shape[:axis])
	if len(in) == 2 {
		in, group = append(in, npu.Broadcast(in[1].Graph().Scalar(npu.F32, 1), append(batch, 1, n)...)), k
	}
	if limit == 0 || min(group, k) <= limit {
		return in, group
	}
	parts := layout.CeilDiv(k, limit)
	if group < k {
		// Split each group into equal parts, if possible of whole 16-byte words of activations.
		unit := 1
		if group%8 == 0 && limit >= 8 {
			unit = 8
		}
		for group%limit != 0 || limit%unit != 0 {
			limit--
		}
		parts = group / limit
	}
	groups := in[2].Shape()[axis]
	repeated := npu.Broadcast(npu.Reshape(in[2], append(batch, groups, 1, n)...), append(batch, groups, parts, n)...)
	in[2] = npu.Slice(npu.Reshape(repeated, append(batch, groups*parts, n)...), axis, 0, layout.CeilDiv(k, limit), 1)
	return in, limit
}

// timesOne reports whether a Mul multiplies a product by 1, which stands in for the scale of float activations.
func timesOne(mul *npu.Value) bool {
	in := mul.Inputs()
	one := beneathViews(in[1]).Data()
	return one != nil && one.Len() == 1 && one.Float64s()[0] == 1 && slices.Equal(in[0].Shape(), mul.Shape()) &&
		(in[0].Op().Kind == npu.KindDot || in[0].Op().Name == "Mul")
}

// isRoundedSum reports whether a Cast takes an integer product back to its type, after its unit has rounded it.
func isRoundedSum(v *npu.Value) bool {
	rounded := v.Inputs()[0]
	return !v.DType().IsFloat() && rounded.Op().Name == "Cast" && rounded.Inputs()[0].Op().Kind == npu.KindDot && rounded.Inputs()[0].DType() == v.DType()
}
