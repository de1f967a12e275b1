package parallel

import (
	"slices"

	"npulab/npu"
)

// trace is what the chips at one place in every stage must make, found from the outputs backwards.
type trace struct {
	*Plan
	place  int
	pieces [][]*piece // by node
	uneven bool
}

// piece is a part of a node's result that one stage has. If the node belongs to an earlier stage, that one sends it.
// With no needs, it is an input or a stored constant.
type piece struct {
	stage int
	held  box
	cut
}

func (p *Plan) trace(place int) *trace {
	t := &trace{Plan: p, place: place, pieces: make([][]*piece, len(p.graph.nodes))}
	cached := make([]bool, len(p.graph.nodes))
	for _, o := range p.graph.outputs {
		if cached[o.index] = p.graph.original.PortRole(o.name) == npu.KVCache; !cached[o.index] {
			t.need(o.node, p.Pipeline-1, o.all)
		}
	}
	for _, n := range slices.Backward(p.graph.nodes) {
		for _, sent := range slices.Clone(t.pieces[n.index]) {
			if t.arrives(n, sent) {
				t.need(n, p.stageOf(n), sent.held)
			}
		}
		if cached[n.index] && len(t.pieces[n.index]) == 0 { // else a chip keeps the keys and values that it uses
			t.need(n, max(p.stageOf(n), 0), n.all)
		}
		for _, piece := range t.pieces[n.index] {
			if !t.arrives(n, piece) {
				t.make(n, piece)
			}
		}
	}
	return t
}

func (p *Plan) arrives(n *node, at *piece) bool { return n.layer >= 0 && at.stage != p.stageOf(n) }

// need notes that a stage reads a part of a node. Parts that overlap or touch are made as one, and so are all those of a port or an exchange.
func (t *trace) need(n *node, stage int, part box) {
	pieces := t.pieces[n.index]
	for i, p := range pieces {
		if p.stage != stage {
			continue
		}
		if hull := p.held.hull(part); hull.len() <= p.held.len()+part.len() || t.isOnePiece(n) {
			t.pieces[n.index] = slices.Delete(pieces, i, i+1)
			t.need(n, stage, hull)
			return
		}
	}
	t.pieces[n.index] = append(pieces, &piece{stage: stage, held: part})
}

func (t *trace) isOnePiece(n *node) bool {
	return n.Op().Kind == npu.KindInput || t.exchanges[n.index] != none || n.ends && (n.is(activationType) || n.is(expertsType))
}

// make finds what a piece is made from.
func (t *trace) make(n *node, p *piece) {
	if t.place == 0 && t.exchanges[n.index] == none && t.count(n, p.stage) == 1 {
		t.exchanges[n.index] = t.choose(n, p.held)
	}
	tensor, expert, last := t.place%t.Tensor, t.place/t.Tensor, n.lastAxis()
	switch t.exchanges[n.index] {
	case none:
		if p.cut = n.cut(p.held); len(n.operands) == 0 || n.IsConstant() && n.Op().Kind == npu.KindTensor && !p.held.contains(p.made) {
			p.cut = cut{made: p.held} // a chip stores no more of a weight than it needs
		}
		p.held = p.made
	case gather:
		if !n.is(activationType) {
			p.held = n.all
		}
		p.held = p.held.with(last, n.all[last])
		p.cut = n.cut(t.own(n, p.held))
	case dispatch:
		p.held, p.cut = t.combined(n), n.cut(t.own(n, n.all.with(0, span{expert, expert + 1})))
	case combine:
		p.held, p.cut = n.all, n.cut(t.combined(n))
	case extreme:
		p.held, p.cut = n.all, n.cut(n.all)
		p.needs[0] = t.own(n.operands[0], p.needs[0])
	case partial, onlySum:
		p.held, p.cut = n.all, n.cut(n.all)
		for i := range p.needs {
			p.needs[i] = t.innerShare(n, i, tensor)
		}
	case carry, total:
		p.held, p.cut = n.all, n.cut(n.all)
	}
	t.uneven = t.uneven || p.uneven
	for i, part := range p.needs {
		if part != nil {
			t.need(n.operands[i], p.stage, part)
		}
	}
}

func (t *trace) count(n *node, stage int) (pieces int) {
	for _, p := range t.pieces[n.index] {
		if p.stage == stage {
			pieces++
		}
	}
	return pieces
}

// sizes returns the elements of each piece, and the sum for those that are inputs or stored constants.
func (t *trace) sizes() (each []int, stored int) {
	for _, n := range t.graph.nodes {
		for _, p := range t.pieces[n.index] {
			if each = append(each, p.held.len()); p.needs == nil && !t.arrives(n, p) {
				stored += p.held.len()
			}
		}
	}
	return each, stored
}

// own returns the chip's share of a part's last axis.
func (t *trace) own(n *node, part box) box {
	return part.with(n.lastAxis(), t.share(n.width(), t.place%t.Tensor))
}

// combined returns the chip's share of the last axis once the groups of experts have divided those of the tensor's chips.
func (t *trace) combined(n *node) box {
	each := n.width() / t.Width()
	start := (t.place%t.Tensor*t.Expert + t.place/t.Tensor) * each
	return n.all.with(n.lastAxis(), span{start, start + each})
}
