package simd

import "encoding/binary"

// A product of floats by integers widens this much of the weights at a time, which stays in the first cache.
const (
	mixedDepth = 64
	mixedBand  = 64 // rows of a
)

// MatMulMixed multiplies the m x w.K floats a by w. With group 0 it is
// [MatMulF32] on the weights as floats. Otherwise, for each run of group rows g
// in order, with sum what MatMulF32 gives for that run from zero:
//
//	c[i*ldc+j] += float32(sum * scales[g*lds+j])
func MatMulMixed(c []float32, ldc int, a []float32, lda, m int, w Weights, scales []float32, lds, group int) {
	w.check()
	checkMatrix("a", len(a), m, w.K, lda)
	checkMatrix("c", len(c), m, w.N, ldc)
	if m == 0 || w.N == 0 || w.K == 0 {
		return
	}
	if group != 0 {
		checkMatrix("scales", len(scales), ceilDiv(w.K, group), w.N, lds)
	}
	var wide [(mixedDepth + 8) * MaxPanel]float32
	var sums [mixedBand * MaxPanel]float32
	for top := 0; top < m; top += mixedBand {
		rows := min(mixedBand, m-top)
		for col := 0; col < w.N; col += MaxPanel {
			cols, out := min(MaxPanel, w.N-col), c[top*ldc+col:]
			add := func(to []float32, stride, lo, hi int) {
				for k := lo; k < hi; k += mixedDepth {
					depth := min(mixedDepth, hi-k)
					matMulF32(to, stride, a[top*lda+k:], lda, w.widen(wide[:], k, depth, col, cols), MaxPanel, rows, cols, depth)
				}
			}
			if group == 0 {
				add(out, ldc, 0, w.K)
				continue
			}
			for g, k := 0, 0; k < w.K; g, k = g+1, k+group {
				clear(sums[:rows*MaxPanel])
				add(sums[:], MaxPanel, k, k+min(group, w.K-k))
				for i := range rows {
					AddProduct.Apply(out[i*ldc:][:cols], sums[i*MaxPanel:], scales[g*lds+col:])
				}
			}
		}
	}
}

// widen returns rows from k on and columns from col on as floats in room, with rows MaxPanel apart.
func (w *Weights) widen(room []float32, k, depth, col, cols int) []float32 {
	first := k / w.blockRows()
	blocks := w.blocks(k+depth) - first
	for j := 0; j < cols; j += PanelWidth {
		widenPanel(room[j:], w.Data[(col+j)/PanelWidth*w.PanelStride+first*blockBytes:][:blocks*blockBytes], w.Bits)
	}
	return room[k%w.blockRows()*MaxPanel:]
}

func widenPanelTwin(dst []float32, blocks []byte, bits int) {
	for row := 0; len(blocks) > 0; blocks = blocks[blockBytes:] {
		for i := range 32 / bits {
			out, shift := dst[row*MaxPanel:][:PanelWidth], (32-bits-i%4*8-i/4*4)&31
			for j := range out {
				out[j] = float32(int32(binary.LittleEndian.Uint32(blocks[j*laneBytes:])) << shift >> ((32 - bits) & 31))
			}
			row++
		}
	}
}
