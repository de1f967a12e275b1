package solve

import (
	"context"
	"errors"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/simd"
	"npulab/npu/layout"
)

const (
	band = 192 // rows of a Hessian that are worked on together
	// damping is the share by which the diagonal grows. It goes by each input's
	// own energy: a share of the mean would let one huge channel drown the rest.
	damping = 0.01
)

// addProducts adds xᵀx to the upper triangle of h, unless that is empty, and xᵀy to cross.
func addProducts(ctx context.Context, x, h, y, cross Matrix) {
	k := x.Cols
	if h.Cols+y.Cols == 0 || x.Rows == 0 {
		return
	}
	simd.Each(ctx, layout.CeilDiv(k, band), min(band, k)*(h.Cols/2+y.Cols)*x.Rows/32, func(b int) {
		top := b * band
		left := x.transposedColumns(top, min(band, k-top))
		if h.Cols > 0 {
			simd.MatMulF32(h.Data[top*k+top:], k, left.Data, x.Rows, x.Data[top:], k, left.Rows, k-top, x.Rows)
		}
		cross.Band(top, top+left.Rows).addProduct(left, y)
	})
}

// complete mirrors the upper triangle and damps the diagonal, which keeps the
// methods from trusting what a few samples happen to share.
func complete(h Matrix) {
	k := h.Cols
	for top := 0; top < k; top += band {
		for j := top; j < k; j++ {
			for i := top; i < min(top+band, j); i++ {
				h.Data[j*k+i] = h.Data[i*k+j]
			}
		}
	}
	floor := Typical(h.Diagonal())
	for i := range k {
		h.Data[i*k+i] += damping * (h.Data[i*k+i] + floor)
	}
}

// Typical returns the median of the positive values, or 1 if there are none.
func Typical(values []float32) float32 {
	positive := slices.DeleteFunc(slices.Clone(values), func(v float32) bool { return v <= 0 })
	if len(positive) == 0 {
		return 1
	}
	slices.Sort(positive)
	return positive[len(positive)/2]
}

// Cost returns trace(eᵀ·h·e).
func Cost(h, e Matrix) float64 {
	product := New(e.Rows, e.Cols)
	product.addProduct(h, e)
	return dot(product.Data, e.Data)
}

// Factor is a Hessian as UᵀU, with its inputs in rising order of energy.
type Factor struct {
	order []int
	u     Matrix
}

// NewFactor factors h, with more damping if float32 needs it.
func NewFactor(ctx context.Context, h Matrix) (*Factor, error) {
	diagonal := h.Diagonal()
	f := &Factor{lists.Indices(diagonal), New(h.Rows, h.Rows)}
	slices.SortStableFunc(f.order, func(a, b int) int { return int(math.Float32bits(diagonal[a])) - int(math.Float32bits(diagonal[b])) })
	for _, extra := range []float32{0, 1e-5, 1e-3, 1e-1} {
		for i, from := range f.order {
			to, row := f.u.Row(i), h.Row(from)
			for j := i; j < len(to); j++ {
				to[j] = row[f.order[j]]
			}
			to[i] *= 1 + extra
		}
		if cholesky(ctx, f.u) || ctx.Err() != nil {
			return f, ctx.Err()
		}
	}
	return nil, errors.New("the sums of its inputs' squares overflow float32; scale the calibration data down")
}

// cholesky replaces the upper triangle of u by its factor, and reports whether there is one.
func cholesky(ctx context.Context, u Matrix) bool {
	const rows, strip = 64, 512
	k := u.Cols
	column := make([]float32, rows)
	for top := 0; top < k && ctx.Err() == nil; top += rows {
		n := min(rows, k-top)
		above := Matrix{top, k, u.Data}.transposedColumns(top, n)
		for i := range above.Data {
			above.Data[i] = -above.Data[i]
		}
		simd.Each(ctx, layout.CeilDiv(k-top, strip), n*top*strip/32, func(s int) {
			first := top + s*strip
			simd.MatMulF32(u.Data[top*k+first:], k, above.Data, top, u.Data[first:], k, n, min(strip, k-first), top)
		})
		for i := top; i < top+n; i++ {
			for p := top; p < i; p++ {
				column[p-top] = -u.Data[p*k+i]
			}
			row := u.Row(i)[i:]
			simd.MatMulF32(row, k, column, rows, u.Data[top*k+i:], k, 1, len(row), i-top)
			if !(row[0] > 0 && row[0] <= math.MaxFloat32) {
				return false
			}
			scale := float32(1 / math.Sqrt(float64(row[0])))
			for j := range row {
				row[j] *= scale
			}
		}
	}
	return true
}
