//go:build !noasm

package simd

import "unsafe"

const (
	panelRows  = 6
	panelDepth = 512 // rows of b that stay in the second-level cache beside a and c
	aheadBytes = 128 // that a kernel prefetches for each row of b
)

// panelTile is the argument of a kernel of [MatMulPanel]. Strides are in bytes.
type panelTile struct {
	c, start, a [panelRows]*float32 // the sums begin as start's, and end in c
	columns     *int
	b           *float32
	bStride, k  int
	// ahead is only prefetched, so it may point anywhere.
	ahead       uintptr
	aheadStride int
}

var panelZeros [MaxPanel]float32

func matMulPanel(c []float32, ldc int, a []float32, rows, columns []int, b []float32, n int) {
	if active == twin {
		matMulPanelTwin(c, ldc, a, rows, columns, b, n)
		return
	}
	width := n
	if active == avx2 {
		width = PanelWidth
	}
	t := panelTile{bStride: 4 * n}
	for p := 0; p < len(columns); p += panelDepth {
		t.columns, t.k = &columns[p], min(panelDepth, len(columns)-p)
		// The first tiles fetch as much again of what follows these rows of b: their next ones, or the next panel.
		t.ahead, t.aheadStride = uintptr(unsafe.Pointer(&b[p*n]))+uintptr(t.k*t.bStride), aheadBytes
		end := t.ahead + uintptr(t.k*t.bStride)
		for i, tall := 0, 0; i < len(rows); i += tall {
			tall = tileRows(len(rows)-i, width)
			for col := 0; col < n; col += width {
				for r := range tall {
					row := min(i+r, len(rows)-1) // a short tile works out its last row again
					t.c[r], t.start[r], t.a[r] = &c[row*ldc+col], &c[row*ldc+col], &a[rows[row]]
					if p == 0 {
						t.start[r] = &panelZeros[0]
					}
				}
				t.b = &b[p*n+col]
				t.run(tall, width)
				if t.ahead += uintptr(t.k * t.aheadStride); t.ahead >= end {
					t.aheadStride = 0
				}
			}
		}
	}
}

// tileRows chooses the height of the next tile.
func tileRows(left, width int) int {
	switch {
	case left < 3:
		return 1
	case width == MaxPanel && (left <= 4 || left == 8):
		return 4
	}
	return panelRows
}

// run calls the kernels directly, since a table of them would move t to the heap.
func (t *panelTile) run(rows, width int) {
	switch {
	case rows == 1 && active == avx2:
		panel1x16AVX2(t)
	case rows == 6 && active == avx2:
		panel6x16AVX2(t)
	case rows == 1 && width == 16:
		panel1x16AVX512(t)
	case rows == 1 && width == 32:
		panel1x32AVX512(t)
	case rows == 1 && width == 48:
		panel1x48AVX512(t)
	case rows == 1 && width == 64:
		panel1x64AVX512(t)
	case rows == 6 && width == 16:
		panel6x16AVX512(t)
	case rows == 6 && width == 32:
		panel6x32AVX512(t)
	case rows == 6 && width == 48:
		panel6x48AVX512(t)
	case rows == 6 && width == 64:
		panel6x64AVX512(t)
	case rows == 4 && width == 64:
		panel4x64AVX512(t)
	}
}
