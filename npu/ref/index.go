package ref

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// Index is NumPy's x[...]. Each item is an integer, an array of integers, a
// Bool mask, or a string of subscripts as Python writes them:
//
//	ref.Index(x, "1:, ::-1")          // x[1:, ::-1]
//	ref.Index(x, i, "..., None")      // x[i, ..., None]
//	ref.Index(x, ":", []int{2, 0})    // x[:, [2, 0]]
//	ref.Index(x, ref.Greater(x, 0))   // x[x > 0]
func Index(x any, index ...any) *npu.Tensor {
	const c call = "Index"
	t := c.array(x)
	s := c.selection(t.Shape(), index)
	out, src, width := c.zeros(held(t.DType()), s.shape), signedBytes(t), held(t.DType()).Bytes(1)
	s.each(func(i, offset int) { copy(out.Bytes()[i*width:][:width], src[offset*width:]) })
	return c.cast(out, t.DType())
}

// Replace returns a copy of x after NumPy's x[index] = value.
func Replace(x, value any, index ...any) *npu.Tensor {
	const c call = "Replace"
	t := c.array(x)
	s, width := c.selection(t.Shape(), index), held(t.DType()).Bytes(1)
	src := signedBytes(c.broadcastTo(c.convert(value, c.array(value), t.DType()), s.shape))
	out := c.zeros(held(t.DType()), t.Shape())
	copy(out.Bytes(), signedBytes(t))
	s.each(func(i, offset int) { copy(out.Bytes()[offset*width:][:width], src[i*width:]) })
	return c.cast(out, t.DType())
}

// subscript is one item of an index. With no field set it is an ellipsis.
type subscript struct {
	bounds  []string // of a slice
	array   *npu.Tensor
	newAxis bool
}

func (s subscript) ellipsis() bool { return s.bounds == nil && s.array == nil && !s.newAxis }

// axes returns how many of the tensor's axes s takes.
func (s subscript) axes() int {
	switch {
	case s.array != nil && s.array.DType() == npu.Bool:
		return len(s.array.Shape())
	case s.array != nil || s.bounds != nil:
		return 1
	}
	return 0
}

func (c call) subscripts(index []any) (list []subscript) {
	for _, item := range index {
		text, isText := item.(string)
		if !isText {
			t := c.array(item)
			if t.DType().IsFloat() {
				c.fail("an index must hold integers or bools, not %v", t.DType())
			}
			list = append(list, subscript{array: t})
			continue
		}
		for word := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(text), ","), ",") {
			switch word = strings.TrimSpace(word); {
			case word == "...":
				list = append(list, subscript{})
			case strings.EqualFold(word, "None") || strings.EqualFold(word, "newaxis"):
				list = append(list, subscript{newAxis: true})
			case strings.Count(word, ":") == 1 || strings.Count(word, ":") == 2:
				list = append(list, subscript{bounds: strings.Split(word+":", ":")})
			default:
				list = append(list, subscript{array: Array(c.integer(word))})
			}
		}
	}
	return list
}

func (c call) integer(word string) int {
	n, err := strconv.Atoi(strings.TrimSpace(word))
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		c.fail("%q is not an integer, start:stop:step, ... or None; give a variable or a list as an argument of its own", word)
	}
	return max(-1<<62, min(n, 1<<62))
}

// span returns the indices that a slice takes from an axis.
func (c call) span(bounds []string, size int) (indices []int) {
	given := func(i int) bool { return strings.TrimSpace(bounds[i]) != "" }
	step := 1
	if given(2) {
		if step = c.integer(bounds[2]); step == 0 {
			c.fail("a slice's step cannot be 0")
		}
	}
	least, most, ends := 0, size, [2]int{0, size}
	if step < 0 {
		least, most, ends = -1, size-1, [2]int{size - 1, -1}
	}
	for i := range ends {
		if given(i) {
			if ends[i] = c.integer(bounds[i]); ends[i] < 0 {
				ends[i] += size
			}
			ends[i] = max(least, min(ends[i], most))
		}
	}
	if distance := ends[1] - ends[0]; distance != 0 && distance > 0 == (step > 0) {
		indices = memory.Must[int]((distance-cmp.Compare(step, 0))/step + 1)
	}
	for i := range indices {
		indices[i] = ends[0] + i*step
	}
	return indices
}

// selection is the elements at each sum of one offset from every table, in row-major order.
type selection struct {
	shape  npu.Shape
	tables [][]int
}

func (s selection) each(visit func(i, offset int)) {
	i := 0
	var walk func(tables [][]int, offset int)
	walk = func(tables [][]int, offset int) {
		if len(tables) == 0 {
			visit(i, offset)
			i++
			return
		}
		for _, step := range tables[0] {
			walk(tables[1:], offset+step)
		}
	}
	if s.shape.Len() > 0 {
		walk(s.tables, 0)
	}
}

func (c call) selection(shape npu.Shape, index []any) (s selection) {
	list, taken, ellipses := c.subscripts(index), 0, 0
	for _, sub := range list {
		if taken += sub.axes(); sub.ellipsis() {
			ellipses++
		}
	}
	switch {
	case taken > len(shape):
		c.fail("%d indices are too many for shape %v", taken, shape)
	case ellipses > 1:
		c.fail("an index can have only one ...")
	case ellipses == 0:
		list = append(list, subscript{})
	}
	axis := 0
	keep := func(bounds ...string) {
		table := c.span(bounds, shape[axis])
		for i := range table {
			table[i] *= shape[axis+1:].Len()
		}
		s.shape, s.tables, axis = append(s.shape, len(table)), append(s.tables, table), axis+1
	}
	// Arrays broadcast together. Their axes take their place if they are neighbours, and otherwise come first.
	var picked *npu.Tensor
	place := 0
	for i, sub := range list {
		switch {
		case sub.newAxis:
			s.shape, s.tables = append(s.shape, 1), append(s.tables, []int{0})
		case sub.bounds != nil:
			keep(sub.bounds...)
		case sub.ellipsis():
			for range len(shape) - taken {
				keep("", "", "")
			}
		case picked == nil:
			picked, place, axis = c.offsetsOf(sub.array, shape, axis), len(s.shape), axis+sub.axes()
		default:
			picked, axis = c.arithmetic(addition, picked, c.offsetsOf(sub.array, shape, axis)), axis+sub.axes()
			if list[i-1].array == nil {
				place = 0
			}
		}
	}
	if picked != nil {
		table := memory.Must[int](picked.Len())
		for i, offset := range simd.As[int64](picked.Bytes()) {
			table[i] = int(offset)
		}
		s.shape, s.tables = slices.Insert(s.shape, place, picked.Shape()...), slices.Insert(s.tables, place, table)
	}
	return s
}

// offsetsOf turns indices or a mask, from the given axis of shape on, into offsets.
func (c call) offsetsOf(index *npu.Tensor, shape npu.Shape, axis int) *npu.Tensor {
	values := integers(index)
	if own := index.Shape(); index.DType() == npu.Bool {
		if !slices.EqualFunc(own, shape[axis:axis+len(own)], func(mask, size int) bool { return mask == size || mask == 0 }) {
			c.fail("a mask of shape %v does not fit shape %v from axis %d on", own, shape, axis)
		}
		list := values[:0]
		for i, v := range values {
			if v != 0 {
				list = append(list, int64(i*shape[axis+len(own):].Len()))
			}
		}
		return Array(list)
	}
	out, size := c.zeros(npu.I64, index.Shape()), int64(shape[axis])
	for i, v := range values {
		if v < -size || v >= size || v < 0 && index.DType() == npu.U64 {
			c.fail("index %d is out of range for axis %d of %v", v, axis, shape)
		}
		putInteger(npu.I64, out.Bytes(), i, (v+size)%size*int64(shape[axis+1:].Len()))
	}
	return out
}
