//go:build !amd64 || noasm

package simd

// Scratch is working space for the assembly. The twins need none.
type Scratch struct{}

func bestPath() path { return twin }

func matMulInt(c []int32, ldc int, a []int8, lda, m int, w *Weights, _ *Scratch) {
	matMulIntTwin(c, ldc, a, lda, m, w)
}

func matMulScaled(c []float32, ldc int, a []int8, lda, m int, w *Weights, scales []float32, lds, group int, _ *Scratch) {
	matMulScaledTwin(c, ldc, a, lda, m, w, scales, lds, group)
}

func matMulF32(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	matMulF32Twin(c, ldc, a, lda, b, ldb, m, n, k)
}

func matMulPanel(c []float32, ldc int, a []float32, rows, columns []int, b []float32, n int) {
	matMulPanelTwin(c, ldc, a, rows, columns, b, n)
}

func (Binary) applyVectors(_, _, _ []float32) int { return 0 }

func (*Curve) applyVectors(_, _ []float32) int { return 0 }

func widenPanel(dst []float32, blocks []byte, bits int) { widenPanelTwin(dst, blocks, bits) }

func (Half) widenVectors([]float32, []uint16) int { return 0 }

func (Half) narrowVectors([]uint16, []float32) int { return 0 }

func roundVectorsToSteps([]float32) int { return 0 }

func narrowVectorsToBytes([]int8, []float32) int { return 0 }

func absMaxVectors([]float32) (bits uint32, n int) { return 0, 0 }

func fillVectors([]float32, float32) int { return 0 }

func toFloat64Vectors([]float64, []float32) int { return 0 }

func toFloat32Vectors([]float32, []float64) int { return 0 }

func (Binary) applyInt32Vectors(_, _, _ []int32) int { return 0 }

func toInt32Vectors([]int32, []float32) int { return 0 }

func fromInt32Vectors([]float32, []int32) int { return 0 }

func roundVectorsTwice(_, _, _, _ []int32) int { return 0 }
