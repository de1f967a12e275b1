package tflite

import (
	"math"

	"npulab/npu"
	"npulab/npu/affine"
)

// plain returns an input that must not be quantized.
func (n *node) plain(i int) *npu.Value {
	if t := n.input(i); t.quantized() {
		refuse("it is not supported on %v with a result of %v; leave it in float when converting the model", t.dtype, n.outputs[0].dtype)
	}
	return n.in(i)
}

func plain(op string) importer {
	return func(n *node) *npu.Value { return n.graph.Apply(op, nil, n.plain(0)) }
}

func square(x *npu.Value) *npu.Value { return npu.Mul(x, x) }

func floorMod(a, b *npu.Value) *npu.Value { return a.Graph().Apply("Mod", nil, a, b) }

func floorDiv(a, b *npu.Value) *npu.Value {
	if a.DType().IsFloat() {
		return npu.Floor(npu.Div(a, b))
	}
	return npu.Div(npu.Sub(a, floorMod(a, b)), b)
}

// arithmetic reads an operator of two operands. onFixed is nil if it takes no quantized ones.
func arithmetic(onReals func(a, b *npu.Value) *npu.Value, onFixed func(a, b affine.Fixed, to affine.Format) affine.Fixed) importer {
	return func(n *node) *npu.Value {
		const fused = 0
		if n.quantized() && onFixed != nil {
			return onFixed(n.fixed(0), n.fixed(1), n.activation(fused).clamp(n.format())).Values
		}
		return n.activation(fused).apply(onReals(n.plain(0), n.plain(1)))
	}
}

// squaredDifference brings both operands to a common scale, which is as fine as the square has room for.
func squaredDifference(a, b affine.Fixed, to affine.Format) affine.Fixed {
	finer, common := 128.0, 2*max(a.Scale, b.Scale)
	if a.DType == npu.I16 {
		finer = 1
	}
	aligned := func(x affine.Fixed) *npu.Value {
		centred := x.Centred()
		return affine.Scaled(npu.Mul(centred, scalar(centred, finer)), to.Rounding, []float64{x.Scale / common})
	}
	return to.Requantize(square(npu.Sub(aligned(a), aligned(b))), []float64{common * common / (finer * finer * to.Scale)})
}

// choice reads an operator that gives one of its operands, and so takes integers as they are.
func choice(choose func(a, b *npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value { return choose(n.in(0), n.in(1)) }
}

func cast(n *node) *npu.Value {
	to := n.outputs[0]
	return to.held(npu.Cast(n.input(0).stored(n.in(0)), to.dtype))
}

func quantize(n *node) *npu.Value {
	x, to := n.in(0), n.format()
	if !x.DType().IsFloat() {
		return affine.Rescale(affine.Fixed{Values: x, Format: n.input(0).format()}, to).Values
	}
	steps := roundAway(npu.Div(x, scalar(x, to.Scale)))
	return saturated(npu.Add(steps, scalar(x, float64(to.Zero))), to.DType)
}

// roundAway rounds ties away from zero. Adding a whole half would also carry the float32 just below a tie over.
func roundAway(x *npu.Value) *npu.Value {
	almostHalf := scalar(x, float64(math.Nextafter32(0.5, 0)))
	return npu.Mul(x.Graph().Apply("Sign", nil, x), npu.Floor(npu.Add(npu.Abs(x), almostHalf)))
}

// saturated takes whole floats to an integer type.
func saturated(steps *npu.Value, to npu.DType) *npu.Value {
	least, largest := to.Range()
	return npu.Cast(activation{least, largest}.apply(steps), to)
}
