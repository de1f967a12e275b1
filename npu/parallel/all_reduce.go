package parallel

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// AllReduce divides each block's second product along its inner axis, as Megatron-LM does, so that a block ends in one
// all-reduce in place of two all-gathers. That moves fewer bytes for a long prompt, but rounds each chip's sum.
func AllReduce() Option {
	return func(p *Plan) {
		shared := make([]bool, len(p.graph.nodes)) // chips have shares of these for nothing
		for _, n := range p.graph.nodes {
			follows := slices.ContainsFunc(n.operands, func(operand *node) bool { return shared[operand.index] })
			switch kind := n.Op().Kind; {
			case p.Tensor == 1:
			case n.ends && len(n.all) == 2 && (n.is(activationType) || n.is(productType) && !n.byWeights()):
				shared[n.index] = true
			case !follows:
			case n.isProduct() && n.byWeights():
				if p.divides(n) {
					p.splitSum(n)
				}
			case kind == npu.KindReduce && len(n.all) == 2 && n.width() == 1 && n.all[0] == n.operands[0].all[0]:
				if n.Op().AnyOrder && n.DType().IsFloat() && n.operands[0].width()%p.Tensor == 0 {
					p.exchanges[n.index] = extreme
				}
			default:
				shared[n.index] = !n.ends || !n.byWeights()
			}
		}
	}
}

// splitSum follows a product through what is linear in it, so that the chips add its scaled and narrowed sums.
func (p *Plan) splitSum(product *node) {
	chain := []*node{product}
	for n := product; len(n.readers) == 1 && n.readers[0].Source() == product.Source(); chain = append(chain, n) {
		name := n.readers[0].Op().Name
		if n = n.readers[0]; !n.DType().IsFloat() || name != "Cast" && name != "Mul" && name != "Reshape" || p.exchanges[n.index] != none {
			break
		}
	}
	last := chain[len(chain)-1]
	if !last.DType().IsFloat() {
		return
	}
	for _, n := range chain {
		p.exchanges[n.index] = carry
	}
	if p.exchanges[product.index], p.exchanges[last.index] = partial, total; last == product {
		p.exchanges[last.index] = onlySum
	}
}

// innerShare returns the part of a product's operand for one chip's share of the sum.
func (p *Plan) innerShare(product *node, operand, place int) box {
	all := product.operands[operand].all
	if inner, ok := product.innerAxis(operand); ok && all[inner].hi > 1 {
		return all.with(inner, p.share(all[inner].hi, place))
	}
	return all
}

// divides reports whether the chips can have equal shares of a product's inner axis, with whole groups of scales.
func (p *Plan) divides(product *node) bool {
	group := max(product.Product().Group, product.attrs.Int("group"), 1)
	return product.operands[0].width()%(p.Tensor*group) == 0 && !slices.ContainsFunc(lists.Indices(product.operands), func(i int) bool {
		return product.operands[i].IsConstant() && !product.operands[i].isCutExactly(p.innerShare(product, i, 0))
	})
}

// isCutExactly reports whether a part of a constant can be made with nothing to spare.
func (n *node) isCutExactly(part box) bool {
	c := n.cut(part)
	return len(n.operands) == 0 || part.contains(c.made) && !slices.ContainsFunc(lists.Indices(c.needs), func(i int) bool {
		return c.needs[i] != nil && !n.operands[i].isCutExactly(c.needs[i])
	})
}
