package solve

import "npulab/internal/simd"

// Refit returns the weights, in t's basis, with which the quantized network's
// inputs come nearest to the float network's outputs. Rounding those by GPTQ is
// Qronos (Zhang et al., 2025). w holds the layer's outputs from first on, and f factors its Hessian in t's basis.
//
// The least-squares change to w is H⁻¹·Xᵀ·E, for the outputs' drift E. With few rows
// for each input, much of that fits noise. So each part of it is shrunk by how
// well the two halves of the data agree on it.
func (m *Moments) Refit(w Matrix, first int, t Transform, f *Factor) Matrix {
	const rows = 32 // that are shrunk alike
	var pulls [2]Matrix
	for i, h := range m.halves {
		pulls[i] = f.whiten(t.inputs().Weights(throughLayer(h.cross, w, first)))
	}
	change := New(w.Rows, w.Cols)
	simd.Add.Apply(change.Data, pulls[0].Data, pulls[1].Data)
	for lo := 0; lo < len(change.Data); lo += rows * w.Cols {
		part := change.Data[lo:min(lo+rows*w.Cols, len(change.Data))]
		agreed, all := 4*dot(pulls[0].Data[lo:][:len(part)], pulls[1].Data[lo:]), dot(part, part)
		if !(agreed > 0 && agreed/all > 0) { // also if the sums overflowed
			clear(part)
			continue
		}
		Matrix{1, len(part), part}.ScaleRows([]float32{float32(agreed / all)})
	}
	f.substituteBack(change)
	fitted := t.Weights(w.Clone())
	for i, r := range f.order {
		simd.Add.Apply(fitted.Row(r), fitted.Row(r), change.Row(i))
	}
	return fitted
}

// solvedRows is how many rows of a triangular system share one large product.
const solvedRows = 48

// whiten solves Uᵀ·z = b. The rows of z are in the factor's order.
func (f *Factor) whiten(b Matrix) Matrix {
	k, n := b.Rows, b.Cols
	z, known := New(k, n), New(solvedRows, n)
	for top := 0; top < k; top += solvedRows {
		rows := min(solvedRows, k-top)
		left := Matrix{top + rows, k, f.u.Data}.transposedColumns(top, rows)
		clear(known.Data)
		simd.MatMulF32(known.Data, n, left.Data, left.Cols, z.Data, n, rows, n, top)
		for i := range rows {
			simd.MatMulF32(known.Row(i), n, left.Row(i)[top:], k, z.Data[top*n:], n, 1, n, i)
			solveRow(z.Row(top+i), b.Row(f.order[top+i]), known.Row(i), left.Row(i)[top+i])
		}
	}
	return z
}

// substituteBack replaces z by the solution of U·x = z.
func (f *Factor) substituteBack(z Matrix) {
	f.upwards(z, func(i int, known []float32) { solveRow(z.Row(i), z.Row(i), known, f.u.Row(i)[i]) })
}

// solveRow sets to = (b - known) / pivot, and overwrites known.
func solveRow(to, b, known []float32, pivot float32) {
	simd.Sub.Apply(to, b, known)
	simd.Fill(known, pivot)
	simd.Div.Apply(to, to, known)
}

// upwards visits the rows of U·x from the last to the first, each without the term of x's own row, which visit must then set.
func (f *Factor) upwards(x Matrix, visit func(i int, known []float32)) {
	k, n := x.Rows, x.Cols
	known := New(solvedRows, n)
	for end := k; end > 0; end -= solvedRows {
		first := max(end-solvedRows, 0)
		clear(known.Data)
		simd.MatMulF32(known.Data, n, f.u.Data[first*k+end:], k, x.Data[end*n:], n, end-first, n, k-end)
		for i := end - 1; i >= first; i-- {
			simd.MatMulF32(known.Row(i-first), n, f.u.Data[i*k+i+1:], k, x.Data[(i+1)*n:], n, 1, n, end-i-1)
			visit(i, known.Row(i-first))
		}
	}
}
