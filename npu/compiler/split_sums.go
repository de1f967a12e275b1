package compiler

import (
	"sync"

	"npulab/npu"
	"npulab/npu/precision"
)

// splitSums follows fuse-attention, which takes long rows of scores in blocks of its own.
func splitSums(c *compilation) (err error) {
	caster := sync.OnceValue(c.newCaster)
	c.Graph, err = precision.SplitSums(c.Graph, func(dot *npu.Value, in []*npu.Value) *npu.Value { return caster().dot(dot, in) })
	c.sunk = c.Graph
	return err
}
