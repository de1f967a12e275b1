package simd

import (
	"fmt"
	"slices"
)

// MaxPanel is the most columns that [MatMulPanel] takes.
const MaxPanel = 4 * PanelWidth

// MatMulPanel sets c to what [MatMulF32] gives from zero, for an a that lies
// anywhere, such as the patches of a convolution, and a dense b of n columns and
// at least one row. n is a multiple of [PanelWidth], up to [MaxPanel]. For each k in order, with one rounding:
//
//	c[i*ldc+j] += a[rows[i]+columns[k]] * b[k*n+j]
func MatMulPanel(c []float32, ldc int, a []float32, rows, columns []int, b []float32, n int) {
	checkMatrix("b", len(b), len(columns), n, n)
	checkMatrix("c", len(c), len(rows), n, ldc)
	if len(rows) == 0 || n == 0 {
		return
	}
	if n%PanelWidth != 0 || n > MaxPanel || len(columns) == 0 {
		panic(fmt.Sprintf("simd: a panel cannot be %d x %d", len(columns), n))
	}
	lastRow := slices.Max(rows)
	if slices.Min(rows) < 0 || lastRow >= len(a) || slices.ContainsFunc(columns, func(k int) bool { return uint(k) >= uint(len(a)-lastRow) }) {
		panic(fmt.Sprintf("simd: an offset lies outside the %d elements of a", len(a)))
	}
	matMulPanel(c, ldc, a, rows, columns, b, n)
}

func matMulPanelTwin(c []float32, ldc int, a []float32, rows, columns []int, b []float32, n int) {
	for i := range rows {
		clear(c[i*ldc:][:n])
	}
	var x [128]float32
	for p := 0; p < len(columns); p += len(x) {
		part := columns[p:min(p+len(x), len(columns))]
		for i, row := range rows {
			for k, column := range part {
				x[k] = a[row+column]
			}
			matMulF32Twin(c[i*ldc:], ldc, x[:], 0, b[p*n:], n, 1, n, len(part))
		}
	}
}
