package timing

import (
	"slices"

	"npulab/npu/tile"
)

// A pick is a descriptor for each set of indices, which the unit reads on chip before it moves that piece. Indices might
// be neighbours or repeat, and a mask might hide all, but cycles do not depend on data: each piece pays for its own bursts.

// pieces returns how many descriptors a pick takes, and the part of the parameter's box that each one covers.
func (s *site) pieces(c *cost, op *tile.Op) (count int, piece [tile.MaxRank]int) {
	param, _ := op.Ends()
	counts := [tile.MaxRank]int{1, 1, 1}
	piece = s.extent(c, param)
	for i := range op.Pick.Axes {
		for a, n := range op.Pick.Seen(s.extent(c, &op.In[1+i])) {
			if n > 1 {
				counts[a], piece[a] = n, 1
			}
		}
	}
	return counts[0] * counts[1] * counts[2], piece
}

// pickCost takes the accesses of a plain copy of the same boxes, and makes them and the transfer those of the pick.
func (s *site) pickCost(c *cost, op *tile.Op) {
	param, _ := op.Ends()
	count, piece := s.pieces(c, op)
	far := s.accessOf(c, param, piece)
	far.bytes, far.billed, far.rows, far.padded = count*far.bytes, count*far.billed, count*far.rows, count*far.padded
	c.accesses[slices.Index([]*tile.Ref{&op.Out, &op.In[0]}, param)] = far
	extra := 0.0
	if len(op.In) > 1 {
		extra = float64(count) * c.route.IndexCycles
	}
	if op.Pick.Masked { // it passes through the unit beside the data, and enables its bytes
		extra += float64(c.accesses[len(op.In)].bytes) / c.route.Rate.PerCycle(s.machine.ClockMHz)
	}
	c.transfer = s.copyCycles(c.route, c.accesses[1], c.accesses[0]) + ceilCycles(extra)
	if op.Pick.Combine != "" { // the memory reads each line before it writes it
		c.accesses = append(c.accesses, far)
		c.latency += Cycles(far.readLatency())
	}
}
