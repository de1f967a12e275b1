package rewrite

import (
	"sync"

	"npulab/npu"
	"npulab/npu/precision"
)

// SplitSums writes a very long float sum as a sum of partial sums, so that it keeps its digits.
// It follows [FuseAttention], which takes long rows of scores in blocks of its own.
func SplitSums(g *Graph) error {
	caster := sync.OnceValue(func() *caster { return newCaster(g) })
	return g.Replace(precision.SplitSums(g.Graph, func(dot *npu.Value, in []*npu.Value) *npu.Value { return caster().dot(dot, in) }))
}
