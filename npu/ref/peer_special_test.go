package ref_test

import (
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// special makes a case of an operator that needs particular operands, and returns nil for any other.
func (c cases) special(op string, shape []int, axis int, anyType npu.DType) *npu.Value {
	switch op {
	case "Asin", "Acos", "Atanh", "Log1p":
		return c.g.Apply(op, nil, c.uniform(c.float(), -0.9, 0.9, shape...))
	case "Acosh", "Log2":
		return c.g.Apply(op, nil, c.uniform(c.float(), 1, 9, shape...))
	case "BitwiseAnd", "BitwiseOr", "BitwiseXor":
		return c.g.Apply(op, nil, c.any(npu.I32, shape...), c.any(npu.I32, c.collapsed(shape)...))
	case "Less", "LessOrEqual", "Equal":
		return c.g.Apply(op, nil, c.uniform(npu.I8, -3, 3, shape...), c.uniform(npu.I8, -3, 3, c.collapsed(shape)...))
	case "ReduceProd":
		return c.g.Apply(op, npu.Attrs{"axes": []int{axis}}, c.any(npu.F32, shape...))
	case "RMSNorm":
		return npu.RMSNorm(c.any(npu.F32, shape...), oneOf(c, nil, c.any(npu.F32, shape[len(shape)-1])), 0.1)
	case "TopK":
		return c.g.Apply(op, npu.Attrs{"axis": axis, "k": oneOf(c, 1, 1+c.IntN(shape[axis])), "largest": c.IntN(2)}, c.any(anyType, shape...))
	case "If":
		return npu.If(c.g.Scalar(npu.Bool, float64(c.IntN(2))), c.any(anyType, shape...), c.any(anyType, shape...))
	case "NonZero":
		return c.g.Apply(op, nil, c.uniform(npu.I8, -1, 2, shape...))
	case "NonMaxSuppression":
		batch, boxes := c.size(), c.size()
		in := []*npu.Value{c.uniform(npu.F32, 0, 9, batch, boxes, 4), c.scales(batch, 2, boxes), c.uniform(npu.F32, 0, 0.5), c.scales()}
		return c.g.Apply(op, npu.Attrs{"most": 1 + c.IntN(boxes), "centered": c.IntN(2)}, in[:3+c.IntN(2)]...)
	case "RoiAlign":
		attrs := npu.Attrs{"height": 1 + c.IntN(3), "width": 1 + c.IntN(3), "samples": c.IntN(3), "largest": c.IntN(2), "aligned": c.IntN(2)}
		regions := npu.Concat(1, c.uniform(npu.F32, -4, 6, 3, 2), c.uniform(npu.F32, 6, 12, 3, 2))
		corners, _ := ref.Eval(regions)
		return c.g.Apply(op, attrs, c.any(npu.F32, 2, 2, c.size(), c.size()), c.g.Const("", corners), c.uniform(npu.I64, 0, 2, 3), c.scales())
	case "Experts":
		groups, each := 1+c.IntN(3), 1+c.IntN(4)
		return npu.Experts(c.any(anyType, append([]int{groups * each}, shape...)...), c.uniform(npu.I64, -float64(each), float64(each), groups, 1+c.IntN(5)))
	case "SortChoices":
		groups, each, tokens, k := 1+c.IntN(3), 1+c.IntN(4), 1+c.IntN(7), 1+c.IntN(3)
		return c.g.Apply(op, npu.Attrs{"experts": groups * each, "groups": groups, "blocks": tokens * k, "rows": 1 + c.IntN(4)},
			c.uniform(npu.I64, 0, float64(groups*each), tokens, k))
	case "DFT":
		return c.g.Apply(op, nil, c.any(npu.F32, append(shape, 2)...))
	case "CumSum", "CumProd":
		return c.g.Apply(op, npu.Attrs{"axis": axis}, c.any(npu.F32, shape...))
	case "GatherND", "ScatterND":
		least := float64(slices.Min(shape))
		indices := c.uniform(npu.I64, -least, least, 4, axis+1)
		if op == "GatherND" {
			return c.g.Apply(op, nil, c.any(anyType, shape...), indices)
		}
		updates := c.any(npu.F32, append([]int{4}, shape[axis+1:]...)...)
		return c.g.Apply(op, npu.Attrs{"combine": c.IntN(5)}, c.any(npu.F32, shape...), indices, updates)
	}
	return nil
}
