package layout

import (
	"slices"

	"npulab/npu"
)

// Region is a box of elements in storage. Its layout has three axes.
type Region struct {
	Data   []byte
	DType  npu.DType
	Layout *Layout
	Panels bool // the result of Layout.IsPanels, which is too slow to ask for each tile
	Origin [3]int
	Extent [3]int
}

// Whole returns the region of all of a layout, which gains leading axes if it has fewer than three.
func Whole(data []byte, dtype npu.DType, l Layout) Region {
	l.Axes = append(slices.Repeat([]Axis{{Size: 1}}, 3-len(l.Axes)), l.Axes...)
	return Region{Data: data, DType: dtype, Layout: &l, Panels: l.IsPanels(dtype.Bits()), Extent: [3]int(l.Shape())}
}

// Len returns the number of elements in the box.
func (r *Region) Len() int { return r.Extent[0] * r.Extent[1] * r.Extent[2] }

// Rows returns where the box's first matrix starts and how far apart its rows are,
// in elements, if each row is contiguous and the rows are evenly spaced.
func (r *Region) Rows() (start, stride int, ok bool) {
	start, strides, ok := r.Strides()
	if stride = strides[1]; r.Extent[1] == 1 {
		stride = r.Extent[2]
	}
	return start, stride, ok && (strides[2] == 1 || r.Extent[2] == 1) && stride >= r.Extent[2]
}
