package parallel

import (
	"fmt"
)

// Plan is a step under one split: where its chips exchange their shares.
type Plan struct {
	Split
	graph *Graph
	// exchanges are by node. The first chip's trace chooses them, so that all chips have the same.
	exchanges []exchange
	first     *trace
}

// exchange is what the chips of a stage do about a node's result.
type exchange int

const (
	none     exchange = iota
	gather            // each makes a share of the last axis, and they gather those
	dispatch          // each makes its group's results, and gets a share of the last axis of all groups'
	combine           // as gather, on the shares that dispatch has left
	extreme           // each reduces a share of the last axis, and they gather and reduce those
	partial           // each sums over a share of a product's inner axis
	carry             // its operand is such a partial sum, and so is its result
	total             // as carry, and then they sum those
	onlySum           // partial and total in one
)

// Option is a setting of [Graph.Plan].
type Option func(*Plan)

// Plan divides the step. For a split of experts, the step must have been built with as many groups.
func (g *Graph) Plan(split Split, opts ...Option) (*Plan, error) {
	p := &Plan{Split: split.Normal(), graph: g, exchanges: make([]exchange, len(g.nodes))}
	switch err := p.check(); {
	case err != nil:
		return nil, err
	case p.Pipeline > g.layers:
		return nil, fmt.Errorf("pp=%d needs a layer for each stage, but the model has %d", p.Pipeline, g.layers)
	case p.Tensor > g.hidden:
		return nil, fmt.Errorf("tp=%d is more than the model's width, %d", p.Tensor, g.hidden)
	case max(g.expertGroups, 1) != p.Expert:
		return nil, fmt.Errorf("ep=%d needs a mixture of experts, in a step with as many ExpertGroups", p.Expert)
	case p.Expert > 1 && g.hidden%p.Width() != 0:
		return nil, fmt.Errorf("with ep above 1, tp times ep must divide the model's width, %d", g.hidden)
	}
	for _, configure := range opts {
		configure(p)
	}
	p.first = p.trace(0)
	return p, nil
}

// choose says what the chips do about a node, of which the first chip needs a part.
func (p *Plan) choose(n *node, want box) exchange {
	switch {
	case !n.ends:
	case p.Expert > 1 && n.is(expertsType):
		return dispatch
	case p.Expert > 1 && n.is(combineType):
		return combine
	case p.Tensor == 1 || want[n.lastAxis()].len() < n.width() || p.share(n.width(), p.Tensor-1).len() < 1:
	case n.is(activationType):
		return gather
	case !want.contains(n.all):
	case n.byWeights() && n.width() < p.graph.hidden: // to repeat a narrow product takes less than a collective
	case n.is(productType) || n.is(embeddingType) || n.is(combineType):
		return gather
	}
	return none
}

// share returns a chip's part of an axis, by its place among those that share tensors. The last may be short.
func (p *Plan) share(size, place int) span {
	each := (size + p.Tensor - 1) / p.Tensor
	return span{place * each, min((place+1)*each, size)}
}

func (p *Plan) stageOf(n *node) int { return n.layer * p.Pipeline / p.graph.layers }
