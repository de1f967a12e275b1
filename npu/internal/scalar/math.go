package scalar

import (
	"fmt"
	"math"
	"reflect"

	"npulab/npu"
)

// MathFunctions are those of package math that a program can call, by class.
var MathFunctions = map[string]map[string]any{
	simple: {
		"Abs": math.Abs, "Ceil": math.Ceil, "Floor": math.Floor, "Round": math.Round, "RoundToEven": math.RoundToEven,
		"Trunc": math.Trunc, "Copysign": math.Copysign, "Dim": math.Dim, "Max": math.Max, "Min": math.Min, "FMA": math.FMA,
		"Logb": math.Logb, "Nextafter": math.Nextafter, "IsNaN": math.IsNaN, "IsInf": math.IsInf, "Signbit": math.Signbit,
		"Ldexp": math.Ldexp, "Frexp": math.Frexp, "Modf": math.Modf, "Pow10": math.Pow10,
	},
	"": {
		"Inf": math.Inf, "NaN": math.NaN, "Float32bits": math.Float32bits, "Float32frombits": math.Float32frombits,
		"Float64bits": math.Float64bits, "Float64frombits": math.Float64frombits,
	},
	division: {"Sqrt": math.Sqrt, "Mod": math.Mod, "Remainder": math.Remainder, "Hypot": math.Hypot},
	transcendental: {
		"Acos": math.Acos, "Acosh": math.Acosh, "Asin": math.Asin, "Asinh": math.Asinh, "Atan": math.Atan, "Atan2": math.Atan2,
		"Atanh": math.Atanh, "Cbrt": math.Cbrt, "Cos": math.Cos, "Cosh": math.Cosh, "Erf": math.Erf, "Erfc": math.Erfc,
		"Erfcinv": math.Erfcinv, "Erfinv": math.Erfinv, "Exp": math.Exp, "Exp2": math.Exp2, "Expm1": math.Expm1,
		"Gamma": math.Gamma, "J0": math.J0, "J1": math.J1, "Lgamma": math.Lgamma, "Log": math.Log, "Log10": math.Log10,
		"Log1p": math.Log1p, "Log2": math.Log2, "Pow": math.Pow, "Sin": math.Sin, "Sincos": math.Sincos, "Sinh": math.Sinh,
		"Tan": math.Tan, "Tanh": math.Tanh, "Y0": math.Y0, "Y1": math.Y1,
	},
}

// MathNames finds a function of package math by the address of its code.
var MathNames = map[uintptr]string{}

// MathOperation names the operation that gives one result of a function.
func MathOperation(name string, result int) string {
	if result > 0 {
		return fmt.Sprintf("math.%s %d", name, result)
	}
	return "math." + name
}

func init() {
	for class, functions := range MathFunctions {
		for name, f := range functions {
			price := class
			if class != simple && npu.LookupOp(name) != nil {
				price = name
			}
			MathNames[reflect.ValueOf(f).Pointer()] = name
			for i, op := range lift(price, f) {
				operations[MathOperation(name, i)] = op
			}
		}
	}
}

// lift returns an operation for each result of f. The first pays for all.
func lift(price string, f any) []operation {
	one := func(op operation) []operation { return []operation{op} }
	switch f := f.(type) {
	case func(float64) float64:
		return one(unary(price, f))
	case func(float64, float64) float64:
		return one(binary(price, f))
	case func(float64) bool:
		return one(unary(price, func(x float64) float64 { return fromBool(f(x)) }))
	case func(float64, int) bool:
		return one(binary(price, func(x, n float64) float64 { return fromBool(f(x, int(toInt(n)))) }))
	case func(float64, int) float64:
		return one(binary(price, func(x, n float64) float64 { return f(x, int(toInt(n))) }))
	case func(int) float64:
		return one(unary(price, func(n float64) float64 { return f(int(toInt(n))) }))
	case func(float32) uint32:
		return one(unary(price, func(x float64) float64 { return fromInt(int64(f(float32(x)))) }))
	case func(uint32) float32:
		return one(unary(price, func(n float64) float64 { return float64(f(uint32(toInt(n)))) }))
	case func(float64) uint64, func(uint64) float64:
		return one(operations["move"])
	case func() float64:
		return one(operation{0, price, func(to, _, _, _ []float64) {
			for i := range to {
				to[i] = f()
			}
		}})
	case func(float64, float64, float64) float64:
		return one(operation{3, price, func(to, x, y, z []float64) {
			for i := range to {
				to[i] = f(x[i], y[i], z[i])
			}
		}})
	case func(float64) (float64, float64):
		return []operation{
			unary(price, func(x float64) float64 { first, _ := f(x); return first }),
			unary("", func(x float64) float64 { _, second := f(x); return second }),
		}
	case func(float64) (float64, int):
		return []operation{
			unary(price, func(x float64) float64 { first, _ := f(x); return first }),
			unary("", func(x float64) float64 { _, second := f(x); return fromInt(int64(second)) }),
		}
	}
	panic(fmt.Sprintf("scalar: no lifting for a %T", f))
}
