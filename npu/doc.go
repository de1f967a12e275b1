// Package npu holds tensors, graphs and the registry of operators.
//
// A graph is built by calling operators on its values:
//
//	g := npu.NewGraph("mlp")
//	x := g.Input("x", npu.F32, 8, 256)
//	g.Output("y", npu.GELU(npu.MatMul(x, g.Const("w", w))))
//
// Shapes are inferred as nodes are added. The first fault is kept, with its
// node, and is reported by [Graph.Err] and by whatever takes the graph; nodes
// that merely follow from it stay quiet.
//
// Each operator is one [Op] in the registry. Most are written in terms of a
// few primitives, and only those are evaluated, compiled and costed.
//
// Arithmetic is defined to the bit, so that back ends can be compared exactly:
// an element-wise operator computes floats in float64 and rounds once to its type.
// Integers are exact, keep their type and wrap. Sums have a fixed order, which
// docs/arithmetic.md defines.
package npu
