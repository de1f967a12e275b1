package fixedpoint

import (
	"math"
	"slices"

	"npulab/npu"
)

// dequantizedAfter returns an operator that only moves or picks elements as one on the integers that its
// operands were dequantized from, followed by their dequantization. It returns nil for any other.
func (l *lowering) dequantizedAfter(v node) *npu.Value {
	op, attrs, in := v.Op(), v.Attrs(), slices.Clone(v.in)
	picks := op.Name == "MaxPool" || op.Name == "ReduceMax" || op.Name == "ReduceMin" || op.Name == "Gather"
	if !picks && op.Kind != npu.KindConcat && (op.Kind != npu.KindView || v.Shape().Len() > in[0].Shape().Len() && op.Name != "Pad") {
		return nil
	}
	first, _ := l.form(in[0]).fixed()
	for i, operand := range in {
		if op.Name == "Gather" && i > 0 {
			break
		}
		x, ok := l.form(operand).fixed()
		if !ok || x.Format != first.Format || operand.Op().Name != "DequantizeLinear" || !slices.Equal(x.Values.Shape(), operand.Shape()) {
			return nil
		}
		in[i] = x.Values
	}
	if op.Name == "MaxPool" && first.DType != npu.I8 {
		return nil
	} else if op.Name == "Pad" {
		if attrs.Float("value") != 0 || math.Signbit(attrs.Float("value")) {
			return nil
		}
		attrs["value"] = float64(first.Zero)
	}
	moved := l.graph.Apply(op.Name, attrs, in...)
	return npu.DequantizeLinear(moved, l.graph.Scalar(v.DType(), first.Scale), l.graph.Scalar(v.DType(), float64(first.Zero)))
}
