package tflite

import (
	"math"

	"npulab/npu"
	"npulab/npu/affine"
)

func clip(to activation) importer {
	return func(n *node) *npu.Value {
		if !n.quantized() {
			return to.apply(n.plain(0))
		}
		return affine.Rescale(n.fixed(0), to.clamp(n.format())).Values
	}
}

// leaky scales what is positive by one factor. The rest goes through below.
func leaky(x affine.Fixed, to affine.Format, factor float64, below func(negative *npu.Value) *npu.Value) *npu.Value {
	centred := x.Centred()
	above := affine.Scaled(npu.Max(centred, scalar(centred, 0)), to.Rounding, []float64{factor})
	return to.Saturate(npu.Add(above, below(npu.Min(centred, scalar(centred, 0))))).Values
}

func leakyReals(x, slope *npu.Value) *npu.Value {
	return npu.Where(npu.Less(x, scalar(x, 0)), npu.Mul(x, slope), x)
}

func leakyReLU(n *node) *npu.Value {
	slope := n.options.float(0)
	if !n.quantized() {
		return leakyReals(n.plain(0), scalar(n.in(0), slope))
	}
	x, to := n.fixed(0), n.format()
	return leaky(x, to, x.Scale/to.Scale, func(negative *npu.Value) *npu.Value {
		y := affine.Scaled(negative, to.Rounding, []float64{x.Scale * math.Abs(slope) / to.Scale})
		if slope < 0 {
			return npu.Neg(y)
		}
		return y
	})
}

func parametricReLU(n *node) *npu.Value {
	if !n.quantized() {
		return leakyReals(n.plain(0), n.plain(1))
	}
	x, slopes, to := n.fixed(0), n.fixed(1), n.format()
	return leaky(x, to, x.Scale/to.Scale, func(negative *npu.Value) *npu.Value {
		return affine.Scaled(npu.Mul(negative, slopes.Centred()), to.Rounding, []float64{x.Scale * slopes.Scale / to.Scale})
	})
}

// curve reads an operator that has a form in fixed point for signed integers.
func curve(op string, onFixed func(affine.Fixed, affine.Format) affine.Fixed) importer {
	return func(n *node) *npu.Value {
		if n.quantized() && n.input(0).dtype != npu.U8 {
			return onFixed(n.fixed(0), n.format()).Values
		}
		return n.byRealTable(op)
	}
}

func gelu(n *node) *npu.Value {
	const approximate = 0
	if n.options.flag(approximate) {
		return n.byRealTable("GeluTanh")
	}
	return n.byRealTable("Gelu")
}

// byRealTable applies an operator to floats, or to bytes through a table of its rounded results.
func (n *node) byRealTable(op string) *npu.Value {
	if !n.quantized() || n.in(0).DType() != npu.I8 {
		return n.graph.Apply(op, nil, n.plain(0))
	}
	x, to, round := n.fixed(0), n.format(), npu.F32.Round
	return affine.Tabulated(x, to, func(centred int) float64 {
		return math.Round(round(round(npu.LookupOp(op).Unary(round(float64(centred)*x.Scale))) * round(1/to.Scale)))
	}).Values
}

func hardSwish(n *node) *npu.Value {
	if !n.quantized() || n.in(0).DType() != npu.I8 {
		x := n.plain(0)
		return npu.Div(npu.Mul(x, activation{0, 6}.apply(npu.Add(x, scalar(x, 3)))), scalar(x, 6))
	}
	// It is all in 16 bits. The input gets 7 more, and the gate is in Q0.15.
	const finer, whole = 1 << 7, 1 << 15
	x, to := n.fixed(0), n.format()
	short := func(factor float64) (multiplier float64, shift int) {
		long, shift := npu.FixedPoint(factor)
		return min(float64((long+whole)>>16), whole-1), shift
	}
	saturate := func(v float64) float64 { return max(-whole, min(v, whole-1)) }
	times := func(a, b float64) float64 { return saturate(math.Floor(a*b/whole + 0.5)) }
	toResult, resultShift := short(x.Scale / finer / to.Scale)
	toGate, gateShift := short(x.Scale / finer / (3.0 / whole))
	return affine.Tabulated(x, to, func(centred int) float64 {
		v := float64(centred * finer)
		gate := times(saturate(math.Ldexp(v, max(gateShift-1, 0))), toGate)
		gate = math.Floor((saturate(math.Round(math.Ldexp(gate, min(gateShift, 1)))) + whole) / 2)
		return math.Round(math.Ldexp(math.Trunc(gate*times(v, toResult)/whole), resultShift))
	}).Values
}
