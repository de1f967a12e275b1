package tile

import (
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
)

type box = [MaxRank]int

// corners walks a call on each loop's first and last iterations, where expressions, being linear, are at their extremes.
type corners struct {
	*Kernel
	call *Call
	env  Env
	// filled is how far writes have reached into each tile, on each axis.
	filled []box
}

func verifyExtents(k *Kernel, call *Call) error {
	c := corners{k, call, Env{Sizes: call.Sizes}, make([]box, len(k.Tiles))}
	return c.body(k.Body, 0)
}

func (c *corners) body(body []Stmt, depth int) error {
	for i := range body {
		s := &body[i]
		var err error
		switch s.Kind {
		case Do:
			if err = c.op(s.Op); err != nil {
				err = c.blame(s, err)
			}
		case For:
			err = c.loop(s, depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *corners) loop(s *Stmt, depth int) (err error) {
	last := c.env.TripCount(s.Loop) - 1
	if last < 0 {
		return c.blame(s, errors.New("it has no iterations"))
	}
	// The last full trip counts too.
	for iteration := 0; iteration <= last && err == nil; iteration = max(iteration+1, last-1) {
		c.env.Enter(s.Loop, depth, iteration)
		err = c.body(s.Body, depth+1)
	}
	return err
}

func (c *corners) op(op *Op) error {
	var extents []box
	for _, r := range append([]Ref{op.Out}, op.In...) {
		if err := c.inBounds(r); err != nil {
			return err
		}
		extents = append(extents, c.env.Box(r.Extent, 1))
	}
	for i, want := range wantedExtents(op, extents) {
		if got := extents[i]; got != want {
			r := append([]Ref{op.Out}, op.In...)[i]
			name, _ := c.operand(r)
			return fmt.Errorf("extents disagree: it takes %v of %s, where the other operands call for %v", npu.Shape(got[:]), name, npu.Shape(want[:]))
		}
	}
	for _, r := range op.reads() {
		for a, end := range c.reach(r) {
			if !r.Global && end > c.filled[r.ID][a] {
				return fmt.Errorf("it reads %d elements into axis %d of tile %s, of which %d are written",
					end, a-MaxRank+len(r.Origin), c.Tiles[r.ID].Name, c.filled[r.ID][a])
			}
		}
	}
	c.fill(op.Out)
	return nil
}

func (c *corners) operand(r Ref) (string, *Layout) {
	if r.Global {
		return c.Params[r.ID].Name, &c.call.Args[r.ID].Layout
	}
	return c.Tiles[r.ID].Name, &c.Tiles[r.ID].Layout
}

func (c *corners) inBounds(r Ref) error {
	name, l := c.operand(r)
	if len(r.Origin) != len(l.Axes) {
		return fmt.Errorf("the view for %s has rank %d, not %d", name, len(l.Axes), len(r.Origin))
	}
	for a, size := range l.Shape() {
		if from, n := c.env.Eval(r.Origin[a]), c.env.Eval(r.Extent[a]); from < 0 || n < 1 || n > size-from {
			return fmt.Errorf("out of bounds: it takes %d elements from index %d on axis %d of %s, which has %d", n, from, a, name, size)
		}
	}
	return nil
}

func (c *corners) reach(r Ref) box {
	end := c.env.Box(r.Origin, 0)
	for a, extent := range c.env.Box(r.Extent, 1) {
		end[a] += extent
	}
	return end
}

func (c *corners) fill(r Ref) {
	if r.Global {
		return
	}
	end := c.reach(r)
	for a, origin := range r.Origin {
		// The walk skips iterations, so a write that moves with a loop counts for its whole axis.
		if slices.ContainsFunc(origin.Terms, func(t Term) bool { return t.Kind == IndexVar }) {
			end[MaxRank-len(r.Origin)+a] = c.Tiles[r.ID].Layout.Axes[a].Size
		}
	}
	for a := range end {
		c.filled[r.ID][a] = max(c.filled[r.ID][a], end[a])
	}
}

// wantedExtents takes those of the result and the inputs, and returns what they should be.
func wantedExtents(op *Op, got []box) []box {
	want, out := slices.Clone(got), got[0]
	switch op.Kind {
	case Copy:
		want[1] = out
	case Reduce:
		want[0] = box{got[1][0], got[1][1], 1}
	case MatMul:
		batch, m, n, k := out[0], out[1], out[2], got[1][2]
		want[1], want[2] = box{batch, m, k}, box{batch, k, n}
		if op.Group > 0 {
			want[3] = box{batch, (k + op.Group - 1) / op.Group, n}
		}
	case Apply:
		for i, shape := range op.Shapes {
			want[i] = box{1, 1, shape.Len()}
		}
	case Rows:
		return op.RowsExtents(got)
	case Map:
		for i := range want {
			for a, extent := range got[i] {
				if extent != 1 {
					want[i][a] = out[a]
				}
			}
		}
	}
	return want
}
