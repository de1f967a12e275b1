//go:build !noasm

package simd

import "unsafe"

// bandBytes bounds the activations that are multiplied by each strip of
// weights in turn, so that they stay in the second-level cache.
const bandBytes = 512 << 10

// Scratch is working space that lets repeated products allocate nothing. The
// zero value is ready. It serves one goroutine at a time.
type Scratch struct {
	padded []int8  // activations, filled out to whole blocks
	wide   []int16 // the same in 16 bits
	bias   []int32 // where each group's sum starts
}

func matMulInt(c []int32, ldc int, a []int8, lda, m int, w *Weights, s *Scratch) {
	if active == twin {
		matMulIntTwin(c, ldc, a, lda, m, w)
		return
	}
	matMulPacked(c, ldc, a, lda, m, w, nil, 0, w.K, s)
}

func matMulScaled(c []float32, ldc int, a []int8, lda, m int, w *Weights, scales []float32, lds, group int, s *Scratch) {
	if active == twin || group < w.K && group&(w.blockRows()-1) != 0 {
		matMulScaledTwin(c, ldc, a, lda, m, w, scales, lds, group)
		return
	}
	matMulPacked(c, ldc, a, lda, m, w, scales, lds, group, s)
}

// matMulPacked covers c with tiles. Each group must start on a block.
func matMulPacked[T int32 | float32](c []T, ldc int, a []int8, lda, m int, w *Weights, scales []float32, lds, group int, s *Scratch) {
	if s == nil {
		s = new(Scratch)
	}
	var t tile
	t.cStride, t.bStride, t.scalesStride = 4*ldc, w.PanelStride, 4*lds
	t.steps, t.groupSteps = w.blocks(w.K), w.blocks(group)
	band := m
	if m*w.K > bandBytes {
		band = max(bandBytes/w.K/12, 1) * 12 // whole tiles of 4 or 6 rows
	}
	for top := 0; top < m; top += band {
		rows := min(band, m-top)
		first := s.prepare(&t, a[top*lda:], lda, rows, w)
		for col := 0; col < w.N; col += t.cols {
			t.setStrip(rows, w.N-col)
			t.b = unsafe.Pointer(&w.Data[col/PanelWidth*w.PanelStride])
			if scales != nil {
				t.scales = &scales[col]
			}
			for i := 0; i < rows; i += t.runPacked(w.Bits) {
				t.rows = rows - i
				t.c = unsafe.Pointer(&c[(top+i)*ldc+col])
				t.a = unsafe.Add(first, i*t.aStride)
				t.bias = &s.bias[i]
			}
		}
	}
}

func (t *tile) runPacked(bits int) (rows int) {
	switch {
	case active == vnni && bits == 4:
		return tileW4VNNI(t)
	case active == vnni:
		return tileW8VNNI(t)
	case bits == 4:
		return tileW4AVX2(t)
	default:
		return tileW8AVX2(t)
	}
}

// prepare returns m rows of a in the form that the kernel takes. It fills
// s.bias and sets t's strides for both.
func (s *Scratch) prepare(t *tile, a []int8, lda, m int, w *Weights) unsafe.Pointer {
	k := t.steps * w.blockRows()
	if k != w.K { // zeros cancel the padding of the weights
		s.padded = resize(s.padded, m*k)
		for i := range m {
			row := s.padded[i*k:][:k]
			clear(row[w.K:])
			copy(row, a[i*lda:][:w.K])
		}
		a, lda = s.padded, k
	}
	groups := 1
	if t.groupSteps < t.steps {
		groups = ceilDiv(t.steps, t.groupSteps)
	}
	s.bias, t.biasStride = resize(s.bias, groups*m), 4*m
	if active == avx2 && w.Bits == 8 {
		s.wide, t.aStride = resize(s.wide, m*k), 2*k
		for i := range m {
			widen(&s.wide[i*k], &a[i*lda], k)
		}
		return unsafe.Pointer(&s.wide[0])
	}
	groupSums(&s.bias[0], &a[0], lda, m, k, t.groupSteps*w.blockRows(), -1<<(w.Bits-1))
	t.aStride = lda
	return unsafe.Pointer(&a[0])
}
