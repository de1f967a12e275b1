package tflite

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
)

// reduced gives the axes of input 1 to reduce, and drops them unless the options keep them.
func (n *node) reduced(reduce func(axes []int) *npu.Value) *npu.Value {
	const keepAxes = 0
	axes := n.axes(n.constantInts(1), n.in(0))
	if len(axes) == 0 {
		return n.in(0)
	}
	y := reduce(axes)
	if n.options.flag(keepAxes) {
		return y
	}
	return withoutAxes(y, axes...)
}

// axes returns them resolved, in order, and each once.
func (n *node) axes(listed []int, x *npu.Value) []int {
	axes := lists.Map(listed, func(a int) int { return resolveAxis(a, len(x.Shape())) })
	slices.Sort(axes)
	return slices.Compact(axes)
}

// withoutAxes drops axes of size 1, which are given in order.
func withoutAxes(x *npu.Value, axes ...int) *npu.Value {
	shape := valid(x).Shape()
	for _, a := range slices.Backward(axes) {
		shape = slices.Delete(shape, a, a+1)
	}
	return npu.Reshape(x, shape...)
}

func reduction(onReals func(*npu.Value, ...int) *npu.Value, onFixed func(affine.Fixed, affine.Format, ...int) affine.Fixed) importer {
	return func(n *node) *npu.Value {
		return n.reduced(func(axes []int) *npu.Value {
			if n.quantized() {
				return onFixed(n.fixed(0), n.format(), axes...).Values
			}
			return onReals(n.plain(0), axes...)
		})
	}
}

func extreme(reduce func(*npu.Value, ...int) *npu.Value) importer {
	return func(n *node) *npu.Value {
		return n.reduced(func(axes []int) *npu.Value { return reduce(n.in(0), axes...) })
	}
}

func placeOfExtreme(largest int) importer {
	return func(n *node) *npu.Value {
		x := n.in(0)
		axis := resolveAxis(n.exactly(1, 1)[0], len(x.Shape()))
		places := n.graph.Apply("TopK", npu.Attrs{"axis": axis, "k": 1, "largest": largest}, x)
		return npu.Cast(withoutAxes(places, axis), n.indexType())
	}
}

// indexType is that of a result that holds places or sizes.
func (n *node) indexType() npu.DType {
	if n.outputs[0].dtype == npu.I64 {
		return npu.I64
	}
	return npu.I32
}

func normalize(n *node) *npu.Value {
	const fused, smallestNorm = 0, 1e-6
	x := n.plain(0)
	return n.activation(fused).apply(npu.Div(x, npu.Max(npu.Sqrt(npu.ReduceSum(square(x), -1)), scalar(x, smallestNorm))))
}

func softmax(n *node) *npu.Value {
	beta := n.options.float(0)
	if n.quantized() {
		if !(beta > 0) {
			refuse("its beta is %v, but must be positive on integers", beta)
		}
		return affine.Softmax(n.fixed(0), n.format(), -1, beta).Values
	}
	x := n.plain(0)
	if beta != 1 {
		x = npu.Mul(x, scalar(x, beta))
	}
	return npu.Softmax(x, -1)
}
