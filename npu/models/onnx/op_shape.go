package onnx

import (
	"encoding/binary"
	"slices"

	"npulab/npu"
)

func constant(n *node) *npu.Value {
	if a := n.attribute("value", tensorType); a != nil {
		return n.define((&tensorProto{n.proto.outputs[0], a.tensor}).decode(n.external), nil)
	}
	if a := n.attribute("value_float", floatType); a != nil {
		return n.define(npu.FromValues(npu.F32, []float64{a.float}))
	}
	if a := n.attribute("value_floats", floatsType); a != nil {
		return n.define(npu.FromValues(npu.F32, a.floats, len(a.floats)))
	}
	if a := n.attribute("value_int", intType); a != nil {
		return n.define(int64s([]int{a.int}))
	}
	if a := n.attribute("value_ints", intsType); a != nil {
		return n.define(int64s(a.ints, len(a.ints)))
	}
	if len(n.unread) == 0 {
		refuse("it has no value")
	}
	return nil // the attribute that holds it is refused as unread
}

func int64s(values []int, shape ...int) (*npu.Tensor, error) {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(v))
	}
	return npu.FromBytes(npu.I64, data, shape...)
}

// constantOfShape pads one element, so that loading allocates nothing for a large shape.
func constantOfShape(n *node) *npu.Value {
	shape, fill, dtype := n.constantInts(0), 0.0, npu.F32
	if a := n.attribute("value", tensorType); a != nil {
		t := (&tensorProto{"value", a.tensor}).decode(n.external)
		if t.Len() != 1 {
			refuse(`the attribute "value" must hold one element, not %d`, t.Len())
		}
		fill, dtype = t.Float64s()[0], t.DType()
	}
	pads := make([]int, len(shape))
	for _, size := range shape {
		if size < 1 {
			refuse("the shape %v is empty; empty tensors are not supported", npu.Shape(shape))
		}
		pads = append(pads, size-1)
	}
	return npu.Pad(npu.Reshape(n.graph.Scalar(dtype, fill), ones(len(shape))...), fill, pads...)
}

func shapeOf(n *node) *npu.Value {
	shape := n.in(0).Shape()
	clamp := func(axis int) int {
		if axis < 0 {
			axis += len(shape)
		}
		return max(0, min(axis, len(shape)))
	}
	start, end := clamp(n.int("start", 0)), clamp(n.int("end", len(shape)))
	sizes := shape[start:max(start, end)]
	return n.define(int64s(sizes, len(sizes)))
}

func reshape(n *node) *npu.Value {
	x, shape := n.in(0), n.constantInts(1)
	if old := x.Shape(); !n.flag("allowzero") {
		for a := range min(len(shape), len(old)) {
			if shape[a] == 0 {
				shape[a] = old[a]
			}
		}
	}
	return npu.Reshape(x, shape...)
}

func flatten(n *node) *npu.Value {
	x, axis := n.in(0), n.int("axis", 1)
	if rank := len(x.Shape()); axis != rank {
		axis = resolveAxis(axis, rank)
	}
	return npu.Reshape(x, x.Shape()[:axis].Len(), x.Shape()[axis:].Len())
}

func squeeze(n *node) *npu.Value {
	x := n.in(0)
	shape := x.Shape()
	axes := resolveAxes(n.movedInts("axes", 13, 1), len(shape))
	if len(axes) == 0 {
		return npu.Reshape(x, slices.DeleteFunc(shape, func(size int) bool { return size == 1 })...)
	}
	for _, a := range axes {
		if shape[a] != 1 {
			refuse("axis %d of %v cannot be removed, since its size is not 1", a, shape)
		}
	}
	return dropAxes(x, axes)
}

func dropAxes(x *npu.Value, axes []int) *npu.Value {
	var kept []int
	for a, size := range x.Shape() {
		if !slices.Contains(axes, a) {
			kept = append(kept, size)
		}
	}
	return npu.Reshape(x, kept...)
}

func unsqueeze(n *node) *npu.Value {
	x, axes := n.in(0), n.movedInts("axes", 13, 1)
	shape := x.Shape()
	if len(axes) == 0 && !n.has(1) || len(axes) > maxFolded {
		refuse("it needs a short list of axes")
	}
	for _, a := range slices.Sorted(slices.Values(resolveAxes(axes, len(shape)+len(axes)))) {
		shape = slices.Insert(shape, a, 1)
	}
	return npu.Reshape(x, shape...)
}

func pad(n *node) *npu.Value {
	n.choice("mode", "constant")
	x, counts, value := n.in(0), n.movedInts("pads", 11, 1), 0.0
	if n.opset < 11 {
		value = n.float("value", 0)
	} else if n.has(2) {
		values := n.constant(2)
		if len(values) != 1 {
			refuse("its constant_value must hold one element, not %d", len(values))
		}
		value = values[0]
	}
	rank := len(x.Shape())
	axes := axesFrom(0, rank)
	if n.has(3) {
		axes = resolveAxes(n.constantInts(3), rank)
	}
	if len(counts) != 2*len(axes) {
		refuse("%d axes need %d pads, not %d", len(axes), 2*len(axes), len(counts))
	}
	pads := make([]int, 2*rank)
	for i, a := range axes {
		pads[a], pads[rank+a] = counts[i], counts[len(axes)+i]
	}
	return npu.Pad(x, value, pads...)
}

// imageBlocks returns the input of DepthToSpace or SpaceToDepth, its shape, and the side of a block.
func imageBlocks(n *node) (x *npu.Value, shape npu.Shape, side int, depthFirst bool) {
	x, side = n.in(0), n.int("blocksize", 0)
	if shape = x.Shape(); len(shape) != 4 || side < 1 {
		refuse("it needs an input of 4 axes and a positive blocksize, not %v and %d", shape, side)
	}
	return x, shape, side, n.choice("mode", "DCR", "CRD") == "DCR"
}

func depthToSpace(n *node) *npu.Value {
	x, s, side, depthFirst := imageBlocks(n)
	if depthFirst {
		x = npu.Transpose(npu.Reshape(x, s[0], side, side, -1, s[2], s[3]), 0, 3, 4, 1, 5, 2)
	} else {
		x = npu.Transpose(npu.Reshape(x, s[0], -1, side, side, s[2], s[3]), 0, 1, 4, 2, 5, 3)
	}
	return npu.Reshape(x, s[0], -1, s[2]*side, s[3]*side)
}

func spaceToDepth(n *node) *npu.Value {
	x, s, side, depthFirst := imageBlocks(n)
	x = npu.Reshape(x, s[0], s[1], s[2]/side, side, s[3]/side, side)
	if depthFirst {
		x = npu.Transpose(x, 0, 3, 5, 1, 2, 4)
	} else {
		x = npu.Transpose(x, 0, 1, 3, 5, 2, 4)
	}
	return npu.Reshape(x, s[0], -1, s[2]/side, s[3]/side)
}
