//go:build !noasm

package simd

import "unsafe"

const (
	// Rows of b that lie far apart evict each other from the cache. From
	// copyRows rows of a on, it pays to copy each strip of b together first.
	copyRows  = 24
	copyDepth = 128
	copyBand  = 768 // rows of a that use one copy

	// Otherwise a large b is read in a few rows at a time, from end to end,
	// which the hardware can prefetch.
	streamDepth = 16

	// cachedFloats is the extent of a b that needs neither.
	cachedFloats = 16 << 10
)

func matMulF32(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	switch {
	case active == twin:
		matMulF32Twin(c, ldc, a, lda, b, ldb, m, n, k)
	case k*ldb <= cachedFloats:
		floatTiles(c, ldc, a, lda, b, ldb, m, n, k)
	case m >= copyRows:
		floatTilesCopying(c, ldc, a, lda, b, ldb, m, n, k)
	default:
		depth := max(streamDepth, cachedFloats/ldb)
		for p := 0; p < k; p += depth {
			floatTiles(c, ldc, a[p:], lda, b[p*ldb:], ldb, m, n, min(depth, k-p))
		}
	}
}

func floatTilesCopying(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	const lineFloats = 16
	var room [copyDepth*stripWidth + lineFloats]float32
	strip := room[-uintptr(unsafe.Pointer(&room))/4%lineFloats:] // starts on a cache line
	for top := 0; top < m; top += copyBand {
		for p := 0; p < k; p += copyDepth {
			rows, depth := min(copyBand, m-top), min(copyDepth, k-p)
			for col := 0; col < n; col += stripWidth {
				cols := min(stripWidth, n-col)
				for i := range depth {
					copy(strip[i*stripWidth:], b[(p+i)*ldb+col:][:cols])
				}
				floatTiles(c[top*ldc+col:], ldc, a[top*lda+p:], lda, strip, stripWidth, rows, cols, depth)
			}
		}
	}
}

func floatTiles(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	var t tile
	t.cStride, t.aStride, t.bStride, t.steps = 4*ldc, 4*lda, 4*ldb, k
	for col := 0; col < n; col += t.cols {
		t.setStrip(m, n-col)
		t.b = unsafe.Pointer(&b[col])
		for i := 0; i < m; i += t.runFloat() {
			t.rows = m - i
			t.c, t.a = unsafe.Pointer(&c[i*ldc+col]), unsafe.Pointer(&a[i*lda])
		}
	}
}

func (t *tile) runFloat() (rows int) {
	if active == vnni {
		return tileF32AVX512(t)
	}
	return tileF32AVX2(t)
}
