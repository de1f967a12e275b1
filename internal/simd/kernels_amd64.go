//go:build !noasm

package simd

import "unsafe"

//go:generate go run -C gen . ../kernels_amd64.s ../stubs_amd64.go

// tile is the argument of a kernel. The kernel works on as many of the rows as
// it has registers for, and returns their number. Strides are in bytes.
type tile struct {
	c, a, b                   unsafe.Pointer
	cStride, aStride, bStride int // for packed weights, bStride is between panels
	rows, cols                int // cols comes from setStrip
	lastPanelMask             uint16
	steps                     int // rows of a float b, or blocks of a packed one

	// The rest is for packed weights.
	groupSteps               int
	scales                   *float32 // nil if c is int32, which has one group
	bias                     *int32   // where each sum starts, by group and then row
	scalesStride, biasStride int
}

// stripWidth is the most columns that a kernel takes.
const stripWidth = 4 * PanelWidth

// setStrip chooses how many of the remaining columns the kernels take next.
func (t *tile) setStrip(m, remaining int) {
	t.cols = min(remaining, stripWidth)
	if active == avx2 && (m > 1 || remaining < stripWidth) {
		t.cols = min(remaining, PanelWidth)
	}
	t.lastPanelMask = 0xffff >> (-t.cols & (PanelWidth - 1))
}
