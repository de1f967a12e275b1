// Package quick has float32 forms of element-wise operators, for both back ends.
// Each gives the bits of [npu.Op.Apply].
package quick

import (
	"npulab/internal/simd"
	"npulab/npu"
)

// Chunk is the most elements that a [Step] takes at once. That many stay in the first-level cache.
const Chunk = 1 << 11

// binaries maps an operator's name to its kernel. Float64 has over twice the digits of float32,
// so these give the same bits as working in float64 and then rounding.
var binaries = map[string]simd.Binary{
	"Add": simd.Add, "Sub": simd.Sub, "Mul": simd.Mul, "Div": simd.Div, "Max": simd.Max, "Min": simd.Min,
}

// Curves maps the name of a smooth unary operator to its fast form.
var Curves = map[string]*simd.Curve{
	"Exp": curve("Exp", -28, 4), "Sigmoid": curve("Sigmoid", -16, 16), "Tanh": curve("Tanh", -8, 8),
	"Erf": curve("Erf", -8, 8), "Gelu": curve("Gelu", -8, 8), "GeluTanh": curve("GeluTanh", -4, 4), "Silu": curve("Silu", -16, 16),
}

func curve(op string, lo, hi float64) *simd.Curve {
	return simd.NewCurve(npu.LookupOp(op).Unary, lo, hi)
}

// Holds says whether float32 holds every value of a type.
func Holds(t npu.DType) bool { return t == npu.F32 || t.Bits() <= 16 }

// Step fills result from the same elements of an operator's operands, none of which may overlap it.
// It may be called from several goroutines.
type Step func(result, x, y, z []float32)

// NewStep returns an operator whose last operand has type from, and whose result has type to, or nil if it has no float32 form.
func NewStep(op *npu.Op, to, from npu.DType) Step {
	// A wide operand is rounded as it is read, which is right only for a cast to a float.
	if op.Kernel != nil || !Holds(to) || !Holds(from) && (op.Name != "Cast" || !to.IsFloat()) {
		return nil
	}
	if op.Name == "Quantize" {
		return func(result, x, y, _ []float32) {
			simd.Div.Apply(result, x, y)
			simd.RoundToSteps(result)
		}
	}
	if op.Name == "Saturate" {
		cast, clamp, largest := NewStep(npu.LookupOp("Cast"), to, from), scalarStep(op, to, from), float32(to.Largest())
		return func(result, x, _, _ []float32) {
			if simd.AbsMax(x[:len(result)]) <= largest {
				cast(result, x, nil, nil)
			} else {
				clamp(result, x, nil, nil)
			}
		}
	}
	f := vectorStep(op.Name)
	if f == nil || !to.IsFloat() {
		return scalarStep(op, to, from)
	}
	half, isHalf := HalfOf(to)
	if !isHalf {
		return f
	}
	return func(result, x, y, z []float32) {
		f(result, x, y, z)
		half.Round(result)
	}
}

var zeros [Chunk]float32

func vectorStep(operator string) Step {
	if binary, ok := binaries[operator]; ok {
		return func(result, x, y, _ []float32) { binary.Apply(result, x, y) }
	}
	if curve := Curves[operator]; curve != nil {
		return func(result, x, _, _ []float32) { curve.Apply(result, x) }
	}
	switch operator {
	case "Cast":
		return func(result, x, _, _ []float32) { copy(result, x) }
	case "Relu":
		return func(result, x, _, _ []float32) { simd.Max.Apply(result, x, zeros[:]) }
	case "Where":
		return func(result, x, y, z []float32) {
			for i := range result {
				if result[i] = z[i]; x[i] != 0 {
					result[i] = y[i]
				}
			}
		}
	}
	return nil
}

func scalarStep(op *npu.Op, to, from npu.DType) Step {
	return func(result, x, y, z []float32) {
		var words [4][64]npu.Word
		for lo := 0; lo < len(result); lo += len(words[0]) {
			n := min(len(words[0]), len(result)-lo)
			for a, operand := range [][]float32{x, y, z}[:op.Arity()] {
				if simd.ToFloat64(npu.Float64sOf(words[a][:n]), operand[lo:]); !from.IsFloat() {
					npu.I32.Convert(words[a][:n], words[a][:n], npu.F64)
				}
			}
			out := words[3][:n]
			if op.Apply(out, to, from, words[0][:], words[1][:], words[2][:]); !to.IsFloat() {
				npu.F64.Convert(out, out, to)
			}
			simd.ToFloat32(result[lo:lo+n], npu.Float64sOf(out))
		}
	}
}
