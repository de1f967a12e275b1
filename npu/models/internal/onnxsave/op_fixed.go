package onnxsave

import (
	"math"

	"npulab/npu"
)

// ONNX has no fixed-point product, and shifts only unsigned integers, so each rounding is written out in I64.
func init() {
	for _, rounding := range []npu.Requantization{npu.DoubleRounding, npu.SingleRounding, npu.ShortRounding} {
		exporters[rounding.Op().Name] = func(n *node) tensor { return n.requantize(rounding) }
	}
}

func (n *node) requantize(rounding npu.Requantization) tensor {
	in := n.all(func(npu.DType) npu.DType { return npu.I64 })
	x, multiplier, shift := in[0], in[1], in[2]
	number := func(v float64) tensor { return n.scalar(npu.I64, v) }
	do := func(op string, in ...tensor) tensor { return n.apply(op, nil, in...) }
	// onnxruntime's Min, Max and Clip compare some I64 by their low halves.
	clamp := func(x tensor, least, largest float64) tensor {
		x = n.emit("Where", npu.I64, nil, n.emit("Less", npu.Bool, nil, x, number(least)), number(least), x)
		return n.emit("Where", npu.I64, nil, n.emit("Less", npu.Bool, nil, number(largest), x), number(largest), x)
	}
	toInt32 := func(x tensor) tensor { return clamp(x, math.MinInt32, math.MaxInt32) }
	floored := func(x, divisor tensor) tensor { return do("Div", do("Sub", x, do("Mod", x, divisor)), divisor) }
	shiftRight := func(x, count tensor) tensor {
		halves := floored(x, do("Pow", number(2), clamp(do("Sub", count, number(1)), 0, 62)))
		return floored(do("Add", halves, number(1)), number(2))
	}
	switch rounding {
	case npu.SingleRounding:
		return toInt32(shiftRight(do("Mul", x, multiplier), do("Sub", number(31), shift)))
	case npu.ShortRounding:
		short := clamp(shiftRight(multiplier, number(16)), math.MinInt16, math.MaxInt16)
		return toInt32(shiftRight(do("Mul", clamp(x, -1<<47, 1<<47), short), do("Sub", number(15), shift)))
	}
	x = toInt32(do("Mul", x, do("Pow", number(2), clamp(shift, 0, 30))))
	high := toInt32(shiftRight(do("Mul", x, multiplier), number(31)))
	// Doubled, it can be shifted by one more, which is never none. Less one, a negative tie goes down.
	doubled := do("Add", do("Add", high, high), clamp(high, -1, 0))
	return shiftRight(doubled, do("Sub", number(1), clamp(shift, -62, 0)))
}
