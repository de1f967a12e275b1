package solve

import (
	"math"
	"math/rand/v2"

	"npulab/internal/lists"
	"npulab/internal/simd"
)

// Hadamard returns an orthogonal matrix whose entries are all ±1/√n, for n a
// power of two. Its rows have fixed random signs, or inputs that are all
// positive would pile up in the first output.
func Hadamard(n int) Matrix {
	h, signs := New(n, n), rand.NewPCG(1, 2)
	for i := range n {
		row := h.Row(i)
		row[0] = float32(1-2*int(signs.Uint64()>>63)) / float32(math.Sqrt(float64(n)))
		for size := 1; size < n; size *= 2 {
			for j, v := range row[:size] {
				if row[size+j] = v; i&size != 0 {
					row[size+j] = -v
				}
			}
		}
	}
	return h
}

// Orthogonal is [Hadamard] for any n. Unless that is a power of two, it is Hartley's matrix, whose entries are within ±√(2/n).
func Orthogonal(n int) Matrix {
	if n&(n-1) == 0 {
		return Hadamard(n)
	}
	h, signs := New(n, n), rand.NewPCG(1, 2)
	for i := range n {
		size := float64(1-2*int(signs.Uint64()>>63)) / math.Sqrt(float64(n))
		for j := range n {
			sin, cos := math.Sincos(2 * math.Pi * float64(i*j%n) / float64(n))
			h.Row(i)[j] = float32(size * (sin + cos))
		}
	}
	return h
}

// Transform changes a layer's basis and leaves its product as it is: inputs
// become (x/Smooth)·R, and weights Rᵀ·(Smooth·w), with R repeated along the diagonal.
type Transform struct {
	Smooth   []float32 // nil for none
	Rotation Matrix    // empty for none
}

// Weights returns w in the new basis, and may overwrite w.
func (t Transform) Weights(w Matrix) Matrix {
	w.ScaleRows(t.Smooth)
	return t.rotate(w)
}

// Restore undoes [Transform.Weights].
func (t Transform) Restore(w Matrix) Matrix {
	w = Transform{Rotation: t.Rotation.Transposed()}.rotate(w)
	w.ScaleRows(Reciprocals(t.Smooth))
	return w
}

// Hessian returns that of the new inputs. It does not change h.
func (t Transform) Hessian(h Matrix) Matrix {
	if t.Smooth == nil && t.Rotation.Rows == 0 {
		return h
	}
	return t.inputs().Weights(t.inputs().Weights(h.Clone()).Transposed())
}

// inputs returns the transform that does to a matrix's rows what t does to the inputs.
func (t Transform) inputs() Transform { return Transform{Reciprocals(t.Smooth), t.Rotation} }

func (t Transform) rotate(m Matrix) Matrix {
	n := t.Rotation.Rows
	if n == 0 {
		return m
	}
	out, left := New(m.Rows, m.Cols), t.Rotation.Transposed()
	for top := 0; top < m.Rows; top += n {
		simd.MatMulF32(out.Data[top*m.Cols:], m.Cols, left.Data, n, m.Data[top*m.Cols:], m.Cols, n, m.Cols, n)
	}
	return out
}

// Reciprocals returns 1/v for each value.
func Reciprocals(values []float32) []float32 {
	return lists.Map(values, func(v float32) float32 { return 1 / v })
}

// Balance returns inputs^alpha / weights^beta for each channel, scaled to a geometric mean of 1.
// A channel that is nearly unused is not trusted to stay so.
func Balance(inputs, weights []float32, alpha, beta float64) []float32 {
	const floor = 0.05
	leastInput, leastWeight := floor*float64(Typical(inputs)), floor*float64(Typical(weights))
	logs, mean := make([]float64, len(inputs)), 0.0
	for i := range logs {
		logs[i] = alpha*math.Log(max(float64(inputs[i]), leastInput)) - beta*math.Log(max(float64(weights[i]), leastWeight))
		mean += logs[i] / float64(len(logs))
	}
	return lists.Map(logs, func(l float64) float32 { return float32(math.Exp(l - mean)) })
}
