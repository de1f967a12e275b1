package npu

import (
	"math"

	"npulab/internal/simd"
)

func init() { register(KindElementwise, mathOps...) }

// Those with no function below are reached with [Graph.Apply].
var mathOps = []*Op{
	{Name: "Silu", Class: Transcendental, floatOnly: true, Unary: func(x float64) float64 { return x / (1 + math.Exp(-x)) }, smooth: [2]float64{-16, 16}},
	{Name: "GeluTanh", Class: Transcendental, floatOnly: true, Unary: geluTanh, smooth: [2]float64{-4, 4}},
	{Name: "Softplus", Class: Transcendental, floatOnly: true, Unary: func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }},
	{Name: "Log1p", Class: Transcendental, floatOnly: true, Unary: math.Log1p},
	{Name: "Expm1", Class: Transcendental, floatOnly: true, Unary: math.Expm1},
	{Name: "Exp2", Class: Transcendental, floatOnly: true, Unary: math.Exp2, smooth: [2]float64{-40, 6}},
	{Name: "Log2", Class: Transcendental, floatOnly: true, Unary: math.Log2},
	{Name: "FMax", Class: Simple, floatOnly: true, Binary: fmax, fast: unlessNaN(simd.Max)},
	{Name: "FMin", Class: Simple, floatOnly: true, Binary: fmin, fast: unlessNaN(simd.Min)},
	{Name: "Tan", Class: Transcendental, floatOnly: true, Unary: math.Tan},
	{Name: "Asin", Class: Transcendental, floatOnly: true, Unary: math.Asin},
	{Name: "Acos", Class: Transcendental, floatOnly: true, Unary: math.Acos},
	{Name: "Atan", Class: Transcendental, floatOnly: true, Unary: math.Atan},
	{Name: "Sinh", Class: Transcendental, floatOnly: true, Unary: math.Sinh},
	{Name: "Cosh", Class: Transcendental, floatOnly: true, Unary: math.Cosh},
	{Name: "Asinh", Class: Transcendental, floatOnly: true, Unary: math.Asinh},
	{Name: "Acosh", Class: Transcendental, floatOnly: true, Unary: math.Acosh},
	{Name: "Atanh", Class: Transcendental, floatOnly: true, Unary: math.Atanh},
	{Name: "Floor", Class: Simple, Unary: math.Floor, Integer: same},
	{Name: "Ceil", Class: Simple, Unary: math.Ceil, Integer: same},
	{Name: "Round", Class: Simple, Unary: math.RoundToEven, Integer: same},
	{Name: "Sign", Class: Simple, Unary: sign, Integer: signum[int64], Unsigned: signum[uint64]},
	{Name: "Mod", Class: Division, Binary: flooredMod, Integer: modulo, Unsigned: remainder[uint64]},
	{Name: "FMod", Class: Division, Binary: math.Mod, Integer: remainder[int64], Unsigned: remainder[uint64]},
	{Name: "Less", Class: Simple, result: boolResult, Binary: func(x, y float64) float64 { return truth(x < y) }, Integer: less[int64], Unsigned: less[uint64]},
	{Name: "LessOrEqual", Class: Simple, result: boolResult, Binary: func(x, y float64) float64 { return truth(x <= y) }, Integer: lessOrEqual[int64], Unsigned: lessOrEqual[uint64]},
	{Name: "Equal", Class: Simple, result: boolResult, Binary: func(x, y float64) float64 { return truth(x == y) }, Integer: func(x, y int64) int64 { return int64(truth(x == y)) }},
	bitwise("BitwiseAnd", func(x, y int64) int64 { return x & y }),
	bitwise("BitwiseOr", func(x, y int64) int64 { return x | y }),
	bitwise("BitwiseXor", func(x, y int64) int64 { return x ^ y }),
}

// fmax and fmin pass over a NaN, as C's do.
func fmax(x, y float64) float64 { return max(numberOr(x, y), numberOr(y, x)) }

func fmin(x, y float64) float64 { return min(numberOr(x, y), numberOr(y, x)) }

func numberOr(x, other float64) float64 {
	if math.IsNaN(x) {
		return other
	}
	return x
}

// unlessNaN is the form of fmax or fmin for operands with no NaN, which op would pass on.
func unlessNaN(op simd.Binary) float32Form {
	return func(dst, x, y, _ []float32) bool {
		op.Apply(dst, x, y)
		return !math.IsNaN(float64(simd.Max.Extreme(0, dst)))
	}
}

// bitwise works on the whole part of a float.
func bitwise(name string, f func(x, y int64) int64) *Op {
	return &Op{Name: name, Class: Simple, Integer: f, Binary: func(x, y float64) float64 { return float64(f(int64(integerBits(x)), int64(integerBits(y)))) }}
}

// geluTanh uses (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel for negative x.
func geluTanh(x float64) float64 {
	u := x + float64(0.044715*x*x*x)
	return x / (1 + math.Exp(-2*math.Sqrt2/math.SqrtPi*u))
}

func sign(x float64) float64 {
	if x == 0 || math.IsNaN(x) {
		return x
	}
	return math.Copysign(1, x)
}

// flooredMod has the sign of y, as Python's % does.
func flooredMod(x, y float64) float64 {
	r := math.Mod(x, y)
	switch {
	case r == 0:
		return math.Copysign(0, y)
	case (r < 0) != (y < 0):
		return r + y
	}
	return r
}

func boolResult(Attrs) DType { return Bool }

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// SiLU returns x·sigmoid(x), which is also called swish.
func SiLU(x *Value) *Value { return apply("Silu", nil, x) }

// GELUTanh returns the tanh approximation of [GELU], which GPT-2 and Gemma use.
func GELUTanh(x *Value) *Value { return apply("GeluTanh", nil, x) }

// Floor returns the largest whole number that is not above x.
func Floor(x *Value) *Value { return apply("Floor", nil, x) }

// Less returns x < y, as Bool.
func Less(x, y *Value) *Value { return apply("Less", nil, x, y) }

// Greater returns x > y, as Bool.
func Greater(x, y *Value) *Value { return Less(y, x) }

// Equal returns x == y, as Bool.
func Equal(x, y *Value) *Value { return apply("Equal", nil, x, y) }

// exponential stands in for math.Exp, which on amd64 overflows early, from 709.44 on.
func exponential(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// logarithm stands in for math.Log, which on amd64 is wrong for subnormal numbers.
func logarithm(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}
