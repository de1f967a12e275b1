package pccx

import (
	"maps"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// arrayAlign keeps an array that is placed anywhere on a burst of its own.
const arrayAlign = 64

// ddr is the host's memory, and the arrays that descriptors name. Its methods abort on a fault.
type ddr struct {
	capacity int
	data     []byte
	arrays   map[string]*array
	copier   layout.Copier
}

// reserve makes the bytes up to end exist.
func (d *ddr) reserve(end int) {
	if end > d.capacity {
		abort.Withf("it ends at address %#x, past the %v of global memory", end, devices.Size(d.capacity))
	}
	if end > cap(d.data) {
		room := abort.Must(npu.Zeros(npu.U8, min(end+end/8, d.capacity)))
		d.data = append(room.Bytes()[:0], d.data...)
	}
	d.data = d.data[:max(end, len(d.data))]
}

// declare gives a name to an array, and places it if it has no address.
func (d *ddr) declare(a array) *array {
	lo, hi := a.layout.Span()
	if lo < 0 {
		abort.Withf("the layout reaches %d elements before its start", -lo)
	}
	if old := d.arrays[a.name]; a.addr == anywhere && old != nil && old.dtype == a.dtype && old.layout.String() == a.layout.String() {
		return old
	}
	if a.addr == anywhere {
		a.addr = layout.RoundUp(len(d.data), arrayAlign)
	}
	d.reserve(a.addr + a.dtype.Bytes(hi))
	d.arrays[a.name] = &a
	return &a
}

// view is a part, with its name looked up.
type view struct {
	*array         // nil for a number
	number         float64
	origin, extent [tile.MaxRank]int
}

func (d *ddr) resolve(p part) view {
	v := view{number: p.number, extent: [3]int{1, 1, 1}}
	if p.name == "" {
		return v
	}
	if v.array = d.arrays[p.name]; v.array == nil {
		abort.Withf("there is no array %q%s; declare it with .array, or write it with the driver", p.name, spell.Hint(p.name, slices.Sorted(maps.Keys(d.arrays))))
	}
	shape := v.layout.Shape()
	if p.box != nil && len(p.box) != len(shape) {
		abort.Withf("%v needs a range for each axis of %v", p, npu.Shape(shape))
	}
	for a, size := range shape {
		s := span{0, size}
		if p.box != nil {
			s = p.box[a]
		}
		if s.hi > size {
			abort.Withf("%v reaches outside %v", p, npu.Shape(shape))
		}
		axis := tile.MaxRank - len(shape) + a
		v.origin[axis], v.extent[axis] = s.lo, s.hi-s.lo
	}
	return v
}

func (v view) len() int { return v.extent[0] * v.extent[1] * v.extent[2] }

func (v view) elementType() npu.DType {
	if v.array == nil {
		return npu.BF16
	}
	return v.dtype
}

func (d *ddr) region(v view) layout.Region {
	if v.array == nil {
		data := make([]byte, 2)
		npu.BF16.Encode(data, 0, []float64{v.number})
		return layout.Whole(data, npu.BF16, layout.Dense(1))
	}
	r := layout.Whole(d.data[v.addr:], v.dtype, v.layout)
	r.Origin, r.Extent = v.origin, v.extent
	return r
}

// gather returns a view's elements, row-major.
func (d *ddr) gather(v view, dtype npu.DType) []byte {
	from, to := d.region(v), layout.Whole(make([]byte, dtype.Bytes(v.len())), dtype, layout.Dense(v.extent[:]...))
	d.copier.Copy(&to, &from)
	return to.Data
}

// scatter fills a view from row-major elements of the given extents, of which those that are 1 repeat.
func (d *ddr) scatter(v view, dtype npu.DType, data []byte, extent []int) {
	to, from := d.region(v), layout.Whole(data, dtype, layout.Dense(extent...))
	d.copier.Copy(&to, &from)
}
