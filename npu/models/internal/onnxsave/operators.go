package onnxsave

import (
	"math"

	"npulab/npu"
)

// exporters has a row for each primitive, and for the composites that ONNX has too.
var exporters = map[string]exporter{
	"AveragePool":    pool,
	"BitwiseAnd":     bitwise,
	"BitwiseOr":      bitwise,
	"BitwiseXor":     bitwise,
	"Broadcast":      func(n *node) tensor { return n.apply("Expand", nil, n.in(0, portable), n.ints(n.Shape()...)) },
	"Cast":           func(n *node) tensor { return n.operands[0] },
	"Ceil":           rounding,
	"Concat":         func(n *node) tensor { return n.apply("Concat", n.axis(), n.all(portable)...) },
	"Conv":           conv,
	"CumProd":        cumProd,
	"CumSum":         cumSum,
	"DFT":            dft,
	"Dot":            product,
	"Equal":          comparison,
	"Experts":        experts,
	"SortChoices":    sortChoices,
	"Exp2":           exp2,
	"FMax":           passNaN("Max"),
	"FMin":           passNaN("Min"),
	"Log2":           log2,
	"ReduceFMax":     reducePastNaN("ReduceMax", math.Inf(-1)),
	"ReduceFMin":     reducePastNaN("ReduceMin", math.Inf(1)),
	"Expm1":          expm1,
	"FMod":           func(n *node) tensor { return n.apply("Mod", attrs{"fmod": 1}, n.all(precise)...) },
	"Floor":          rounding,
	"FloorPow2":      floorPow2,
	"Gather":         func(n *node) tensor { return n.apply("Gather", n.axis(), n.in(0, portable), n.indices()) },
	"GatherND":       func(n *node) tensor { return n.apply("GatherND", nil, n.in(0, portable), n.indices()) },
	"GeluTanh":       func(n *node) tensor { return n.apply("Gelu", attrs{"approximate": "tanh"}, n.in(0, precise)) },
	"Gelu":           func(n *node) tensor { return n.apply("Gelu", nil, n.in(0, precise)) },
	"LayerNorm":      layerNorm,
	"Less":           comparison,
	"LessOrEqual":    comparison,
	"Log1p":          log1p,
	"Lookup":         lookup,
	"MatMul":         matMul,
	"MaxPool":        pool,
	"Mod":            flooredMod,
	"Pad":            pad,
	"QConv":          qConv,
	"Quantize":       quantize,
	"QuantizeLinear": quantizeLinear,
	"ReduceAbsMax":   func(n *node) tensor { return n.reduce("ReduceMax", n.apply("Abs", nil, n.in(0, precise))) },
	"ReduceMax":      reduction,
	"ReduceMean":     reduction,
	"ReduceMin":      reduction,
	"ReduceProd":     reduction,
	"ReduceSum":      reduction,
	"Relu":           relu,
	"Reshape":        func(n *node) tensor { return n.reshape(n.in(0, rearranged), n.Shape()...) },
	"Round":          rounding,
	"Saturate":       saturate,
	"ScatterND":      scatterND,
	"Silu":           silu,
	"Slice":          slice,
	"Softmax":        func(n *node) tensor { return n.apply("Softmax", n.axis(), n.in(0, precise)) },
	"TopK":           topK,
	"Transpose":      transpose,
	"Unfold":         unfold,
	"Where":          where,
}

func init() {
	for _, name := range []string{
		"Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Div", "Erf", "Exp", "Log", "Max", "Min",
		"Mul", "Neg", "Pow", "Reciprocal", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Sqrt", "Sub", "Tan", "Tanh",
	} {
		exporters[name] = namesake
	}
}

// namesake writes the ONNX operator of the node's own name.
func namesake(n *node) tensor { return n.apply(n.Op().Name, nil, n.all(arithmetic)...) }

func (n *node) axis() attrs { return attrs{"axis": n.Attrs().Int("axis")} }

func (n *node) indices() tensor { return n.as(n.operands[1], npu.I64) }

func comparison(n *node) tensor { return n.emit(n.Op().Name, npu.Bool, nil, n.all(precise)...) }

func bitwise(n *node) tensor {
	return n.apply(n.Op().Name, nil, n.all(func(dtype npu.DType) npu.DType {
		switch {
		case dtype.IsFloat():
			return npu.I64
		case dtype == npu.Bool:
			return npu.U8
		}
		return portable(dtype)
	})...)
}

func rounding(n *node) tensor {
	if !n.DType().IsFloat() {
		return n.operands[0]
	}
	return namesake(n)
}

func relu(n *node) tensor {
	if x := n.in(0, arithmetic); !x.dtype.IsFloat() {
		return n.apply("Max", nil, x, n.scalar(x.dtype, 0))
	}
	return namesake(n)
}

func silu(n *node) tensor {
	x := n.in(0, precise)
	return n.apply("Mul", nil, x, n.apply("Sigmoid", nil, x))
}

func exp2(n *node) tensor {
	x := n.in(0, precise)
	return n.apply("Pow", nil, n.scalar(x.dtype, 2), x)
}

func log2(n *node) tensor {
	x := n.in(0, precise)
	return n.apply("Div", nil, n.apply("Log", nil, x), n.scalar(x.dtype, math.Ln2))
}

// numberOr takes other where x is NaN.
func (n *node) numberOr(x, other tensor) tensor {
	return n.emit("Where", x.dtype, nil, n.emit("Equal", npu.Bool, nil, x, x), x, other)
}

func passNaN(op string) exporter {
	return func(n *node) tensor {
		x, y := n.in(0, precise), n.in(1, precise)
		return n.apply(op, nil, n.numberOr(x, y), n.numberOr(y, x))
	}
}

// reducePastNaN gives NaN only for a row that has no number.
func reducePastNaN(op string, neutral float64) exporter {
	return func(n *node) tensor {
		x := n.in(0, precise)
		numbers := n.reduce("ReduceMax", n.as(n.emit("Equal", npu.Bool, nil, x, x), x.dtype))
		extreme := n.reduce(op, n.numberOr(x, n.scalar(x.dtype, neutral)))
		return n.emit("Where", x.dtype, nil, n.as(numbers, npu.Bool), extreme, n.scalar(x.dtype, math.NaN()))
	}
}

// expm1 is tanh(x/2)·(exp(x) + 1), in which nothing cancels.
func expm1(n *node) tensor {
	x := n.in(0, precise)
	half := n.apply("Tanh", nil, n.apply("Mul", nil, x, n.scalar(x.dtype, 0.5)))
	return n.apply("Mul", nil, half, n.apply("Add", nil, n.apply("Exp", nil, x), n.scalar(x.dtype, 1)))
}

// log1p undoes the rounding of 1 + x, to first order, where that matters.
func log1p(n *node) tensor {
	x := n.in(0, precise)
	one := n.scalar(x.dtype, 1)
	sum := n.apply("Add", nil, x, one)
	lost := n.apply("Sub", nil, x, n.apply("Sub", nil, sum, one))
	small := n.emit("Less", npu.Bool, nil, n.apply("Abs", nil, x), n.scalar(x.dtype, 0.5))
	return n.apply("Add", nil, n.apply("Log", nil, sum), n.emit("Where", x.dtype, nil, small, n.apply("Div", nil, lost, sum), n.scalar(x.dtype, 0)))
}

func where(n *node) tensor {
	x := n.in(1, arithmetic)
	return n.emit("Where", x.dtype, nil, n.operands[0], x, n.in(2, arithmetic))
}

// flooredMod is ONNX's own for integers. For floats that has only the truncating kind.
func flooredMod(n *node) tensor {
	x, y := n.in(0, precise), n.in(1, precise)
	if !x.dtype.IsFloat() {
		return n.apply("Mod", nil, x, y)
	}
	r := n.apply("Mod", attrs{"fmod": 1}, x, y)
	opposed := n.emit("Less", npu.Bool, nil, n.apply("Mul", nil, r, n.apply("Sign", nil, y)), n.scalar(x.dtype, 0))
	return n.emit("Where", x.dtype, nil, opposed, n.apply("Add", nil, r, y), r)
}

// quantize is not QuantizeLinear, which stops at -128 and has its scales along one axis.
func quantize(n *node) tensor {
	steps := n.apply("Round", nil, n.as(n.apply("Div", nil, n.all(precise)...), npu.F32))
	return n.apply("Clip", nil, steps, n.scalar(npu.F32, -127), n.scalar(npu.F32, 127))
}

// quantizeLinear is ONNX's own where that takes the operands: one scale, and 8 bits.
func quantizeLinear(n *node) tensor {
	in := n.all(precise)
	if zero := n.Inputs()[2].Data(); zero != nil && len(n.shapeOf(1))+len(n.shapeOf(2)) == 0 && n.DType().Bits() == 8 && in[0].dtype == npu.F32 {
		return n.emit("QuantizeLinear", n.DType(), nil, in[0], in[1], n.scalar(n.DType(), zero.Float64s()[0]))
	}
	least, largest := n.DType().Range()
	steps := n.apply("Add", nil, n.apply("Round", nil, n.as(n.apply("Div", nil, in[0], in[1]), npu.F32)), n.as(in[2], npu.F32))
	return n.apply("Clip", nil, steps, n.scalar(npu.F32, least), n.scalar(npu.F32, largest))
}

func saturate(n *node) tensor {
	x := n.in(0, precise)
	least, largest := n.DType().Range()
	clamped := n.apply("Clip", nil, x, n.scalar(x.dtype, least), n.scalar(x.dtype, largest))
	if !x.dtype.IsFloat() {
		return clamped
	}
	return n.emit("Where", x.dtype, nil, n.emit("IsInf", npu.Bool, nil, x), x, clamped)
}

func reduction(n *node) tensor { return n.reduce(n.Op().Name, n.in(0, precise)) }

func (n *node) reduce(op string, x tensor) tensor {
	axes := n.Attrs().Ints("axes")
	if len(axes) == 0 {
		return x
	}
	return n.apply(op, nil, x, n.ints(axes...))
}
