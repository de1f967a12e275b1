package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// This file runs a product on an array that takes only half the bits of one operand, in a pass for each half.
// Both halves must be signed, so an integer of 2n bits is written as high · 2^n + low + 2^(n-1).

const (
	// leastRowsToHalve is how many rows must share a right operand for its cutting at run time to pay.
	leastRowsToHalve = 32
	// mostTermsToHalve keeps each pass's sums within I32.
	mostTermsToHalve = 1 << 16
)

// inHalves returns a graph of primitives in which such products are sums of narrower ones.
func inHalves(m *machine.Machine, g *npu.Graph) (*npu.Graph, error) {
	tooWide := func(v *npu.Value) bool {
		if v.Op().Kind != npu.KindDot {
			return false
		}
		a, b := v.Inputs()[0], v.Inputs()[1]
		return len(v.Inputs()) < 4 && !takes(m, a.DType(), b.DType()) && takesHalves(m, a.DType(), b.DType()) && a.Shape()[len(a.Shape())-1] <= mostTermsToHalve
	}
	if !slices.ContainsFunc(g.Nodes(), tooWide) {
		return g, nil
	}
	h := &halver{machine: m, halves: map[*npu.Value][2]*npu.Value{}, sums: map[*npu.Value][2]*npu.Value{}}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if sums, ok := h.sums[beneathViews(in[0])]; ok && old.Op().Name == "Cast" && old.DType() == npu.F32 {
			return viewedAlike(in[0], joinedAsFloat(sums[0], sums[1]))
		}
		if old.IsConstant() || !tooWide(old) {
			return nil
		}
		rows := old.Shape()[len(old.Shape())-2]
		if in[0].DType() != npu.I16 && !old.Inputs()[1].Stack().IsConstant() && rows < leastRowsToHalve {
			return nil
		}
		h.extra = npu.Source{Name: old.Source().Name + "/low", Type: precision.ExtraPassType, Role: old.Source().Role}
		return h.dot(in[0], in[1], append(in, nil)[2], old.Product().Group)
	})
}

func takes(m *machine.Machine, a, b npu.DType) bool {
	_, _, unit := arrayTypes(m, a, b)
	return unit != nil
}

// halfOf gives the type of an integer's two halves.
var halfOf = map[npu.DType]npu.DType{npu.I16: npu.I8, npu.I8: npu.I4}

// takesHalves reports whether a matrix unit takes the types, or their halves, or the halves of those.
func takesHalves(m *machine.Machine, a, b npu.DType) bool {
	return takesHalfWeights(m, a, b) || halfOf[a] != 0 && takesHalves(m, halfOf[a], b)
}

func takesHalfWeights(m *machine.Machine, a, b npu.DType) bool {
	return takes(m, a, b) || b == npu.I8 && takes(m, a, npu.I4)
}

type halver struct {
	machine *machine.Machine
	// extra is the operator that all passes but the first are charged to.
	extra npu.Source
	// halves has the parts of each operand that was cut, and sums the two passes of each product of I64.
	halves, sums map[*npu.Value][2]*npu.Value
}

func (h *halver) dot(a, b, scales *npu.Value, group int) *npu.Value {
	last := len(a.Shape()) - 1
	switch {
	case takes(h.machine, a.DType(), b.DType()):
		return npu.Dot(a, b, scales, group)
	case !takesHalfWeights(h.machine, a.DType(), b.DType()):
		half := halfOf[a.DType()]
		x, ones := h.cut(a, half), onesLike(a, half, last-1)
		high := h.dot(x[0], b, scales, group)
		low := a.Graph().Within(h.extra, func() *npu.Value {
			return npu.Add(times(h.dot(ones, b, scales, group), 1<<(half.Bits()-1)), h.dot(x[1], b, scales, group))
		})
		if scales != nil || a.DType() == npu.I8 {
			return npu.Add(times(high, 1<<half.Bits()), low)
		}
		y := npu.Add(times(npu.Cast(high, npu.I64), 256), npu.Cast(low, npu.I64))
		h.sums[y] = [2]*npu.Value{high, low}
		return y
	}
	w, ones := h.cut(b, npu.I4), onesLike(b, npu.I4, last)
	high := times(npu.Dot(a, w[0], scales, group), 16)
	return a.Graph().Within(h.extra, func() *npu.Value {
		rowSums := npu.Dot(a, ones, nil, 0)
		if scales != nil && scales.Shape()[last-1] == 1 {
			rowSums = npu.Mul(npu.Cast(rowSums, npu.F32), npu.Cast(scales, npu.F32))
		} else if scales != nil { // Each group's sum has its own weight in each column, which takes a third pass.
			rowSums = npu.Dot(a, npu.Broadcast(ones, b.Shape()...), scales, group)
		}
		return npu.Add(npu.Add(high, times(rowSums, 8)), npu.Dot(a, w[1], scales, group))
	})
}

// cut returns the high and the low half of x. It cuts beneath any views, so that a convolution's patches are never stored.
func (h *halver) cut(x *npu.Value, half npu.DType) [2]*npu.Value {
	if known, ok := h.halves[x]; ok {
		return known
	}
	var parts [2]*npu.Value
	if bits := half.Bits(); x.Op().Kind == npu.KindView {
		for i, part := range h.cut(x.Inputs()[0], half) {
			attrs := x.Attrs()
			if fill := int(x.DType().Round(attrs.Float("value"))); x.Op().Name == "Pad" {
				attrs["value"] = float64([2]int{fill >> bits, fill&(1<<bits-1) - 1<<(bits-1)}[i])
			}
			parts[i] = x.Graph().Apply(x.Op().Name, attrs, part)
		}
	} else { // Each half has nodes of its own, so that they fuse. The low one's cast wraps.
		parts[0] = npu.Cast(shiftedRight(npu.Cast(x, npu.I32), bits), half)
		parts[1] = npu.Cast(plus(npu.Cast(x, npu.I32), -1<<(bits-1)), half)
	}
	h.halves[x] = parts
	return parts
}

// onesLike returns a row or a column of ones: the shape of x, with only the other of its last two axes left.
func onesLike(x *npu.Value, dtype npu.DType, dropped int) *npu.Value {
	shape := x.Shape()
	for a := range shape {
		if a == dropped || a < len(shape)-2 {
			shape[a] = 1
		}
	}
	return npu.Broadcast(x.Graph().Scalar(dtype, 1), shape...)
}

// joinedAsFloat rounds high · 256 + low to F32 without I64, which few vector units have. It adds two floats that are both exact.
func joinedAsFloat(high, low *npu.Value) *npu.Value {
	masked := func(x *npu.Value, mask int) *npu.Value {
		return npu.Cast(x.Graph().Apply("BitwiseAnd", nil, x, x.Graph().Scalar(npu.I32, float64(mask))), npu.F32)
	}
	return npu.Add(times(masked(npu.Add(high, shiftedRight(low, 8)), ^0xff), 256), masked(npu.Add(times(high, 256), low), 0xffff))
}

// shiftedRight divides I32 by 2^n, and rounds down.
func shiftedRight(x *npu.Value, n int) *npu.Value {
	g := x.Graph()
	return npu.Requantize(plus(x, -1<<(n-1)), g.Scalar(npu.I32, 1<<30), g.Scalar(npu.I32, float64(1-n)), npu.SingleRounding)
}

func plus(x *npu.Value, n int) *npu.Value { return npu.Add(x, x.Graph().Scalar(x.DType(), float64(n))) }

func times(x *npu.Value, n int) *npu.Value {
	return npu.Mul(x, x.Graph().Scalar(x.DType(), float64(n)))
}
