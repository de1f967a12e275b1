//go:build !noasm

package simd

import "math/bits"

const (
	panelRows  = 6
	panelDepth = 512 // rows of b that stay in the second-level cache beside a and c
)

func matMulPanel(c []float32, ldc int, a []float32, rows, columns []int, b []float32, n int) {
	if active == twin {
		matMulPanelTwin(c, ldc, a, rows, columns, b, n)
		return
	}
	width := n
	if active == avx2 {
		width = PanelWidth
	}
	var to, from [panelRows]*float32
	for p := 0; p < len(columns); p += panelDepth {
		for i, tall := 0, 0; i < len(rows); i += tall {
			if tall = panelRows; len(rows)-i < 3 {
				tall = 1
			}
			for col := 0; col < n; col += width {
				for r := range tall {
					row := min(i+r, len(rows)-1) // a short tile works out its last row again
					to[r], from[r] = &c[row*ldc+col], &a[rows[row]]
				}
				runPanel(tall, width, &to, &from, &columns[p], &b[p*n+col], 4*n, min(panelDepth, len(columns)-p))
			}
		}
	}
}

// runPanel calls the kernels directly, since a table of them would move c and a to the heap.
func runPanel(rows, width int, c, a *[6]*float32, columns *int, b *float32, bStride, k int) {
	switch {
	case rows == 1 && active == avx2:
		panel1x16AVX2(c, a, columns, b, bStride, k)
	case rows == 1 && width == 16:
		panel1x16AVX512(c, a, columns, b, bStride, k)
	case rows == 1 && width == 32:
		panel1x32AVX512(c, a, columns, b, bStride, k)
	case rows == 1 && width == 48:
		panel1x48AVX512(c, a, columns, b, bStride, k)
	case rows == 1 && width == 64:
		panel1x64AVX512(c, a, columns, b, bStride, k)
	case rows == 6 && active == avx2:
		panel6x16AVX2(c, a, columns, b, bStride, k)
	case rows == 6 && width == 16:
		panel6x16AVX512(c, a, columns, b, bStride, k)
	case rows == 6 && width == 32:
		panel6x32AVX512(c, a, columns, b, bStride, k)
	case rows == 6 && width == 48:
		panel6x48AVX512(c, a, columns, b, bStride, k)
	case rows == 6 && width == 64:
		panel6x64AVX512(c, a, columns, b, bStride, k)
	}
}

// applyVectors does as many elements as fill whole vectors, and returns their number.
func (op Binary) applyVectors(dst, x, y []float32) int {
	n := len(dst) &^ 7
	if n == 0 || active == twin {
		return 0
	}
	binaryKernels[op](&dst[0], &x[0], &y[0], n)
	return n
}

var binaryKernels = [...]func(dst, x, y *float32, n int){
	Add: addAVX2, Sub: subAVX2, Mul: mulAVX2, Div: divAVX2, Max: maxAVX2, Min: minAVX2, AddProduct: addProductAVX2,
}

func (c *Curve) applyVectors(dst, x []float32) int {
	n := len(dst) &^ 7
	if n == 0 || active != vnni {
		return 0
	}
	var sure [128]uint8
	for first := 0; first < n; first += 8 * len(sure) {
		count := min(n-first, 8*len(sure))
		curveAVX512(&dst[first], &x[first], count, &c.pieces().terms[0][0], &sure[0])
		for v, mask := range sure[:count/8] {
			for left := ^mask; left != 0; left &= left - 1 {
				i := first + 8*v + bits.TrailingZeros8(left)
				dst[i] = float32(c.f(float64(x[i])))
			}
		}
	}
	return n
}

// curveAVX512 evaluates the pieces at table, and sets a bit of sure for each result that stands.
//
//go:noescape
func curveAVX512(dst, src *float32, n int, table *float64, sure *uint8)

// The kernels of [Binary] take a positive multiple of 8 elements.

//go:noescape
func addAVX2(dst, x, y *float32, n int)

//go:noescape
func subAVX2(dst, x, y *float32, n int)

//go:noescape
func mulAVX2(dst, x, y *float32, n int)

//go:noescape
func divAVX2(dst, x, y *float32, n int)

//go:noescape
func maxAVX2(dst, x, y *float32, n int)

//go:noescape
func minAVX2(dst, x, y *float32, n int)

//go:noescape
func addProductAVX2(dst, x, y *float32, n int)

// The kernels of [MatMulPanel] are named for their rows and columns. bStride is in bytes.

//go:noescape
func panel1x16AVX2(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel1x16AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel1x32AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel1x48AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel1x64AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel6x16AVX2(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel6x16AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel6x32AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel6x48AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)

//go:noescape
func panel6x64AVX512(c, a *[6]*float32, columns *int, b *float32, bStride, k int)
