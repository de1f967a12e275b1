package timing

import (
	"slices"

	"npulab/npu/tile"
)

// shareAmongUnits shortens an operation to the time of one unit's share, on the axis of the result where that is least.
// No sum is cut, so values do not change. Its work and its traffic stay those of the whole.
func (s *site) shareAmongUnits(c *cost, op *tile.Op) {
	var part cost
	box, ways := s.env.Box(op.Out.Extent, 1), 1+len(op.Sharers)
	if group := c.unit.Group; slices.Contains(op.Sharers, op.Unit) {
		ways = len(op.Sharers) * group.Copies / group.Parent.Copies
	}
	for fromEnd := range op.Out.Extent {
		// A cut across rows would add bursts, and a user's kernel needs its rows whole.
		acrossRows := fromEnd == 0 && (op.Kind == tile.Rows || op.Kind == tile.Copy && box[0]*box[1] > 1)
		if acrossRows || op.Kind == tile.Transpose || box[tile.MaxRank-1-fromEnd] == 1 {
			continue
		}
		s.cost(&part, shareOf(op, fromEnd, ways))
		if max(part.compute, part.transfer) < max(c.compute, c.transfer) {
			c.compute, c.transfer = part.compute, part.transfer
		}
	}
}

// shareOf returns the largest share of an operation that is cut so many ways on one axis, counted from the last.
func shareOf(op *tile.Op, fromEnd, ways int) *tile.Op {
	share := *op
	share.Sharers, share.In = nil, slices.Clone(op.In)
	cut := func(ref *tile.Ref) {
		if a := len(ref.Extent) - 1 - fromEnd; a >= 0 {
			ref.Extent = slices.Clone(ref.Extent)
			ref.Extent[a].Div = max(ref.Extent[a].Div, 1) * ways
		}
	}
	cut(&share.Out)
	for i := range share.In {
		// A product's left operand and its scales have the result's rows, and the right ones its columns.
		if left := i == 0 || i == 3; op.Kind != tile.MatMul || fromEnd == 2 || left == (fromEnd == 1) {
			cut(&share.In[i])
		}
	}
	return &share
}
