package quant

import (
	"slices"
	"sync"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/precision"
)

// pairs returns the products of two activations that the plan quantizes.
func (p *Plan) pairs(g *npu.Graph, layers []layer) map[*npu.Value]bool {
	if !p.settings.pairs || integerActivations[p.settings.scheme] != npu.I8 { // no array multiplies two 16-bit integers
		return nil
	}
	return findPairs(g, layers)
}

// findPairs returns the products whose operands both come from the layers.
func findPairs(g *npu.Graph, layers []layer) map[*npu.Value]bool {
	after, pairs := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for _, l := range layers {
		after[l.node] = true
	}
	exact := sync.OnceValue(func() map[*npu.Value]bool { return precision.ExactProducts(g) })
	for _, v := range g.Nodes() {
		in := v.Inputs()
		after[v] = after[v] || slices.ContainsFunc(in, func(x *npu.Value) bool { return after[x] })
		unfit := func(x *npu.Value) bool { return !after[x.Stack()] || len(x.Shape()) < 2 }
		if v.Op().Name == "MatMul" && v.DType().IsFloat() && !slices.ContainsFunc(in, unfit) && !exact()[v] {
			pairs[v] = true
		}
	}
	return pairs
}

// withPairs adds those products to a rule. An operand that is not stored as integers
// gets scales at run time: the left for each row, and the right for each column.
func (r *rewriter) withPairs(pairs map[*npu.Value]bool, others rule) rule {
	return func(old *npu.Value, in []*npu.Value) *npu.Value {
		if !pairs[old] {
			return others(old, in)
		}
		r.g = in[0].Graph()
		a, b, _ := affine.AsMatrices(r.pairOperand(old, 0, in[0]), r.pairOperand(old, 1, in[1]))
		sums, _ := affine.Product(a, b) // no scale varies along the sum
		return npu.Cast(npu.Mul(affine.Rescaled(sums, a.Scale), b.Scale), old.DType())
	}
}

func (r *rewriter) pairOperand(product *npu.Value, side int, x *npu.Value) affine.Tensor {
	q, held := r.held[x]
	if summed := []int{len(x.Shape()) - 1 - side}; !held {
		r.g.Within(precision.Quantizer(product.Source().Name), func() *npu.Value {
			if x = npu.Cast(x, npu.F32); r.zeroPoints && neverNegative(product.Inputs()[side]) {
				q = r.withLowestZero(x, summed)
			} else {
				q = r.withPeakScale(x, summed)
			}
			return q.values
		})
	}
	ones := slices.Repeat([]int{1}, len(x.Shape()))
	t := affine.Tensor{Values: q.values, Scale: q.scales}
	if held {
		t.Scale = npu.Reshape(q.scales, ones...)
	}
	if q.zero != nil {
		t.Zero = npu.Reshape(r.g.Scalar(npu.I32, q.zero.Data().Float64s()[0]), ones...)
	}
	return t
}
