// Package quick has float32 forms of element-wise operators. Each gives the
// bits of the operator's definition, worked in float64 and rounded to float32.
package quick

import (
	"npulab/internal/simd"
	"npulab/npu"
)

// Binaries are by operator. Float64 has over twice the digits of float32, so rounding twice does no harm.
var Binaries = map[string]simd.Binary{
	"Add": simd.Add, "Sub": simd.Sub, "Mul": simd.Mul, "Div": simd.Div, "Max": simd.Max, "Min": simd.Min,
}

// Curves are by operator.
var Curves = map[string]*simd.Curve{
	"Exp": curve("Exp", -28, 4), "Sigmoid": curve("Sigmoid", -16, 16), "Tanh": curve("Tanh", -8, 8),
	"Erf": curve("Erf", -8, 8), "Gelu": curve("Gelu", -8, 8), "GeluTanh": curve("GeluTanh", -4, 4), "Silu": curve("Silu", -16, 16),
}

func curve(op string, lo, hi float64) *simd.Curve {
	return simd.NewCurve(npu.LookupOp(op).Unary, lo, hi)
}
