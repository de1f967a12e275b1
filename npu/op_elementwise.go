package npu

import (
	"fmt"
	"math"

	"npulab/internal/simd"
)

func init() { register(KindElementwise, elementwiseOps...) }

var elementwiseOps = []*Op{
	{Name: "Add", Class: Simple, Binary: func(x, y float64) float64 { return x + y }, Integer: plus, fast: pairwise(simd.Add), int32s: pairwiseInt32s(simd.Add)},
	{Name: "Sub", Class: Simple, Binary: func(x, y float64) float64 { return x - y }, Integer: func(x, y int64) int64 { return x - y }, fast: pairwise(simd.Sub), int32s: pairwiseInt32s(simd.Sub)},
	{Name: "Mul", Class: Simple, Binary: func(x, y float64) float64 { return x * y }, Integer: times, fast: pairwise(simd.Mul), int32s: pairwiseInt32s(simd.Mul)},
	{Name: "Div", Class: Division, Binary: func(x, y float64) float64 { return x / y }, Integer: quotient[int64], Unsigned: quotient[uint64], fast: pairwise(simd.Div)},
	{Name: "Max", Class: Simple, Binary: func(x, y float64) float64 { return max(x, y) }, Integer: larger[int64], Unsigned: larger[uint64], fast: pairwise(simd.Max), int32s: pairwiseInt32s(simd.Max)},
	{Name: "Min", Class: Simple, Binary: func(x, y float64) float64 { return min(x, y) }, Integer: smaller[int64], Unsigned: smaller[uint64], fast: pairwise(simd.Min), int32s: pairwiseInt32s(simd.Min)},
	{Name: "Pow", Class: Transcendental, Binary: math.Pow, Integer: power[int64], Unsigned: power[uint64], fast: fastSquare},
	{Name: "Neg", Class: Simple, Unary: func(x float64) float64 { return -x }, Integer: func(x, _ int64) int64 { return -x }},
	{Name: "Abs", Class: Simple, Unary: math.Abs, Integer: magnitude[int64], Unsigned: magnitude[uint64]},
	{Name: "Relu", Class: Simple, Unary: func(x float64) float64 { return max(x, 0) }, Integer: positivePart[int64], Unsigned: positivePart[uint64], fast: fastReLU},
	{Name: "Reciprocal", Class: Division, floatOnly: true, Unary: func(x float64) float64 { return 1 / x }},
	{Name: "Sqrt", Class: Division, floatOnly: true, Unary: math.Sqrt},
	{Name: "Exp", Class: Transcendental, floatOnly: true, Unary: exponential, smooth: [2]float64{-28, 4}},
	{Name: "Log", Class: Transcendental, floatOnly: true, Unary: logarithm},
	{Name: "Sin", Class: Transcendental, floatOnly: true, Unary: math.Sin},
	{Name: "Cos", Class: Transcendental, floatOnly: true, Unary: math.Cos},
	{Name: "Tanh", Class: Transcendental, floatOnly: true, Unary: math.Tanh, smooth: [2]float64{-8, 8}},
	{Name: "Erf", Class: Transcendental, floatOnly: true, Unary: math.Erf, smooth: [2]float64{-8, 8}},
	{Name: "Sigmoid", Class: Transcendental, floatOnly: true, Unary: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, smooth: [2]float64{-16, 16}},
	{Name: "Gelu", Class: Transcendental, floatOnly: true, Unary: func(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) }, smooth: [2]float64{-8, 8}},
	{Name: "Cast", needs: Attrs{"to": aType}, allows: imposed, Class: Simple, Unary: func(x float64) float64 { return x }, result: func(a Attrs) DType { return a.DType("to") }, Integer: same, fast: fastCast},
	{Name: "Saturate", needs: Attrs{"to": aType}, allows: saturateAttributes, Class: Simple, saturates: true, Unary: func(x float64) float64 { return x }, shape: saturateShape, fast: fastCast},
	{Name: "Quantize", allows: Attrs{"calibrated_peak": aFloat}, Class: Division, floatOnly: true, Binary: quantize, result: func(Attrs) DType { return I8 }, fast: fastQuantize, fastGivesIntegers: true},
}

// imposed marks a rounding that is not the model's own. A run fails if one of those spoils its outputs.
var imposed = Attrs{"by_device": anInt, "by_option": anInt}

// saturateAttributes add to those of a Cast what package precision knows of a quantizer that it stands for.
var saturateAttributes = Attrs{
	"by_device": anInt, "by_option": anInt, "calibrated_peak": aFloat, "calibrated_floor": aFloat,
	"calibrated_zero": anInt, "calibrated_least": aFloat, "calibrated_largest": aFloat,
}

// Saturate is a Cast that stops a finite value at the ends of its type: between floats, or from I32 to narrower integers.
func saturateShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	switch from, to := in[0].dtype, attrs.DType("to"); {
	case from.IsFloat() && !to.IsFloat():
		return 0, nil, fmt.Errorf("it gives floats, not %v", to)
	case !from.IsFloat() && (from != I32 || !to.valid() || to.IsFloat() || to == Bool || to.Bits() > 16):
		return 0, nil, fmt.Errorf("it takes floats to floats, or i32 to integers of at most 16 bits, not %v to %v", from, to)
	}
	return attrs.DType("to"), in[0].Shape(), nil
}

func quantize(x, scale float64) float64 {
	return max(-127, min(127, math.RoundToEven(float64(float32(x/scale)))))
}

func (op *Op) elementwiseShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	dtype, shape := in[0].dtype, in[0].shape
	for _, v := range in[1:] {
		if v.dtype != dtype {
			return 0, nil, fmt.Errorf("its inputs have types %v and %v; Cast one of them", dtype, v.dtype)
		}
		var err error
		if shape, err = broadcast(shape, v.shape); err != nil {
			return 0, nil, err
		}
	}
	if op.result != nil {
		dtype = op.result(attrs)
	}
	if !dtype.valid() {
		return 0, nil, fmt.Errorf(`its attribute "to" must be a type such as npu.F32, not %v`, attrs["to"])
	}
	return dtype, shape, nil
}

// Add returns x + y. Like all element-wise operators it broadcasts as NumPy does.
func Add(x, y *Value) *Value { return apply("Add", nil, x, y) }

// Sub returns x - y.
func Sub(x, y *Value) *Value { return apply("Sub", nil, x, y) }

// Mul returns x * y.
func Mul(x, y *Value) *Value { return apply("Mul", nil, x, y) }

// Div returns x / y; integers truncate.
func Div(x, y *Value) *Value { return apply("Div", nil, x, y) }

// Max returns the larger of x and y.
func Max(x, y *Value) *Value { return apply("Max", nil, x, y) }

// Min returns the smaller of x and y.
func Min(x, y *Value) *Value { return apply("Min", nil, x, y) }

// Pow returns x to the power y.
func Pow(x, y *Value) *Value { return apply("Pow", nil, x, y) }

// Neg returns -x.
func Neg(x *Value) *Value { return apply("Neg", nil, x) }

// Abs returns |x|.
func Abs(x *Value) *Value { return apply("Abs", nil, x) }

// ReLU returns max(x, 0).
func ReLU(x *Value) *Value { return apply("Relu", nil, x) }

// Reciprocal returns 1 / x.
func Reciprocal(x *Value) *Value { return apply("Reciprocal", nil, x) }

// Sqrt returns the square root of x.
func Sqrt(x *Value) *Value { return apply("Sqrt", nil, x) }

// Exp returns e to the power x.
func Exp(x *Value) *Value { return apply("Exp", nil, x) }

// Log returns the natural logarithm of x.
func Log(x *Value) *Value { return apply("Log", nil, x) }

// Sin returns the sine of x.
func Sin(x *Value) *Value { return apply("Sin", nil, x) }

// Cos returns the cosine of x.
func Cos(x *Value) *Value { return apply("Cos", nil, x) }

// Tanh returns the hyperbolic tangent of x.
func Tanh(x *Value) *Value { return apply("Tanh", nil, x) }

// Erf returns the error function of x.
func Erf(x *Value) *Value { return apply("Erf", nil, x) }

// Sigmoid returns 1 / (1 + exp(-x)).
func Sigmoid(x *Value) *Value { return apply("Sigmoid", nil, x) }

// GELU returns x·Φ(x): the exact form, not the tanh approximation.
func GELU(x *Value) *Value { return apply("Gelu", nil, x) }

// Cast converts x as [DType.Round] does. It returns x itself if that has the type.
func Cast(x *Value, to DType) *Value {
	if x != nil && x.dtype == to {
		return x
	}
	return apply("Cast", Attrs{"to": to}, x)
}

// Quantize returns x / scale as I8, rounded to nearest even and clamped to ±127.
func Quantize(x, scale *Value) *Value { return apply("Quantize", nil, x, scale) }
