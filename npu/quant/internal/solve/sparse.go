package solve

import (
	"math"

	"npulab/internal/simd"
)

// kept returns, for each weight, a score that is zero if the grid's sparsity drops it. It is empty if the grid is dense.
// A weight counts by the error that dropping it causes: its square, times the importance of its row, if that is known.
func (g Grid) kept(w Matrix, importance []float32) Matrix {
	if g.Sparsity == 0 {
		return Matrix{}
	}
	scores := w.Clone()
	for r, weight := range importance {
		root := float32(math.Sqrt(float64(weight)))
		simd.Mul.ApplyScalar(scores.Row(r), scores.Row(r), root)
	}
	for j := range w.Cols {
		g.Sparsity.Keep(scores.Data[j:], w.Cols)
	}
	return scores
}

// Prune returns w with the grid's sparsity, which is w itself if the grid is dense.
func (g Grid) Prune(w Matrix, importance []float32) Matrix { return masked(w, g.kept(w, importance)) }

func masked(w, kept Matrix) Matrix {
	if kept.Data == nil {
		return w
	}
	w = w.Clone()
	mask(w.Data, kept.Data)
	return w
}

func mask(values, kept []float32) {
	for i, score := range kept {
		if score == 0 {
			values[i] = 0
		}
	}
}
