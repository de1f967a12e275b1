//go:build !noasm

package simd

import "unsafe"

//go:generate go run -C gen . ../kernels_amd64.s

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

// The kernels for packed weights read whole blocks' worth of a. Their multiply
// instructions want one side unsigned, so they add 2^(bits-1) to each weight
// and rely on bias to take that out again. The exception is tileW8AVX2, which
// has no bias and takes a from widen.

//go:noescape
func tileW4VNNI(t *tile) int

//go:noescape
func tileW8VNNI(t *tile) int

//go:noescape
func tileW4AVX2(t *tile) int

//go:noescape
func tileW8AVX2(t *tile) int

//go:noescape
func tileF32AVX512(t *tile) int

//go:noescape
func tileF32AVX2(t *tile) int

// groupSums sets dst[g*m+i] to factor times the sum of group g of row i of the
// m x k matrix a. Both k and group are multiples of 4, and factor fits 16 bits.
//
//go:noescape
func groupSums(dst *int32, a *int8, lda, m, k, group int, factor int32)

// widen converts n values, a multiple of 4, storing each four in the order
// 0, 2, 1, 3.
//
//go:noescape
func widen(dst *int16, src *int8, n int)
