package ref

import (
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
)

func (e *evaluator) view(s *step, x strided) strided {
	axis := s.attrs.Int("axis")
	switch s.Op().Name {
	case "Reshape":
		return e.reshape(x, s.shape)
	case "Transpose":
		return x.transpose(s.attrs.Ints("perm"))
	case "Broadcast":
		return x.broadcast(s.shape)
	case "Pad":
		return e.pad(x, s.shape, s.attrs.Ints("pads"), s.attrs.Float("value"))
	case "Slice":
		return e.evenlySpaced(x, axis).slice(axis, s.attrs.Int("start"), s.shape[axis], s.attrs.Int("step"))
	case "Unfold":
		x = e.evenlySpaced(x, axis)
		windows, window := oneRun(s.shape[axis], x.step(axis)*s.attrs.Int("stride")), oneRun(s.shape[axis+1], x.step(axis)*s.attrs.Int("dilation"))
		x.axes = slices.Concat(x.axes[:axis], [][]run{windows, window}, x.axes[axis+1:])
		return x
	}
	abort.With(errNoRule(s.Value))
	return x
}

func (x strided) transpose(perm []int) strided {
	x.axes = lists.Map(perm, func(a int) []run { return x.axes[a] })
	return x
}

func (x strided) broadcast(shape npu.Shape) strided {
	x.axes = append(make([][]run, len(shape)-len(x.axes), len(shape)), x.axes...)
	for a, runs := range x.axes {
		if len(runs) == 0 {
			x.axes[a] = oneRun(shape[a], 0)
		}
	}
	return x
}

// slice takes part of an axis that has at most one run.
func (x strided) slice(axis, start, size, step int) strided {
	stride := x.step(axis)
	x.offset, x.axes = x.offset+start*stride, slices.Clone(x.axes)
	x.axes[axis] = oneRun(size, step*stride)
	return x
}

// evenlySpaced returns x with at most one run on the axis.
func (e *evaluator) evenlySpaced(x strided, axis int) strided {
	if len(x.axes[axis]) <= 1 {
		return x
	}
	return e.arrange(x, x.order())
}

// reshape distributes x's runs over the new axes. It copies if an axis would end inside a run's step.
func (e *evaluator) reshape(x strided, shape npu.Shape) strided {
	nest, axes := x.nest(ascending(len(x.axes))), make([][]run, len(shape))
	for a, size := range shape {
		for size > 1 {
			switch r := nest[0]; {
			case size%r.size == 0:
				axes[a], nest, size = append(axes[a], r), nest[1:], size/r.size
			case r.size%size == 0:
				nest[0].size /= size
				axes[a], size = append(axes[a], run{size, nest[0].size * r.stride}), 1
			default:
				dense := e.arrange(x, ascending(len(x.axes)))
				return laidOut(x.dtype, dense.store, shape, ascending(len(shape)))
			}
		}
	}
	x.axes = axes
	return x
}

// arrange copies x, with its axes nested in the given order.
func (e *evaluator) arrange(x strided, order []int) strided {
	out := e.allocate(x.dtype, x.shape(), order)
	e.copyInto(out, x)
	return out
}

// tensor returns x in row-major order, and the storage under it, which is x's own if nothing moves.
func (e *evaluator) tensor(x strided) (*npu.Tensor, *storage) {
	shape, rowMajor := x.shape(), ascending(len(x.axes))
	size := shape.Len() * x.width()
	// A small part gets a copy, so that it does not keep the whole alive.
	if nest := x.nest(rowMajor); len(nest) > 1 || len(nest) == 1 && nest[0].stride != 1 || 2*size < len(x.store.data) {
		x = e.arrange(x, rowMajor)
	}
	data := x.store.data[x.offset*x.width():][:size:size]
	if x.dtype.Bits() == 4 {
		data = packNibbles(x.dtype, data)
	}
	return abort.Must(npu.FromBytes(x.dtype, data, shape...)), x.store
}

func (e *evaluator) concat(shape npu.Shape, axis int, in []strided) strided {
	out := e.allocate(in[0].dtype, shape, leadingOrder(in))
	first := 0
	for _, x := range in {
		size := count(x.axes[axis])
		e.copyInto(out.slice(axis, first, size, 1), x)
		first += size
	}
	return out
}

// leadingOrder is the order in memory of the largest of operands of one rank.
// A result that keeps it is made without transposing, so a convolution's
// channels stay last through a whole network. Axes that it lacks go outside.
func leadingOrder(in []strided) []int {
	lead, most := in[0], 0
	for _, x := range in {
		distinct := 1
		for a, runs := range x.axes {
			if x.step(a) != 0 {
				distinct *= count(runs)
			}
		}
		// Of a column and a row, as in a causal mask, the row leads.
		if last := len(x.axes) - 1; distinct > most || distinct == most && last >= 0 && lead.step(last) == 0 && x.step(last) != 0 {
			lead, most = x, distinct
		}
	}
	return lead.order()
}

func (e *evaluator) pad(x strided, shape npu.Shape, pads []int, value float64) strided {
	scalar := abort.Must(npu.FromValues(x.dtype, []float64{value}))
	out := e.allocate(x.dtype, shape, x.order())
	inside, fill := out, over(scalar)
	for a, size := range x.shape() {
		for _, border := range [2][2]int{{0, pads[a]}, {pads[a] + size, pads[len(shape)+a]}} {
			if border[1] > 0 {
				part := inside.slice(a, border[0], border[1], 1)
				e.copyInto(part, fill.broadcast(part.shape()))
			}
		}
		inside = inside.slice(a, pads[a], size, 1)
	}
	e.copyInto(inside, x)
	return out
}
