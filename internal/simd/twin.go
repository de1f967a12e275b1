package simd

// The float32 conversions around products in this file stop the compiler from
// fusing them with the sums, as it otherwise does on arm64 and GOAMD64=v3.

func matMulIntTwin(c []int32, ldc int, a []int8, lda, m int, w *Weights) {
	for col := 0; col < w.N; col += PanelWidth {
		width := min(PanelWidth, w.N-col)
		for i := range m {
			sums := panelDot(a[i*lda:], w, col/PanelWidth, 0, w.K)
			out := c[i*ldc+col:][:width]
			for j := range out {
				out[j] += sums[j]
			}
		}
	}
}

func matMulScaledTwin(c []float32, ldc int, a []int8, lda, m int, w *Weights, scales []float32, lds, group int) {
	for col := 0; col < w.N; col += PanelWidth {
		width := min(PanelWidth, w.N-col)
		for i := range m {
			out := c[i*ldc+col:][:width]
			for g, k := 0, 0; k < w.K; g, k = g+1, k+group {
				sums := panelDot(a[i*lda:], w, col/PanelWidth, k, min(k+group, w.K))
				for j, scale := range scales[g*lds+col:][:width] {
					out[j] += float32(float32(sums[j]) * scale)
				}
			}
		}
	}
}

// panelDot returns the dot products of a[lo:hi] with those rows of a panel.
func panelDot(a []int8, w *Weights, panel, lo, hi int) (sums [PanelWidth]int32) {
	rows := w.blockRows()
	first := lo / rows
	data := w.Data[panel*w.PanelStride+first*blockBytes:]
	for k := first * rows; k < hi; k, data = k+rows, data[blockBytes:] {
		x := a[k:]
		if k < lo || k+rows > hi {
			var part [8]int8 // zeros cancel the block's other rows
			from := max(k, lo)
			copy(part[from-k:rows], a[from:hi])
			x = part[:]
		}
		if w.Bits == 4 {
			addBlock4(&sums, (*[8]int8)(x), (*[blockBytes]byte)(data))
		} else {
			addBlock8(&sums, (*[4]int8)(x), (*[blockBytes]byte)(data))
		}
	}
	return sums
}

func addBlock4(sums *[PanelWidth]int32, x *[8]int8, block *[blockBytes]byte) {
	x0, x1, x2, x3 := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3])
	x4, x5, x6, x7 := int32(x[4]), int32(x[5]), int32(x[6]), int32(x[7])
	for j := range sums {
		b := block[j*laneBytes:][:laneBytes]
		v := int32(b[0]) | int32(b[1])<<8 | int32(b[2])<<16 | int32(b[3])<<24
		sums[j] += x0*(v<<28>>28) + x1*(v<<20>>28) + x2*(v<<12>>28) + x3*(v<<4>>28) +
			x4*(v<<24>>28) + x5*(v<<16>>28) + x6*(v<<8>>28) + x7*(v>>28)
	}
}

func addBlock8(sums *[PanelWidth]int32, x *[4]int8, block *[blockBytes]byte) {
	x0, x1, x2, x3 := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3])
	for j := range sums {
		b := block[j*laneBytes:][:laneBytes]
		sums[j] += x0*int32(int8(b[0])) + x1*int32(int8(b[1])) + x2*int32(int8(b[2])) + x3*int32(int8(b[3]))
	}
}

func matMulF32Twin(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	for i := range m {
		out, x := c[i*ldc:][:n], a[i*lda:][:k]
		p := 0
		for ; p+4 <= k; p += 4 { // four rows of b for each pass over out
			x0, x1, x2, x3 := x[p], x[p+1], x[p+2], x[p+3]
			b0, b1, b2, b3 := b[p*ldb:][:n], b[(p+1)*ldb:][:n], b[(p+2)*ldb:][:n], b[(p+3)*ldb:][:n]
			for j, sum := range out {
				out[j] = fma(x3, b3[j], fma(x2, b2[j], fma(x1, b1[j], fma(x0, b0[j], sum))))
			}
		}
		for ; p < k; p++ {
			for j, v := range b[p*ldb:][:n] {
				out[j] = fma(x[p], v, out[j])
			}
		}
	}
}
