package onnx

import (
	"math"

	"npulab/npu"
)

func square(x *npu.Value) *npu.Value { return npu.Mul(x, x) }

func mean(n *node) *npu.Value {
	sum := variadic(npu.Add)(n)
	return npu.Div(sum, scalar(sum, float64(len(n.proto.inputs))))
}

// pow takes an exponent of any type.
func pow(x, exponent *npu.Value) *npu.Value {
	dtype := x.DType()
	switch {
	case exponent.DType() == dtype:
	case dtype.IsFloat():
		dtype = dtype.Accumulator()
	default:
		dtype = npu.F64
	}
	return npu.Cast(npu.Pow(npu.Cast(x, dtype), npu.Cast(exponent, dtype)), x.DType())
}

func leaky(x, slope *npu.Value) *npu.Value {
	return npu.Add(npu.ReLU(x), npu.Mul(npu.Min(x, scalar(x, 0)), slope))
}

func elu(n *node) *npu.Value {
	x := n.in(0)
	negative := npu.Sub(npu.Exp(npu.Min(x, scalar(x, 0))), scalar(x, 1))
	return npu.Add(npu.ReLU(x), scaled(negative, n.float("alpha", 1)))
}

func hardSigmoid(x *npu.Value, alpha, beta float64) *npu.Value {
	return npu.Min(npu.ReLU(npu.Add(scaled(x, alpha), scalar(x, beta))), scalar(x, 1))
}

// softplus is log(1 + exp(x)), in a form that cannot overflow.
func softplus(x *npu.Value) *npu.Value {
	return npu.Add(npu.ReLU(x), npu.Log(npu.Add(npu.Exp(npu.Neg(npu.Abs(x))), scalar(x, 1))))
}

func gelu(n *node) *npu.Value {
	x := n.in(0)
	if n.choice("approximate", "none", "tanh") == "none" {
		return npu.GELU(x)
	}
	// (1 + tanh(u)) / 2 is sigmoid(2u).
	u := npu.Add(x, scaled(npu.Mul(square(x), x), 0.044715))
	return npu.Mul(x, npu.Sigmoid(scaled(u, 2*math.Sqrt(2/math.Pi))))
}

func scaled(x *npu.Value, factor float64) *npu.Value {
	if factor == 1 {
		return x
	}
	return npu.Mul(x, scalar(x, factor))
}

func clip(n *node) *npu.Value {
	x := n.in(0)
	for i, bound := range []struct {
		name  string
		apply func(x, y *npu.Value) *npu.Value
	}{{"min", npu.Max}, {"max", npu.Min}} {
		if n.opset >= 11 {
			if n.has(1 + i) {
				x = bound.apply(x, n.in(1+i))
			}
		} else if a := n.attribute(bound.name, floatType); a != nil {
			x = bound.apply(x, scalar(x, a.float))
		}
	}
	return x
}

func cast(n *node) *npu.Value { return castTo(n, dtypeOf(n.int("to", 0), `the attribute "to"`)) }

func castLike(n *node) *npu.Value { return castTo(n, n.in(1).DType()) }

func castTo(n *node, dtype npu.DType) *npu.Value {
	n.irrelevant("saturate", "round_mode") // they are for 8-bit floats
	return npu.Cast(n.in(0), dtype)
}

func dropout(n *node) *npu.Value {
	n.irrelevant("ratio", "seed")
	n.has(1) // the ratio, since opset 12
	if n.has(2) {
		for _, training := range n.constant(2) {
			if training != 0 {
				refuse("training_mode is not supported; export the model for inference")
			}
		}
	}
	return n.in(0)
}

func dequantizeLinear(n *node) *npu.Value {
	n.only("block_size", 0)
	x, scale, axis := n.in(0), n.in(1), n.int("axis", 1)
	dtype := scale.DType()
	if to := n.int("output_dtype", 0); to != 0 {
		dtype = dtypeOf(to, `the attribute "output_dtype"`)
	}
	spread := func(v *npu.Value) *npu.Value {
		if v.Shape().Len() == 1 {
			return npu.Cast(npu.Reshape(v), npu.F32)
		}
		return npu.Cast(alongAxis(v, x, axis), npu.F32)
	}
	y := npu.Cast(x, npu.F32)
	if n.has(2) {
		y = npu.Sub(y, spread(n.in(2)))
	}
	return npu.Cast(npu.Mul(y, spread(scale)), dtype)
}
