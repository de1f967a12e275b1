package npu

import (
	"fmt"
	"math"

	"npulab/internal/simd"
)

func init() {
	register(KindElementwise, &Op{
		Name: "QuantizeLinear", needs: Attrs{"to": aType}, allows: Attrs{"calibrated_peak": aFloat, "calibrated_floor": aFloat},
		Class: Division, floatOnly: true, saturates: true, Ternary: quantizeLinear, shape: quantizeLinearShape, fast: fastQuantizeLinear, fastGivesIntegers: true,
	})
	register(KindComposite, &Op{Name: "DequantizeLinear", inputs: 3, expand: expandDequantizeLinear})
}

// QuantizeLinear returns round(x / scale) + zero as integers of at most 16 bits, as in ONNX: ties go to even, and
// the result stops at the ends of the type. NaN becomes zero. All three operands have one float type.
func QuantizeLinear(x, scale, zero *Value, to DType) *Value {
	return apply("QuantizeLinear", Attrs{"to": to}, x, scale, zero)
}

// DequantizeLinear returns (q - zero) * scale, in the float type of scale and zero.
func DequantizeLinear(q, scale, zero *Value) *Value {
	return apply("DequantizeLinear", nil, q, scale, zero)
}

// Quantizes reports whether the operator divides floats by a scale, its second operand, and rounds them to integers.
func (op *Op) Quantizes() bool { return op.Name == "Quantize" || op.Name == "QuantizeLinear" }

func expandDequantizeLinear(in []*Value, _ Attrs) (*Value, error) {
	q, scale, zero := in[0], in[1], in[2]
	if q.dtype.IsFloat() || !scale.dtype.IsFloat() {
		return nil, fmt.Errorf("it takes integers and a float scale, not %v and %v", q.dtype, scale.dtype)
	}
	x := Cast(q, scale.dtype)
	if t := zero.Data(); t == nil || t.Len() > 1 || t.Float64s()[0] != 0 || len(zero.shape) > len(q.shape) {
		x = Sub(x, zero)
	}
	return Mul(x, scale), nil
}

func quantizeLinearShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	to := attrs.DType("to")
	if !to.valid() || to.IsFloat() || to == Bool || to.Bits() > 16 {
		return 0, nil, fmt.Errorf("it gives integers of 4 to 16 bits, not %v", to)
	}
	_, shape, err := new(Op).elementwiseShape(in, attrs)
	return to, shape, err
}

// Range returns the least and the largest finite value of t.
func (t DType) Range() (least, largest float64) {
	switch count := math.Ldexp(1, t.Bits()); {
	case t.IsFloat() && !t.format().signed:
		return t.format().fromBits(0), t.Largest()
	case t.IsFloat():
		return -t.Largest(), t.Largest()
	case t == Bool:
		return 0, 1
	case t.format().signed:
		return -count / 2, count/2 - 1
	default:
		return 0, count - 1
	}
}

func quantizeLinear(x, scale, zero float64) float64 {
	steps := math.RoundToEven(float64(float32(x / scale)))
	if math.IsNaN(steps) {
		return zero
	}
	return float64(float32(steps + zero))
}

func fastQuantizeLinear(dst, x, scale, zero []float32) bool {
	// Adding and subtracting this rounds a float32 below 2^22 to an integer.
	const rounder = 3 << 22
	simd.Div.Apply(dst, x, scale)
	if !(simd.AbsMax(dst) < 1<<22) {
		return false
	}
	simd.Add.ApplyScalar(dst, dst, rounder)
	simd.Sub.ApplyScalar(dst, dst, rounder)
	simd.Add.Apply(dst, dst, zero)
	return true
}
