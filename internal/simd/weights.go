package simd

import "fmt"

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
	clear(w.Data)
	if n == 0 {
		return w
	}
	mask := byte(1<<bits - 1)
	for row := range k {
		offset, shift := w.locateRow(row)
		for col, v := range src[row*rowStride:][:n] {
			w.Data[col/PanelWidth*w.PanelStride+col%PanelWidth*laneBytes+offset] |= byte(v) & mask << shift
		}
	}
	return w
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

// locateRow returns the byte and the bit at which row k of a panel's first
// column starts.
func (w *Weights) locateRow(k int) (offset int, shift uint) {
	if w.Bits == 4 {
		return k/8*blockBytes + k%4, uint(k & 4)
	}
	return k/4*blockBytes + k%4, 0
}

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
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}
