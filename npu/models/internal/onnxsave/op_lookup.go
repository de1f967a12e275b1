package onnxsave

import "npulab/npu"

// lookup is a Gather, or for an i16 operand two of them and the interpolation between.
func lookup(n *node) tensor {
	entries, _ := npu.Table(n.Attrs().Ints("table")).Tensor(n.DType()) // the graph has checked them
	table, points := n.literal(entries), npu.TablePoints(n.Inputs()[0].DType())
	with := func(op string, x tensor, y float64) tensor { return n.apply(op, nil, x, n.scalar(x.dtype, y)) }
	at, step := with("Sub", n.as(n.operands[0], npu.I64), points[0]), points[1]-points[0]
	if step == 1 {
		return n.apply("Gather", nil, n.as(table, portable(table.dtype)), at)
	}
	table = n.as(table, npu.F64) // it holds each term exactly, and has Floor
	segment := with("Div", at, step)
	low, high := n.apply("Gather", nil, table, segment), n.apply("Gather", nil, table, with("Add", segment, 1))
	rise := n.apply("Mul", nil, n.apply("Sub", nil, high, low), n.as(with("Mod", at, step), npu.F64))
	return n.apply("Add", nil, low, n.apply("Floor", nil, with("Add", with("Div", rise, step), 0.5)))
}
