package compiler

import (
	"npulab/internal/precision"
	"npulab/npu"
)

// splitSums follows fuse-attention, which takes long rows of scores in blocks of its own.
func splitSums(c *compilation) (err error) {
	c.Graph, err = precision.SplitSums(c.Graph, func(dot *npu.Value, in []*npu.Value) *npu.Value {
		if part := castDot(c.machine, dot, in); part != nil {
			return part
		}
		return npu.Dot(in[0], in[1], nil, 0)
	})
	c.sunk = c.Graph
	return err
}
