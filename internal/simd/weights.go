package simd

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// PanelWidth is the number of columns in a panel of [Weights].
const PanelWidth = 16

const (
	laneBytes  = 4
	blockBytes = PanelWidth * laneBytes
)

// Weights is a K x N matrix of signed 4- or 8-bit integers, in two's
// complement, stored in panels of 16 columns. A panel is a run of 64-byte
// blocks; in a block, 32-bit lane j belongs to column j.
//
// With 8 bits a block holds 4 rows, and element (k,n) is byte
//
//	(n/16)*PanelStride + (k/4)*64 + (n%16)*4 + k%4
//
// With 4 bits a block holds 8 rows, and element (k,n) is in byte
//
//	(n/16)*PanelStride + (k/8)*64 + (n%16)*4 + k%4
//
// as the low nibble if k%8 < 4, and otherwise as the high one.
//
// Data always holds whole blocks, but their padding (k >= K or n >= N) may be
// anything.
type Weights struct {
	Bits, K, N, PanelStride int
	Data                    []byte
}

// Pack packs the row-major k x n matrix src, reusing dst if its capacity is
// enough. With 4 bits, only the low nibble of each value is kept.
func Pack(dst []byte, bits, k, n int, src []int8, rowStride int) Weights {
	checkBits(bits)
	checkMatrix("src", len(src), k, n, rowStride)
	w := Weights{Bits: bits, K: k, N: n}
	w.PanelStride = w.panelBytes()
	w.Data = resize(dst, w.panels()*w.PanelStride)
	if n == 0 {
		return w
	}
	// Several blocks of a panel are written together, since panels may lie at
	// strides that compete for the same cache sets.
	const bandRows = 64
	for top := 0; top < k; top += bandRows {
		for col := 0; col < n; col += PanelWidth {
			out := w.Data[col/PanelWidth*w.PanelStride+w.blocks(top)*blockBytes:]
			for row := top; row < min(top+bandRows, k); row += w.blockRows() {
				packBlock((*[blockBytes]byte)(out), bits, src[row*rowStride+col:], rowStride,
					min(w.blockRows(), k-row), min(PanelWidth, n-col))
				out = out[blockBytes:]
			}
		}
	}
	return w
}

// packBlock packs up to a block's worth of rows and columns, padded with zeros.
func packBlock(block *[blockBytes]byte, bits int, src []int8, stride, rows, cols int) {
	if rows*bits < 32 || cols < PanelWidth {
		var whole [8 * PanelWidth]int8
		for i := range rows {
			copy(whole[i*PanelWidth:], src[i*stride:][:cols])
		}
		src, stride = whole[:], PanelWidth
	}
	row := func(i int) *[PanelWidth]int8 { return (*[PanelWidth]int8)(src[i*stride:]) }
	r0, r1, r2, r3 := row(0), row(1), row(2), row(3)
	if bits == 8 {
		for j := range PanelWidth {
			binary.LittleEndian.PutUint32(block[j*laneBytes:], lane(r0[j], r1[j], r2[j], r3[j]))
		}
		return
	}
	const nibbles = 0x0f0f0f0f
	r4, r5, r6, r7 := row(4), row(5), row(6), row(7)
	for j := range PanelWidth {
		low, high := lane(r0[j], r1[j], r2[j], r3[j]), lane(r4[j], r5[j], r6[j], r7[j])
		binary.LittleEndian.PutUint32(block[j*laneBytes:], low&nibbles|high&nibbles<<4)
	}
}

func lane(a, b, c, d int8) uint32 {
	return uint32(byte(a)) | uint32(byte(b))<<8 | uint32(byte(c))<<16 | uint32(byte(d))<<24
}

// blockRows is the number of rows in a block.
func (w *Weights) blockRows() int {
	if w.Bits == 4 {
		return 8
	}
	return 4
}

// blocks is the number of blocks that hold the given number of rows.
func (w *Weights) blocks(rows int) int {
	if w.Bits == 4 {
		return ceilDiv(rows, 8)
	}
	return ceilDiv(rows, 4)
}

func (w *Weights) panels() int     { return ceilDiv(w.N, PanelWidth) }
func (w *Weights) panelBytes() int { return w.blocks(w.K) * blockBytes }

func (w *Weights) check() {
	checkBits(w.Bits)
	if w.K < 0 || w.N < 0 || !fits(len(w.Data), w.panels(), w.panelBytes(), w.PanelStride) {
		panic(fmt.Sprintf("simd: %d bytes do not hold %d x %d weights of %d bits with panel stride %d",
			len(w.Data), w.K, w.N, w.Bits, w.PanelStride))
	}
}

func checkBits(bits int) {
	if bits != 4 && bits != 8 {
		panic(fmt.Sprintf("simd: weights have 4 or 8 bits, not %d", bits))
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// resize returns n elements with arbitrary values, in s if they fit.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
