package ref

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// run is one loop over elements, with the distance between them.
type run struct{ size, stride int }

// strided is a tensor whose elements may lie in any order, so that views move
// nothing. An axis is a nest of runs, outermost first, and has none if its size
// is 1. A type of 4 bits is held in one of 8.
type strided struct {
	dtype  npu.DType
	store  *storage
	offset int
	axes   [][]run
}

// storage is the memory under strided tensors.
type storage struct {
	data     []byte
	holders  int
	reusable bool // it belongs to the evaluator, and no result or cache has it
}

func held(dtype npu.DType) npu.DType {
	switch {
	case dtype.Bits() != 4:
		return dtype
	case dtype.IsFloat():
		return npu.E4M3
	}
	return npu.I8
}

func over(t *npu.Tensor) strided {
	return laidOut(t.DType(), &storage{data: signedBytes(t)}, t.Shape(), ascending(len(t.Shape())))
}

// laidOut fills store densely, with the axes nested in the given order.
func laidOut(dtype npu.DType, store *storage, shape npu.Shape, order []int) strided {
	x, stride := strided{dtype: dtype, store: store, axes: make([][]run, len(shape))}, 1
	for _, a := range slices.Backward(order) {
		x.axes[a] = oneRun(shape[a], stride)
		stride *= shape[a]
	}
	return x
}

func oneRun(size, stride int) []run {
	if size == 1 {
		return nil
	}
	return []run{{size, stride}}
}

func ascending(n int) []int {
	values := memory.Must[int](n)
	for i := range values {
		values[i] = i
	}
	return values
}

func (x strided) width() int { return held(x.dtype).Bytes(1) }

func (x strided) shape() npu.Shape { return append(npu.Shape{}, lists.Map(x.axes, count)...) }

func count(runs []run) int {
	n := 1
	for _, r := range runs {
		n *= r.size
	}
	return n
}

// step is the distance between the first two elements of an axis; 0 if it has one.
func (x strided) step(axis int) int {
	if runs := x.axes[axis]; len(runs) > 0 {
		return runs[len(runs)-1].stride
	}
	return 0
}

// order lists the axes as they nest in memory, outermost first.
func (x strided) order() []int {
	order := ascending(len(x.axes))
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(uint(x.step(b)-1), uint(x.step(a)-1)) // an axis that does not move goes outside
	})
	return order
}

// nest returns the runs that walk the given axes, merged where one can do for two.
func (x strided) nest(axes []int) []run {
	var nest []run
	for _, a := range axes {
		for _, r := range x.axes[a] {
			if last := len(nest) - 1; last >= 0 && nest[last].stride == r.size*r.stride {
				nest[last] = run{nest[last].size * r.size, r.stride}
			} else {
				nest = append(nest, r)
			}
		}
	}
	return nest
}

// offsets lists the distance of each element of a nest from its first.
func offsets(nest []run) []int {
	list, done := memory.Must[int](count(nest)), 1
	for _, r := range slices.Backward(nest) {
		rest := list[done : done*r.size]
		for i := range rest {
			rest[i] = list[i] + r.stride
		}
		done *= r.size
	}
	return list
}

// locate returns the distance of element i of a nest from its first.
func locate(nest []run, i int) (offset int) {
	for _, r := range slices.Backward(nest) {
		offset, i = offset+i%r.size*r.stride, i/r.size
	}
	return offset
}

// read returns elements lo to hi of a nest that starts at x's first: in place
// if they are neighbours, and otherwise copied to scratch.
func (x strided) read(nest []run, lo, hi int, scratch []byte) []byte {
	width, inner, outer := x.width(), run{1, 1}, nest
	if last := len(nest) - 1; last >= 0 {
		inner, outer = nest[last], nest[:last]
	}
	scratch = scratch[:(hi-lo)*width]
	for rest, row, column := scratch, lo/inner.size, lo%inner.size; len(rest) > 0; row, column = row+1, 0 {
		first, size := x.offset+locate(outer, row)+column*inner.stride, min(len(rest), (inner.size-column)*width)
		if inner.stride == 1 && size == len(scratch) {
			return x.store.data[first*width:][:size]
		}
		copyRun(rest[:size], x.store.data, width, first, inner.stride)
		rest = rest[size:]
	}
	return scratch
}

// floats is the memory of F32 elements.
func floats(data []byte) []float32 { return simd.As[float32](data) }
