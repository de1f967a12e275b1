package tflite

import (
	"math/bits"
	"slices"

	"npulab/npu"
	"npulab/npu/models/internal/reading"
)

func slice(n *node) *npu.Value {
	x := n.in(0)
	rank := len(x.Shape())
	starts := n.exactly(1, rank)
	for a, count := range n.exactly(2, rank) {
		if count == -1 {
			count = x.Shape()[a] - starts[a]
		}
		x = reading.Slice(x, a, starts[a], count, 1)
	}
	return x
}

// stridedSlice is NumPy's indexing. Each of its options has a bit for each index.
func stridedSlice(n *node) *npu.Value {
	const fromStart, toEnd, ellipsis, newAxis, dropAxis, endIsOffset = 0, 1, 2, 3, 4, 5
	x, count := n.in(0), min(len(n.constantInts(1)), maxRank)
	starts, ends, steps := n.exactly(1, count), n.exactly(2, count), n.exactly(3, count)
	marked := func(option, i int) bool { return n.options.int(option)>>i&1 != 0 }
	var shape []int
	a := 0
	for i, step := range steps {
		switch {
		case marked(ellipsis, i):
			later := count - 1 - i
			later -= bits.OnesCount(uint(n.options.int(newAxis)>>(i+1)) & (1<<later - 1))
			end := max(a, len(x.Shape())-later)
			shape, a = append(shape, x.Shape()[a:end]...), end
			continue
		case marked(newAxis, i):
			shape = append(shape, 1)
			continue
		case step == 0 || a == len(x.Shape()):
			refuse("its steps %v do not suit an input of shape %v", steps, n.in(0).Shape())
		}
		size := x.Shape()[a]
		first, last := 0, size // what an open start and end stand for
		if step < 0 {
			first, last = size-1, -1
		}
		place := func(index int) int {
			if index < 0 {
				index += size
			}
			return max(min(first, last), min(index, max(first, last)))
		}
		start, end := place(starts[i]), place(ends[i])
		if marked(fromStart, i) {
			start = first
		}
		if marked(toEnd, i) {
			end = last
		} else if n.options.flag(endIsOffset) {
			end = place(start + ends[i])
		}
		taken := 1
		if !marked(dropAxis, i) {
			taken = (end - start + step - max(-1, min(step, 1))) / step
			shape = append(shape, taken)
		}
		if taken < 1 {
			refuse("it leaves nothing of axis %d; empty tensors are not supported", a)
		}
		if step < 0 {
			n.budget.Spend(8 * min(taken, reading.MaxListed))
		}
		x, a = valid(reading.Slice(x, a, start, taken, step)), a+1
	}
	return npu.Reshape(x, append(shape, x.Shape()[a:]...)...)
}

// pads reads a pair for each of some axes, from the first one on, and returns them as [npu.Pad] takes them.
func (n *node) pads(i, first, count, rank int) []int {
	pads := make([]int, 2*rank)
	for j, size := range n.exactly(i, 2*count) {
		if size < 0 {
			refuse("its input %d has the negative size %d", i+1, size)
		}
		pads[j%2*rank+first+j/2] = size
	}
	return pads
}

// zero is the held value that stands for the real 0 in the result.
func (n *node) zero() float64 {
	if t := n.outputs[0]; !n.quantized() || len(t.scales) == 0 {
		return float64(-t.shift())
	}
	return float64(n.format().Zero)
}

func pad(n *node) *npu.Value {
	x, value := n.in(0), n.zero()
	if n.has(2) {
		known := n.budget.Fold(npu.Reshape(n.in(2)))
		if known == nil {
			refuse("the value that it pads with must be a constant")
		}
		value = known.Float64s()[0]
	}
	rank := len(x.Shape())
	return reading.PadOrCrop(x, value, n.pads(1, 0, rank, rank))
}

func mirrorPad(n *node) *npu.Value {
	const repeatsEdge = 0
	x := n.in(0)
	rank, skip := len(x.Shape()), 1-min(n.options.enum(repeatsEdge), 1)
	pads := n.pads(1, 0, rank, rank)
	for a, size := range x.Shape() {
		border := func(first, count int) []*npu.Value {
			if count == 0 {
				return nil
			}
			if count > size-skip {
				refuse("it cannot mirror %d places of axis %d, which has %d", count, a, size)
			}
			n.budget.Spend(8 * count)
			return []*npu.Value{reading.Slice(x, a, first, count, -1)}
		}
		x = reading.Concat(a, slices.Concat(border(pads[a]-1+skip, pads[a]), []*npu.Value{x}, border(size-1-skip, pads[rank+a])))
	}
	return x
}

// blocks returns an image of four axes, and the height and width of a block. A sequence is an image of width 1.
func (n *node) blocks() (x *npu.Value, height, width int, pads []int) {
	x = n.in(0)
	spatial := len(x.Shape()) - 2
	if spatial != 1 && spatial != 2 {
		refuse("its input must have 3 or 4 axes, but has the shape %v", x.Shape())
	}
	sizes := append(n.exactly(1, spatial), 1)
	if slices.Min(sizes) < 1 {
		refuse("its block, %v, is empty", sizes[:spatial])
	}
	if spatial == 1 {
		x = withAxis(x, 2)
	}
	return x, sizes[0], sizes[1], n.pads(2, 1, spatial, 4)
}

// likeInput undoes what [node.blocks] did to a sequence.
func (n *node) likeInput(y *npu.Value) *npu.Value {
	if len(n.in(0).Shape()) == 3 {
		return withoutAxes(y, 2)
	}
	return y
}

// rearranged splits x's axes, permutes them, and joins them again.
func rearranged(x *npu.Value, split, perm, joined []int) *npu.Value {
	return valid(npu.Reshape(npu.Transpose(npu.Reshape(x, split...), perm...), joined...))
}

func spaceToBatch(n *node) *npu.Value {
	x, h, w, pads := n.blocks()
	x = reading.PadOrCrop(x, n.zero(), pads)
	s := x.Shape()
	return n.likeInput(rearranged(x, []int{s[0], s[1] / h, h, s[2] / w, w, s[3]}, []int{2, 4, 0, 1, 3, 5}, []int{-1, s[1] / h, s[2] / w, s[3]}))
}

func batchToSpace(n *node) *npu.Value {
	x, h, w, crops := n.blocks()
	s := x.Shape()
	for i := range crops {
		crops[i] = -crops[i]
	}
	return n.likeInput(reading.Crop(rearranged(x, []int{h, w, -1, s[1], s[2], s[3]}, []int{2, 3, 0, 4, 1, 5}, []int{-1, s[1] * h, s[2] * w, s[3]}), crops))
}

func (n *node) blockSize() int {
	size := n.options.int(0)
	if size < 1 {
		refuse("its block size is %d, but must be positive", size)
	}
	return size
}

func spaceToDepth(n *node) *npu.Value {
	s, b := n.ofRank(0, 4).Shape(), n.blockSize()
	return rearranged(n.in(0), []int{s[0], s[1] / b, b, s[2] / b, b, s[3]}, []int{0, 1, 3, 2, 4, 5}, []int{s[0], s[1] / b, s[2] / b, -1})
}

func depthToSpace(n *node) *npu.Value {
	s, b := n.ofRank(0, 4).Shape(), n.blockSize()
	return rearranged(n.in(0), []int{s[0], s[1], s[2], b, b, -1}, []int{0, 1, 3, 2, 4, 5}, []int{s[0], s[1] * b, s[2] * b, -1})
}
