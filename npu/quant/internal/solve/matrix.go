// Package solve is the arithmetic of quantization: it chooses scales and
// integers for plain matrices, and knows nothing of graphs.
//
// Weights are [inputs, outputs]. A layer's Hessian is XᵀX over its inputs X, so
// that an error E in its weights costs trace(EᵀHE) in its outputs.
package solve

import (
	"npulab/internal/memory"
	"npulab/internal/simd"
)

// Matrix is dense and row-major.
type Matrix struct {
	Rows, Cols int
	Data       []float32
}

// New returns a matrix of zeros.
func New(rows, cols int) Matrix { return Matrix{rows, cols, memory.Must[float32](rows * cols)} }

// Row returns row i, which shares the matrix's storage.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Cols:][:m.Cols] }

// Band returns the rows from first up to end, which share the matrix's storage.
func (m Matrix) Band(first, end int) Matrix {
	return Matrix{end - first, m.Cols, m.Data[first*m.Cols : end*m.Cols]}
}

func (m Matrix) addProduct(a, b Matrix) {
	simd.MatMulF32(m.Data, m.Cols, a.Data, a.Cols, b.Data, b.Cols, m.Rows, m.Cols, a.Cols)
}

func dot(x, y []float32) (sum float64) {
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return sum
}

// Clone returns a copy.
func (m Matrix) Clone() Matrix { return Matrix{m.Rows, m.Cols, memory.Clone(m.Data)} }

// Diagonal returns a copy of the diagonal.
func (m Matrix) Diagonal() []float32 {
	d := make([]float32, m.Rows)
	for i := range d {
		d[i] = m.Data[i*m.Cols+i]
	}
	return d
}

// Transposed returns a new matrix.
func (m Matrix) Transposed() Matrix { return m.transposedColumns(0, m.Cols) }

func (m Matrix) transposedColumns(first, n int) Matrix {
	const band = 16 // rows read together, which fill a cache line of the result
	t := New(n, m.Rows)
	for top := 0; top < m.Rows; top += band {
		for j := range n {
			to := t.Row(j)[top:min(top+band, m.Rows)]
			for i := range to {
				to[i] = m.Data[(top+i)*m.Cols+first+j]
			}
		}
	}
	return t
}

// ScaleRows multiplies each row by its factor.
func (m Matrix) ScaleRows(factors []float32) {
	for i, f := range factors {
		row := m.Row(i)
		for j := range row {
			row[j] *= f
		}
	}
}
