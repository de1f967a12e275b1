package tile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
)

type box = [MaxRank]int

// BoundsError is an access outside a view or a tile.
type BoundsError struct {
	error
	Call *Call
	Ref  *Ref
	Env  Env
}

// extents verifies one call of a kernel whose form is right.
type extents struct {
	*Kernel
	call *Call
	env  Env
	// filled is how far writes have reached into each tile, on each axis.
	filled    []box
	unwritten error
	got, want []box // of the operation in hand: its result, then its operands
}

func verifyExtents(k *Kernel, call *Call) error {
	c := &extents{Kernel: k, call: call, env: Env{Sizes: call.Sizes}, filled: make([]box, len(k.Tiles))}
	err := c.env.Corners(k.Body, func(s *Stmt) error {
		if s.Kind == For {
			return c.blame(s, errors.New("it has no iterations"))
		}
		if err := c.op(s.Op); err != nil {
			return c.blame(s, err)
		}
		c.follow(s)
		return nil
	})
	return cmp.Or(err, c.unwritten)
}

func (c *extents) op(op *Op) error {
	c.got = c.got[:0]
	for r := range op.Refs() {
		if err := c.inBounds(r, op.checksAtRunTime(r)); err != nil {
			return err
		}
		c.got = append(c.got, c.env.Box(r.Extent, 1))
	}
	c.want = append(c.want[:0], c.got...)
	wantedExtents(op, c.want)
	for i, want := range c.want {
		if c.got[i] != want {
			name, _ := c.operand(slices.Collect(op.Refs())[i])
			return fmt.Errorf("extents disagree: it takes %v of %s, where the other operands call for %v", npu.Shape(c.got[i][:]), name, npu.Shape(c.want[i][:]))
		}
	}
	return nil
}

// follow holds an operation's reads to what has been written, and notes its write.
func (c *extents) follow(s *Stmt) {
	for _, r := range s.Op.reads() {
		for a := 0; !r.Global && c.unwritten == nil && a < len(r.Origin); a++ {
			if end := c.end(&r, a); end > c.filled[r.ID][a] {
				c.unwritten = c.blame(s, unwritten("it reads %d elements into axis %d of %s, of which %d are written",
					end, a, c.title("tile", c.Tiles[r.ID].Name), c.filled[r.ID][a]))
			}
		}
	}
	out := &s.Op.Out
	for a := 0; !out.Global && a < len(out.Origin); a++ {
		end := c.end(out, a)
		// The walk skips iterations, so a write that moves with a loop counts for its whole axis.
		if slices.ContainsFunc(out.Origin[a].Terms, Term.Moves) {
			end = c.Tiles[out.ID].Layout.Axes[a].Size
		}
		c.filled[out.ID][a] = max(c.filled[out.ID][a], end)
	}
}

func (c *extents) end(r *Ref, axis int) int {
	return c.env.Eval(r.Origin[axis]) + c.env.Eval(r.Extent[axis])
}

func (c *extents) operand(r *Ref) (string, *Layout) {
	if r.Global {
		return c.Params[r.ID].Name, &c.call.Args[r.ID].Layout
	}
	return c.Tiles[r.ID].Name, &c.Tiles[r.ID].Layout
}

func (c *extents) inBounds(r *Ref, mayLeave bool) error {
	name, l := c.operand(r)
	if len(r.Origin) != len(l.Axes) {
		return fmt.Errorf("the view for %s has rank %d, not %d", name, len(l.Axes), len(r.Origin))
	}
	for a := range l.Axes {
		from, n, size := c.env.Eval(r.Origin[a]), c.env.Eval(r.Extent[a]), l.Axes[a].Size
		if a == 0 && r.Global && c.Params[r.ID].PickedBy != "" {
			if size = c.CountPicks(c.call, r.ID); n > 1 {
				return fmt.Errorf("it takes %d picks of %s at once, and each has an address of its own", n, name)
			}
		}
		if n < 1 || !mayLeave && (from < 0 || n > size-from) {
			err := fmt.Errorf("out of bounds: it takes %d elements from index %d on axis %d of %s, which has %d", n, from, a, name, size)
			return &BoundsError{err, c.call, r, c.env}
		}
	}
	return nil
}

// wantedExtents takes those of the result and the operands, and changes them to what they should be.
func wantedExtents(op *Op, e []box) {
	// An operand's axis of extent 1 is repeated.
	broadcast := func(i int, to box) {
		for a := range to {
			if i == 0 || e[i][a] != 1 {
				e[i][a] = to[a]
			}
		}
	}
	switch out := e[0]; op.Kind {
	case Copy:
		if op.Pick != nil {
			pickExtents(op, e)
		} else {
			e[1] = out
		}
	case Transpose:
		e[1] = box{out[0], out[2], out[1]}
	case Reduce:
		e[0] = box{e[1][0], e[1][1], 1}
	case MatMul:
		batch, m, n, k := out[0], out[1], out[2], e[1][2]
		e[1], e[2] = box{batch, m, k}, box{batch, k, n}
		if op.Group > 0 {
			groups := layout.CeilDiv(k, op.Group)
			copy(e[3:], []box{{batch, groups, n}, {batch, m, groups}})
		}
	case Apply:
		for i, shape := range op.Shapes {
			e[i] = box{1, 1, shape.Len()}
		}
	case Rows:
		for i, shape := range op.Shapes {
			broadcast(i, box{1, out[1], shape.Len()})
		}
	case Map:
		for i := range e {
			broadcast(i, out)
		}
	}
}
