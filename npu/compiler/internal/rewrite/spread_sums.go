package rewrite

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// shortestPart is the fewest terms, or keys, that a core is given.
const shortestPart = 256

// SpreadSums is split-K. If a product has too few results to fill the cores, each core sums a part of every result, and a
// further kernel adds those. An attention of few queries has its keys shared out in the same way, as in Flash-Decoding.
func SpreadSums(g *Graph) error {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return g.partCounts(v) != nil }) {
		return nil
	}
	t, scoring := newTrials(g), g.scoringNodes()
	err := g.rewriteAttentions(func(a *attentions, v *npu.Value) *npu.Value {
		switch counts := g.partCounts(v); {
		case counts == nil || scoring[v]:
			return nil
		case v.Op().Name == OnlineAttention:
			return a.spreadKeys(t, v, counts)
		default:
			return spreadProduct(t, v, lists.Map(v.Inputs(), a.renamed), counts)
		}
	})
	return cmp.Or(t.fault, err)
}

// partCounts returns the numbers of parts that are worth a trial, after 1, or nil if there are none.
func (g *Graph) partCounts(v *npu.Value) []int {
	dot, attends := v, v.Op().Name == OnlineAttention
	if attends {
		path := g.scoringPath(v.Inputs()[0])
		dot = path[len(path)-1]
	} else if v.Op().Kind != npu.KindDot || len(v.Inputs()) > 3 || isPickedWeights(v.Inputs()[1]) {
		return nil
	}
	left, right := dot.Inputs()[0], dot.Inputs()[1]
	units, _ := g.Machine.MatrixUnits(left.DType(), right.DType())
	if len(units) == 0 {
		return nil
	}
	array, _ := units[0].Array(left.DType(), right.DType())
	cores, terms, columns := units[0].Group.Copies, width(left), width(right)
	matrices := right.Shape().Len() / terms / columns
	rows := dot.Shape().Len() / matrices / columns
	// A tile of under four blocks a side spends its time on loads.
	tiles := matrices * layout.CeilDiv(rows, 4*array.Block[machine.M])
	if attends {
		terms = columns
	} else if tiles *= layout.CeilDiv(columns, 4*array.Block[machine.N]); terms < 2*max(rows, columns) || isUnfolded(left) {
		return nil
	}
	counts := []int{1}
	for _, count := range []int{cores / tiles, cores / matrices, cores} {
		if count = min(count, terms/shortestPart); count > counts[len(counts)-1] {
			counts = append(counts, count)
		}
	}
	if tiles >= cores || len(counts) == 1 || !attends && !g.isExactDot(v) {
		return nil
	}
	return counts
}

// isUnfolded reports whether a value is a convolution's patches, which would have to be stored to be cut.
func isUnfolded(v *npu.Value) bool {
	return v.Op().Name == "Unfold" || v.Op().Kind == npu.KindView && isUnfolded(v.Inputs()[0])
}

func spreadProduct(t *trials, dot *npu.Value, in []*npu.Value, counts []int) *npu.Value {
	p, terms := dot.Product(), width(in[0])
	inParts := func(in []*npu.Value, count int) *npu.Value {
		if length := partLength(terms, count, cmp.Or(p.Group, 1)); length < terms {
			return precision.SplitProduct(in, length, p.Group, func(part []*npu.Value) *npu.Value { return p.Dot(part...) })
		}
		return p.Dot(in...)
	}
	if way := t.fastest(len(counts), func(way int) *npu.Value { return inParts(t.standIns(dot), counts[way]) }); way > 0 {
		return inParts(in, counts[way])
	}
	return nil
}

// partLength returns a multiple of granule that cuts a sum into at most so many parts. It leaves no rest, which takes a kernel, if it can.
func partLength(terms, most, granule int) int {
	for count := most; 2*count > most; count-- {
		if terms%(count*granule) == 0 {
			return terms / count
		}
	}
	return layout.RoundUp(layout.CeilDiv(terms, most), granule)
}

// spreadKeys takes the first online attention of a chain.
func (a *attentions) spreadKeys(t *trials, v *npu.Value, counts []int) *npu.Value {
	p := a.pieceIn(v)
	if _, _, _, state := npu.AttentionOperands(v.Inputs()); state != nil || a.Pinned(p.sources(v)) {
		return nil
	}
	if way := t.fastest(len(counts), func(way int) *npu.Value { return p.alone().inParts(counts[way], v.Attrs()) }); way > 0 {
		return p.inParts(counts[way], v.Attrs())
	}
	return nil
}

// inParts gives equal parts of the keys an axis of their own, and merges their states. The last few keys then carry on from that.
func (p *piece) inParts(count int, attrs npu.Attrs) *npu.Value {
	if count == 1 {
		return p.build("", attrs, nil)
	}
	length, rank := (p.keys()-1+attrs.Int("partial"))/count, p.rank()
	rest := p.ofKeys(func(v *npu.Value, axis int) *npu.Value {
		return window{{axis, count * length, p.keys() - count*length}}.slice(v)
	})
	states := p.ofKeys(func(v *npu.Value, axis int) *npu.Value {
		shape := v.Shape()
		shape = slices.Concat(slices.Repeat([]int{1}, rank-len(shape)), shape[:axis], []int{count, length}, shape[axis+1:])
		parts := axis + rank - len(v.Shape())
		perm := slices.Insert(slices.Delete(lists.Indices(shape), parts, parts+1), 0, parts)
		return npu.Transpose(npu.Reshape(window{{axis, 0, count * length}}.slice(v), shape...), perm...)
	})
	states.q = npu.Reshape(p.q, slices.Insert(p.q.Shape(), 0, 1)...)
	state := merged(states.build("", npu.Attrs{"partial": 1}, nil))
	if count*length == p.keys() {
		return state
	}
	return rest.build("", attrs, state)
}

// ofKeys changes the operands that have an axis for the keys.
func (p *piece) ofKeys(change func(v *npu.Value, axis int) *npu.Value) *piece {
	last := func(v *npu.Value) *npu.Value {
		if len(v.Shape()) == 0 || width(v) == 1 {
			return v
		}
		return change(v, len(v.Shape())-1)
	}
	changed := p.mapped(last, func(v *npu.Value) *npu.Value { return v })
	if changed.k, changed.values = last(p.k), change(p.values, p.rank()-2); p.scales != nil {
		changed.scales = last(p.scales)
	}
	return changed
}

// merged joins the states along a first axis.
func merged(states *npu.Value) *npu.Value {
	last, results := len(states.Shape())-1, width(states)-2
	tops := npu.Slice(states, last, results, 1, 1)
	top := npu.ReduceMax(tops, 0)
	fade := npu.Exp(npu.Sub(tops, top))
	sum := func(first, count int) *npu.Value {
		return npu.ReduceSum(npu.Mul(npu.Slice(states, last, first, count, 1), fade), 0)
	}
	return npu.Reshape(npu.Concat(last, sum(0, results), top, sum(results+1, 1)), states.Shape()[1:]...)
}
