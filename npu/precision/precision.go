// Package precision keeps a model's values meaningful in less arithmetic than it was written for.
//
// A device, a quantization recipe or --dtype may impose a narrower float type. [Sensitive] finds the
// operators that must keep a wide one, and [Impose] marks each rounding that is left. While a graph runs,
// a [Watch] on each result looks for values at the ends of its range. A [Guard] then works out
// what the model's own arithmetic gives, and fails the run if the outputs differ.
package precision

import (
	"math"
	"slices"
	"strings"

	"npulab/npu"
)

// Cause is the attribute by which a Cast says that its rounding is not the model's own.
type Cause string

// The causes.
const (
	ByDevice Cause = "by_device"
	ByOption Cause = "by_option" // a quantization recipe, --dtype or the type of a KV cache
)

// quantizeType is the type under which a profile shows the operator that [Quantizer] returns.
const quantizeType = "Quantize"

const quantizerSuffix = "/quantize"

// Quantizer returns the operator with which a recipe prepares a layer's input.
func Quantizer(layer string) npu.Source {
	return npu.Source{Name: layer + quantizerSuffix, Type: quantizeType}
}

// ExtraPassType is the type under which a profile shows the further passes of a product whose operands are too wide for the array.
// Their MACs count for the array, but not for the model.
const ExtraPassType = "ExtraPass"

// quantizedLayer undoes [Quantizer]. A graph's text keeps only a source's name and type, so it must go by those.
func quantizedLayer(source npu.Source) (layer string, ok bool) {
	layer = strings.TrimSuffix(source.Name, quantizerSuffix)
	return layer, source == Quantizer(layer)
}

// CauseOf returns what imposed a node's rounding, or "".
func CauseOf(v *npu.Value) Cause {
	for _, cause := range []Cause{ByDevice, ByOption} {
		if is(v, "Cast", "Saturate") && v.Attrs().Int(string(cause)) != 0 {
			return cause
		}
	}
	return ""
}

// Narrows reports whether to is a float type that cannot hold every value of from.
func Narrows(from, to npu.DType) bool {
	if from.IsFloat() {
		return to.IsFloat() && from != to && to.Bits() <= from.Bits()
	}
	return to.IsFloat() && from.Bits() > to.Bits()/2
}

// Impose converts x, and marks the conversion if it rounds. A constant that is too large for f16
// is clamped, as vendors' compilers do, since zero times infinity would be NaN.
func Impose(x *npu.Value, to npu.DType, cause Cause, constant bool) *npu.Value {
	if !Narrows(x.DType(), to) {
		return npu.Cast(x, to)
	}
	op := "Cast"
	if number, known := numberOf(x); constant && to == npu.F16 && x.DType().IsFloat() && (!known || math.Abs(number) > to.Largest()) {
		op = "Saturate"
	}
	return x.Graph().Apply(op, npu.Attrs{"to": to, string(cause): 1}, x)
}

// numberOf returns the value of a constant that repeats one number.
func numberOf(v *npu.Value) (float64, bool) {
	for v.Op().Kind == npu.KindView && v.Op().Name != "Pad" {
		v = v.Inputs()[0]
	}
	if data := v.Data(); data != nil && data.Len() == 1 {
		return data.Float64s()[0], true
	}
	return 0, false
}

// smallestNormal is the magnitude below which a float type loses digits. Bf16 has float32's exponents.
func smallestNormal(t npu.DType) float64 {
	if t == npu.F16 {
		return 0x1p-14
	}
	return 0x1p-126
}

func isHalf(t npu.DType) bool { return t == npu.F16 || t == npu.BF16 }

// is reports whether v's operator has one of the names.
func is(v *npu.Value, names ...string) bool { return slices.Contains(names, v.Op().Name) }

func isProduct(v *npu.Value) bool {
	return is(v, "Dot", "MatMul", "QMatMul", "Conv", "QConv", "OnlineAttention")
}

func onlyMoves(v *npu.Value) bool {
	return v.Op().Kind == npu.KindView || v.Op().Kind == npu.KindConcat
}
