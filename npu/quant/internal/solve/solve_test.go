package solve

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func random(seed uint64, rows, cols int) Matrix {
	m, source := New(rows, cols), rand.New(rand.NewPCG(seed, 0))
	for i := range m.Data {
		m.Data[i] = float32(source.NormFloat64())
	}
	return m
}

func dense(m Matrix) *mat.Dense {
	d := mat.NewDense(m.Rows, m.Cols, nil)
	for i, v := range m.Data {
		d.Set(i/m.Cols, i%m.Cols, float64(v))
	}
	return d
}

func hessianOf(t *testing.T, x Matrix) Matrix {
	t.Helper()
	m := NewMoments(x.Cols, 0, true)
	m.Add(t.Context(), 0, x, Matrix{})
	m.Complete(false)
	return m.Hessian
}

// The reference is the paper's own form (Frantar et al., 2023, equations 2 and 3), in float64 with gonum's inverse.
func TestGPTQEqualsThePapersUpdates(t *testing.T) {
	const k, n = 210, 9 // more than a band
	w, h, grid := random(1, k, n), hessianOf(t, random(2, 260, k)), Grid{Bits: 4, Group: 32}
	f, err := NewFactor(t.Context(), h)
	if err != nil {
		t.Fatal(err)
	}
	steps, scales := grid.GPTQ(w, f)

	var inverse, update mat.Dense
	if err := inverse.Inverse(dense(h)); err != nil {
		t.Fatal(err)
	}
	left, moved, nearest := dense(w), 0, grid.Round(w, scales)
	for _, r := range slices.Backward(f.order) {
		column, misses := mat.VecDenseCopyOf(inverse.ColView(r)), mat.NewVecDense(n, nil)
		for j := range n {
			scale, step := float64(scales.Row(r / grid.Group)[j]), float64(steps.Row(r)[j])
			if want := max(-8, min(7, left.At(r, j)/scale)); math.Abs(want-step) > 0.501 {
				t.Fatalf("weight %d,%d is %v, want the nearest to %v", r, j, step, want)
			}
			if misses.SetVec(j, left.At(r, j)-step*scale); steps.Row(r)[j] != nearest.Row(r)[j] {
				moved++
			}
		}
		update.RankOne(left, -1/column.AtVec(r), column, misses)
		left.Copy(&update)
		inverse.RankOne(&inverse, -1/column.AtVec(r), column, column)
	}
	if moved < k*n/20 {
		t.Errorf("only %d weights differ from plain rounding", moved)
	}
}

func TestHessianIsTheGramMatrix(t *testing.T) {
	x := random(1, 37, 2*band+5)
	var want mat.Dense
	want.Mul(dense(x).T(), dense(x))
	got := dense(hessianOf(t, x))
	for i := range x.Cols {
		if ratio := got.At(i, i) / want.At(i, i); ratio < 1+damping || ratio > 1+5*damping {
			t.Errorf("damping multiplies element %d by %g", i, ratio)
		}
		got.Set(i, i, want.At(i, i))
	}
	if !mat.EqualApprox(got, &want, 1e-4) {
		t.Error("the products differ")
	}
}

func TestATransformKeepsTheCostOfAnError(t *testing.T) {
	h, e := hessianOf(t, random(1, 50, 48)), random(2, 48, 5)
	change := Transform{Balance(h.Diagonal(), h.Diagonal(), 3, 0), Hadamard(16)}
	moved := change.Weights(e.Clone())
	if got, want := Cost(change.Hessian(h), moved), Cost(h, e); math.Abs(got/want-1) > 1e-5 {
		t.Errorf("the cost is %g, want %g", got, want)
	}
	if !mat.EqualApprox(dense(change.Restore(moved)), dense(e), 1e-5) {
		t.Error("Restore does not undo Weights")
	}
}

func TestMomentsFeelTheLastOfMillionsOfRows(t *testing.T) {
	const rows, samples = 1 << 18, 64
	m, x := NewMoments(1, 0, true), Matrix{rows, 1, slices.Repeat([]float32{0.7}, rows)}
	for i := range samples {
		m.Add(t.Context(), i%2, x, New(rows, 0))
	}
	m.Complete(false)
	mean, _ := m.means()
	if square := m.Hessian.Data[0] / (rows * samples * (1 + 2*damping)); math.Abs(float64(square)-0.49) > 1e-3 || math.Abs(float64(mean.Data[0])-0.7) > 1e-3 {
		t.Errorf("the mean is %g, and the mean square %g", mean.Data[0], square)
	}
}
