package decoder

import (
	"fmt"
	"math"

	"npulab/npu"
)

// route returns each token's experts, [tokens, active], the best first, and their weights, [tokens, active, 1].
//
// It is all comparisons and sums along rows, so that it stays on a vector unit, where a sort would go to the host.
func (b *builder) route(i int, x *npu.Value) (choices, weights *npu.Value) {
	e, router := b.experts, b.routerName(i)
	logits := b.within(layerName(i, "mlp.router"), "Route", func() *npu.Value {
		w := b.matrix(router+".weight", b.hidden, e.count)
		if e.corrected {
			return npu.MatMul(wide(x), wide(w))
		}
		y := npu.MatMul(x, w)
		if e.biased {
			y = npu.Add(y, b.weight(router+".bias", e.count))
		}
		return wide(y)
	})
	weights = b.within(layerName(i, "mlp.route"), "Route", func() *npu.Value {
		scores, merits := npu.Softmax(logits, 1), logits
		if e.sigmoid {
			scores = npu.Sigmoid(logits)
		}
		if e.corrected {
			merits = npu.Add(scores, wide(b.narrow(router+".e_score_correction_bias", e.count)))
		}
		if e.activeSets < e.sets {
			merits = b.withinBestSets(merits)
		}
		ranks := npu.Reshape(b.ranks(merits), -1, 1, e.count)
		// Each reduction has a comparison of its own, with which it shares a kernel.
		inOrder := func(reduce func(*npu.Value, ...int) *npu.Value, x *npu.Value) *npu.Value {
			chosen := npu.Equal(ranks, b.numbers(e.active, 1))
			return npu.Reshape(reduce(npu.Where(chosen, x, b.zero(x.DType())), 2), -1, e.active)
		}
		choices = inOrder(npu.ReduceMax, b.numbers(e.count)) // an expert even if scores of NaN share a rank
		weights := inOrder(npu.ReduceSum, npu.Reshape(scores, -1, 1, e.count))
		if e.normalized {
			total := npu.ReduceSum(weights, 1)
			if e.sigmoid { // all of them may be 0
				total = npu.Add(total, b.g.Scalar(npu.F32, 1e-20))
			}
			weights = npu.Div(weights, total)
		}
		return npu.Reshape(b.rounded(times(weights, e.scale)), -1, e.active, 1)
	})
	return choices, weights
}

// sortChoices is [npu.SortChoices], which runs on the host. A few choices with a block each need only be dealt to
// their groups, which comparisons can do. One that overflows then gets a row past the last, which fails the run.
func (b *builder) sortChoices(choices *npu.Value, room npu.Blocks) (ids, tokens, rows *npu.Value) {
	const mostComparisons = 1 << 18
	n, blocks := choices.Shape().Len(), room.Groups*room.Count
	if room.Rows > 1 || n*max(n, blocks) > mostComparisons {
		return npu.SortChoices(choices, room)
	}
	number := func(x int) *npu.Value { return b.g.Scalar(npu.I32, float64(x)) }
	experts, each := npu.Reshape(choices, n), number(room.Experts/room.Groups)
	group := npu.Div(experts, each)
	before := npu.Where(npu.Equal(group, npu.Reshape(group, n, 1)), npu.Cast(b.earlier(n), npu.I32), b.zero(npu.I32))
	turn := npu.Reshape(npu.ReduceSum(before, 1), n)
	rows = npu.Where(npu.Less(turn, number(room.Count)), npu.Add(npu.Mul(group, number(room.Count)), turn), number(blocks))
	byBlock := func(x *npu.Value, shape ...int) *npu.Value {
		return npu.Reshape(npu.ReduceMax(npu.Where(npu.Equal(rows, b.numbers(blocks, 1)), x, b.zero(npu.I32)), 1), shape...)
	}
	ids = byBlock(npu.Sub(experts, npu.Mul(group, each)), room.Groups, room.Count)
	if n > width(choices) {
		tokens = byBlock(npu.Div(b.numbers(n), number(width(choices))), room.Groups, room.Count, 1)
	}
	return ids, tokens, npu.Reshape(rows, choices.Shape()...)
}

// withinBestSets gives -Inf to the experts outside a token's best sets. A set's merit is the sum of its best two.
func (b *builder) withinBestSets(merits *npu.Value) *npu.Value {
	e := b.experts
	best := func(n int, merits *npu.Value) *npu.Value {
		return npu.Less(b.ranks(merits), b.g.Scalar(npu.I32, float64(n)))
	}
	bySet := npu.Reshape(merits, -1, e.count/e.sets)
	ofSets := npu.Reshape(npu.ReduceSum(npu.Where(best(2, bySet), bySet, b.zero(npu.F32)), 1), -1, e.sets)
	return npu.Reshape(npu.Where(npu.Reshape(best(e.activeSets, ofSets), -1, 1), bySet, b.g.Scalar(npu.F32, math.Inf(-1))), -1, e.count)
}

// ranks counts, for each element of a matrix, those of its row that are larger, or equal and earlier.
func (b *builder) ranks(x *npu.Value) *npu.Value {
	n := width(x)
	own, other := npu.Reshape(x, -1, n, 1), npu.Reshape(x, -1, 1, n)
	ahead := npu.Where(npu.Equal(other, own), b.earlier(n), npu.Less(own, other))
	return npu.Reshape(npu.ReduceSum(npu.Cast(ahead, npu.I32), 2), -1, n)
}

// once returns a constant that all layers share.
func (b *builder) once(name string, build func() *npu.Value) *npu.Value {
	if b.declared[name] == nil {
		b.declared[name] = build()
	}
	return b.declared[name]
}

// numbers counts from 0 through a shape, in I32, which vector units have.
func (b *builder) numbers(shape ...int) *npu.Value {
	return b.once(fmt.Sprint("numbers", shape), func() *npu.Value { return npu.Reshape(npu.Cast(b.count(npu.Shape(shape).Len()), npu.I32), shape...) })
}

// earlier says whether each column of a square comes before each row.
func (b *builder) earlier(n int) *npu.Value {
	return b.once(fmt.Sprint("earlier", n), func() *npu.Value { return npu.Less(b.numbers(n), b.numbers(n, 1)) })
}

func (b *builder) zero(dtype npu.DType) *npu.Value {
	return b.once(fmt.Sprint("zero ", dtype), func() *npu.Value { return b.g.Scalar(dtype, 0) })
}
