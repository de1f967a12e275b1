package tflite

import (
	"math"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models/internal/reading"
)

func reshape(n *node) *npu.Value {
	x := n.in(0)
	shape := n.ints(n.options, 0)
	if n.has(1) && len(n.input(1).shape) == 1 {
		shape = n.constantInts(1)
	} else if len(shape) == 0 || slices.Equal(shape, []int{0}) { // The second is an old way to ask for a scalar.
		shape = n.outputs[0].shape
	}
	if len(shape) > maxRank {
		refuse("its result has %d axes, and the limit is %d", len(shape), maxRank)
	}
	return npu.Reshape(x, shape...)
}

func squeeze(n *node) *npu.Value {
	x := n.in(0)
	axes := n.axes(n.ints(n.options, 0), x)
	if len(axes) == 0 {
		return npu.Reshape(x, slices.DeleteFunc(x.Shape(), func(size int) bool { return size == 1 })...)
	}
	return withoutAxes(x, axes...)
}

func withAxis(x *npu.Value, axis int) *npu.Value {
	return npu.Reshape(x, slices.Insert(x.Shape(), resolveAxis(axis, len(x.Shape())+1), 1)...)
}

func expandDims(n *node) *npu.Value { return withAxis(n.in(0), n.exactly(1, 1)[0]) }

func transpose(n *node) *npu.Value {
	rank := len(n.in(0).Shape())
	return npu.Transpose(n.in(0), lists.Map(n.exactly(1, rank), func(a int) int { return resolveAxis(a, rank) })...)
}

func shapeOf(n *node) *npu.Value {
	shape := n.in(0).Shape()
	return npu.Cast(n.graph.Const("", abort.Must(reading.Int64s(shape, len(shape)))), n.indexType())
}

func fill(n *node) *npu.Value { return npu.Broadcast(npu.Reshape(n.in(1)), n.constantInts(0)...) }

func tile(n *node) *npu.Value {
	x := n.in(0)
	for a, times := range n.exactly(1, len(x.Shape())) {
		shape := valid(x).Shape()
		x = npu.Broadcast(withAxis(x, a), slices.Insert(x.Shape(), a, times)...)
		shape[a] *= times
		x = npu.Reshape(x, shape...)
	}
	return x
}

// parts returns all inputs in the result's format.
func (n *node) parts() []*npu.Value {
	return reading.Tabulate(max(1, len(n.inputs)), func(i int) *npu.Value {
		from, to := n.input(i), n.outputs[0]
		if !n.quantized() || slices.Equal(from.scales, to.scales) && slices.Equal(from.zeros, to.zeros) {
			return n.in(i)
		}
		x, format, round := n.fixed(i), n.format(), npu.F32.Round
		if from.dtype != npu.U8 {
			return affine.Rescale(x, format).Values
		}
		// LiteRT rescales the raw integers in float32.
		factor, zero := round(x.Scale*round(1/format.Scale)), float64(x.Zero+unsignedShift)
		return affine.Tabulated(x, format, func(centred int) float64 {
			return math.Round(round(round((float64(centred)+zero)*factor) - round(zero*factor)))
		}).Values
	})
}

func concatenation(n *node) *npu.Value {
	const axis, fused = 0, 1
	y := reading.Concat(resolveAxis(n.options.int(axis), len(n.in(0).Shape())), n.parts())
	if n.quantized() {
		return n.clamped(y, n.activation(fused))
	}
	return n.activation(fused).apply(y)
}

func pack(n *node) *npu.Value {
	axis := resolveAxis(n.options.int(1), len(n.in(0).Shape())+1)
	return reading.Concat(axis, lists.Map(n.parts(), func(x *npu.Value) *npu.Value { return withAxis(valid(x), axis) }))
}

func unpack(n *node) *npu.Value {
	x := n.in(0)
	axis := resolveAxis(n.options.int(1), len(x.Shape()))
	parts := cut(x, axis, slices.Repeat([]int{1}, len(n.outputs)))
	return n.setOutputs(lists.Map(parts, func(part *npu.Value) *npu.Value { return withoutAxes(part, axis) })...)
}

func split(n *node) *npu.Value {
	x := n.in(1)
	axis := resolveAxis(n.exactly(0, 1)[0], len(x.Shape()))
	return n.setOutputs(cut(x, axis, slices.Repeat([]int{x.Shape()[axis] / len(n.outputs)}, len(n.outputs)))...)
}

func splitBySizes(n *node) *npu.Value {
	x, sizes := n.in(0), n.exactly(1, len(n.outputs))
	axis := resolveAxis(n.exactly(2, 1)[0], len(x.Shape()))
	if rest := slices.Index(sizes, -1); rest >= 0 {
		sizes[rest] = x.Shape()[axis] - (total(sizes) + 1)
	}
	return n.setOutputs(cut(x, axis, sizes)...)
}

func cut(x *npu.Value, axis int, sizes []int) []*npu.Value {
	if total(sizes) != x.Shape()[axis] {
		refuse("its %d parts do not add up to the %d places of axis %d", len(sizes), x.Shape()[axis], axis)
	}
	end := 0
	return lists.Map(sizes, func(size int) *npu.Value {
		end += size
		return reading.Slice(x, axis, end-size, size, 1)
	})
}

func gather(n *node) *npu.Value {
	const axis, batchAxes = 0, 1
	if n.options.int(batchAxes) != 0 {
		refuse("batch_dims is not supported")
	}
	return npu.Gather(n.in(0), n.plain(1), resolveAxis(n.options.int(axis), len(n.in(0).Shape())))
}

func gatherND(n *node) *npu.Value { return n.graph.Apply("GatherND", nil, n.in(0), n.plain(1)) }

func reverse(n *node) *npu.Value {
	x := n.in(0)
	for _, a := range n.axes(n.constantInts(1), x) {
		n.budget.Spend(8 * min(x.Shape()[a], reading.MaxListed))
		x = valid(reading.Flip(x, a))
	}
	return x
}

func total(sizes []int) (sum int) {
	for _, size := range sizes {
		sum += size
	}
	return sum
}
