package onnxsave

import (
	"npulab/npu"
	"npulab/npu/models/internal/onnxpb"
)

// castToMinifloat overflows as [npu.Cast] does, where ONNX would saturate. The rounding applies only to E8M0.
func (w *writer) castToMinifloat(x tensor, dtype npu.DType, rounding string) tensor {
	a := attrs{"to": int(onnxpb.DataTypes[dtype]), "saturate": 0}
	if dtype == npu.E8M0 {
		a["round_mode"] = rounding
	}
	return w.emit("Cast", dtype, a, x)
}

func floorPow2(n *node) tensor {
	return n.castToMinifloat(n.apply("Abs", nil, n.in(0, precise)), npu.E8M0, "down")
}

// rearranged is the type in which Reshape and Transpose take their operand.
func rearranged(dtype npu.DType) npu.DType {
	if dtype.IsMinifloat() {
		return dtype
	}
	return portable(dtype)
}

// product writes a Dot. One of minifloats is a MatMul of dequantized operands, which is how runtimes know it.
func product(n *node) tensor {
	p, last := n.Product(), len(n.Shape())-1
	if !p.B.Type.IsMinifloat() {
		return dot(n)
	}
	factor := func(values, scales, axis int) tensor {
		if !n.Inputs()[values].DType().IsMinifloat() {
			return n.in(values, precise)
		}
		if scales >= len(n.operands) {
			return n.unscaled(n.in(values, rearranged))
		}
		a := attrs{"axis": axis, "block_size": min(p.Group, n.shapeOf(values)[axis])}
		if p.Microscaled() {
			a["output_dtype"] = int(onnxpb.DataTypes[npu.F32])
		}
		return n.emit("DequantizeLinear", npu.F32, a, n.in(values, rearranged), n.in(scales, rearranged))
	}
	return n.apply("MatMul", nil, factor(0, 3, last), factor(1, 2, last-1))
}
