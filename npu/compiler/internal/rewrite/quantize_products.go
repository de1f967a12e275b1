package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
)

const (
	// scaledTerms is how many terms of such a product share their scales.
	scaledTerms = 128
	// An 8-bit number is two digits in this base, each from -7 to 7.
	digitBase = 15
	// cuttingSteps is about what the host spends on an element of the right operand, in simple operators.
	cuttingSteps = 24
	// leastGain is how many times faster the array must be, to be worth the digits that are lost.
	leastGain = 4
)

// QuantizeProducts gives large products of two activations, such as a prefill's attention, to an array that rounds activations
// to 8 bits on entry and takes only 4-bit weights. It does so only in a model whose layers already run that way.
func QuantizeProducts(g *Graph) error {
	inFloats, rescaled, quantized := map[*npu.Value]bool{}, map[*npu.Value]bool{}, false
	for _, v := range g.Nodes() {
		if g.IsConstant(v) || g.InF32(v.Source()) {
			continue
		}
		if v.Op().Kind == npu.KindDot {
			a, b := v.Inputs()[0], v.Inputs()[1]
			if quantized = quantized || b.DType() == npu.I4; isHalf(a) && isHalf(b) && !g.IsConstant(a) && !g.IsConstant(b.Stack()) && gainsOnArray(g.Machine, v) {
				inFloats[v] = true
			}
		} else if x, b := unquantized(v); x != nil && !g.IsConstant(b.Stack()) && entryType(g.Machine) != 0 {
			rescaled[v] = true
		}
	}
	if !quantized || len(inFloats)+len(rescaled) == 0 {
		return nil
	}
	return g.Replace(g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		switch {
		case inFloats[old]:
			return dividedLast(in[0], old, func(a *npu.Value) *npu.Value { return inDigits(old.Name(), npu.Cast(a, in[0].DType()), in[1]) })
		case rescaled[old]:
			x, b := unquantized(in[0].Graph().Apply("Mul", nil, in...))
			return dividedLast(x, old, func(a *npu.Value) *npu.Value {
				shape := b.Shape()
				shape[len(shape)-2] = layout.CeilDiv(shape[len(shape)-2], scaledTerms)
				return npu.Dot(impose(a, entryType(g.Machine), false), b, npu.Broadcast(a.Graph().Scalar(npu.F32, 1), shape...), scaledTerms)
			})
		}
		return nil
	}))
}

// entryType returns the float type that the array for 4-bit weights rounds to bytes by itself, or 0.
func entryType(m *machine.Machine) npu.DType {
	if a, b, unit := arrayTypes(m, npu.I8, npu.I4); unit != nil && b == npu.I4 && unit.Rules(a, b).Quantizes {
		return a
	}
	return 0
}

// unquantized returns x and b, if v is Quantize(x, s)·b·s for 4-bit b and scales that are found from x. Such an array finds its own.
func unquantized(v *npu.Value) (x, b *npu.Value) {
	if v.Op().Name != "Mul" || v.DType() != npu.F32 || v.Inputs()[0].Op().Name != "Cast" {
		return nil, nil
	}
	dot, scales := v.Inputs()[0].Inputs()[0], v.Inputs()[1]
	in := dot.Inputs()
	if dot.Op().Kind != npu.KindDot || len(in) != 2 || in[1].DType() != npu.I4 || in[0].Op().Name != "Quantize" || in[0].Inputs()[1] != scales || machine.ScaledRows(v) != 0 {
		return nil, nil
	}
	for x = in[0].Inputs()[0]; scales.Op().Name == "Max" || scales.Op().Name == "Div"; {
		scales = scales.Inputs()[0]
	}
	if scales.Op().Name != "ReduceAbsMax" || scales.Inputs()[0] != x {
		return nil, nil
	}
	return x, in[1]
}

// dividedLast returns the product of a. The array scales each row by itself, so a softmax may divide a narrower result instead of its weights.
func dividedLast(a, result *npu.Value, product func(a *npu.Value) *npu.Value) *npu.Value {
	if rows, divisor := undivided(a); divisor != nil && result.Shape().Len() < rows.Shape().Len() {
		return npu.Div(product(rows), npu.Cast(divisor, npu.F32))
	}
	return product(a)
}

func isHalf(v *npu.Value) bool { return v.DType().IsFloat() && v.DType().Bits() == 16 }

// gainsOnArray reports whether a product would go to the host, and would be far faster in digits.
func gainsOnArray(m *machine.Machine, dot *npu.Value) bool {
	left, right := dot.Inputs()[0], dot.Inputs()[1]
	if takes(m, left.DType(), right.DType()) || entryType(m) == 0 {
		return false
	}
	a, b, unit := arrayTypes(m, npu.I8, npu.I4)
	shape, host := right.Shape(), m.Host.Host
	k, n := shape[len(shape)-2], shape[len(shape)-1]
	rows := dot.Shape().Len() / n / shape[:len(shape)-2].Len()
	array, _ := unit.Array(a, b)
	multiplying := array.Cycles([3]int{machine.M: rows, machine.N: n, machine.K: 2 * k}, npu.Product{Group: scaledTerms}.Of(a, b))
	cutting := cuttingSteps * float64(k) * float64(n) / host.OpsPerCycle
	return leastGain*(float64(multiplying)+cutting) < float64(rows)*float64(k)*float64(n)/host.MACsPerCycle
}

// undivided returns what x is made of, if that is the weights of a softmax: exponentials over one number for each row.
func undivided(x *npu.Value) (rows, divisor *npu.Value) {
	for x.Op().Name == "Cast" && x.Inputs()[0].DType().IsFloat() {
		x = x.Inputs()[0]
	}
	if in := x.Inputs(); x.Op().Name == "Mul" && slices.Equal(in[0].Shape(), x.Shape()) { // as by the scales of a cache
		if rows, divisor = undivided(in[0]); rows != nil {
			return npu.Mul(npu.Cast(rows, x.DType()), in[1]), divisor
		}
	} else if x.Op().Name == "Div" && machine.ScaledRows(x) == 0 && in[0].Op().Name == "Exp" && subtractsLargest(in[0].Inputs()[0]) {
		return in[0], in[1]
	}
	return nil, nil
}

// subtractsLargest shows that the exponentials of v are at most 1, so that a narrow float holds them.
func subtractsLargest(v *npu.Value) bool {
	in := v.Inputs()
	return v.Op().Name == "Sub" && in[1].Op().Name == "ReduceMax" && in[1].Inputs()[0] == in[0]
}

// inDigits returns a·b with each group of b's terms rounded to 8 bits, and written as its high digits and then its
// low ones. Each has its own scale and meets the same terms of a, so one product adds it all up.
func inDigits(name string, a, b *npu.Value) *npu.Value {
	const largest, leastPeak = digitBase*7 + 7, 0x1p-100
	g, last := a.Graph(), len(b.Shape())-1
	k, n := b.Shape()[last-1], b.Shape()[last]
	groups := layout.CeilDiv(k, scaledTerms)
	size := layout.RoundUp(layout.CeilDiv(k, groups), 8)
	padded := func(x *npu.Value, axis int) *npu.Value {
		pads := make([]int, 2*(last+1))
		if pads[last+1+axis] = groups*size - k; groups*size == k {
			return x
		}
		return npu.Pad(x, 0, pads...)
	}
	number := func(x float64) *npu.Value { return g.Scalar(npu.F32, x) }
	byDigit := func(high, low float64) *npu.Value {
		t, _ := npu.FromValues(npu.F32, []float64{high, low}, 2, 1, 1)
		return g.Const("", t)
	}
	round := func(x *npu.Value) *npu.Value { return g.Apply("Round", nil, x) }
	rows, batch := slices.Clip(a.Shape()[:last]), slices.Clip(b.Shape()[:last-1])

	b = npu.Reshape(padded(b, last-1), append(batch, groups, 1, size, n)...)
	peak := npu.Max(npu.Cast(npu.ReduceAbsMax(b, -2), npu.F32), number(leastPeak))
	whole := npu.Cast(round(npu.Mul(npu.Cast(b, npu.F32), npu.Div(number(largest), peak))), b.DType())
	both := npu.Cast(npu.Broadcast(whole, append(batch, groups, 2, size, n)...), npu.F32)
	digits := npu.Sub(round(npu.Mul(both, byDigit(1.0/digitBase, 1))), npu.Mul(round(npu.Mul(both, number(1.0/digitBase))), byDigit(0, digitBase)))
	scales := npu.Mul(peak, byDigit(float64(digitBase)/largest, 1.0/largest))

	twice := npu.Broadcast(npu.Reshape(padded(a, last), append(rows, groups, 1, size)...), append(rows, groups, 2, size)...)
	return g.ApplyNamed(name, "Dot", npu.Product{Group: size}.Attrs(),
		npu.Reshape(twice, append(rows, -1)...), npu.Reshape(npu.Cast(digits, npu.I4), append(batch, -1, n)...), npu.Reshape(scales, append(batch, -1, n)...))
}
