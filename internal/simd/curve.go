package simd

import (
	"math"
	"sync"
)

const (
	curvePieces = 16
	curveTerms  = 14
)

// Curve applies a smooth function quickly, and still to the bit. It evaluates a
// polynomial in float64, and keeps the result if all values within the
// polynomial's error round to one float32. Otherwise it calls the function.
type Curve struct {
	f      func(float64) float64
	pieces func() *pieces
}

// pieces holds a polynomial in [-1/2, 1/2] for each piece. x*scale + shift is
// the number of x's piece plus the polynomial's argument.
type pieces struct {
	terms        [curveTerms][curvePieces]float64
	doubt        [curvePieces]float64
	scale, shift float64
	count        uint64
	// rows has the same again, a piece at a time: its terms, then its doubt.
	rows [curvePieces][curveTerms + 2]float64
}

// NewCurve prepares f, which must be analytic from lo to hi. It is quick there,
// and right everywhere.
func NewCurve(f func(float64) float64, lo, hi float64) *Curve {
	return &Curve{f, sync.OnceValue(func() *pieces { return fit(f, lo, hi) })}
}

// Apply sets dst[i] to float32(f(float64(x[i]))). The two must not overlap.
func (c *Curve) Apply(dst, x []float32) {
	for i := c.applyVectors(dst, x[:len(dst)]); i < len(dst); i++ {
		dst[i] = float32(c.f(float64(x[i])))
	}
}

// fit interpolates each piece at Chebyshev's nodes, and measures the error.
func fit(f func(float64) float64, lo, hi float64) *pieces {
	p := &pieces{scale: curvePieces / (hi - lo), count: curvePieces}
	p.shift = -lo*p.scale - 0.5
	for piece := range curvePieces {
		at := func(t float64) float64 { return f((float64(piece) + t - p.shift) / p.scale) }
		var nodes, terms [curveTerms]float64
		for i := range nodes {
			nodes[i] = math.Cos(math.Pi*(float64(i)+0.5)/curveTerms) / 2
			terms[i] = at(nodes[i])
		}
		for order := 1; order < curveTerms; order++ { // Newton's divided differences
			for i := curveTerms - 1; i >= order; i-- {
				terms[i] = (terms[i] - terms[i-1]) / (nodes[i] - nodes[i-order])
			}
		}
		for order := curveTerms - 2; order >= 0; order-- { // multiplied out
			for i := order; i < curveTerms-1; i++ {
				terms[i] -= nodes[order] * terms[i+1]
			}
		}
		var worst, peak float64
		for t := -0.5; t <= 0.5; t += 1.0 / 128 {
			y, want := 0.0, at(t)
			for i := curveTerms - 1; i >= 0; i-- {
				y = y*t + terms[i]
			}
			worst, peak = max(worst, math.Abs(y-want)), max(peak, math.Abs(want))
		}
		// The margins cover what lies between the samples, and the roundings of both sides.
		p.doubt[piece] = 4*worst + 0x1p-44*peak
		for i, term := range terms {
			p.terms[i][piece] = term
		}
		copy(p.rows[piece][:], append(terms[:], p.doubt[piece]))
	}
	return p
}
