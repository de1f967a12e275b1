package affine

import (
	"math"

	"npulab/npu"
)

// This file has gemmlowp's fixed-point functions on single numbers, from which tables are filled.
// Qm.n is a number of 32 bits, of which m are whole and n are the fraction.

const (
	one = math.MaxInt32 // as near as Q0.31 comes

	// Newton's method for 1/d starts from 48/17 - 32/17 d, in Q2.29.
	newtonStart = (48<<29 + 8) / 17
	newtonSlope = -(32<<29 + 8) / 17
	newtonSteps = 3
)

func times(a, b int) int { return npu.DoubleRounding.Apply(a, b, 0) }

// divideByPowerOfTwo rounds ties away from zero.
func divideByPowerOfTwo(x, n int) int { return int(math.Round(math.Ldexp(float64(x), -n))) }

func fraction(x float64) int { return int(math.Round(x * (1 << 31))) }

// exp returns e^x in Q0.31, as gemmlowp does. x is not positive, and has the given whole bits, at most 5.
func exp(x, whole int) int {
	if x == 0 {
		return one
	}
	// Four terms of Taylor's series about -1/8 cover [-1/4, 0). Each bit of the rest is a factor.
	quarter := 1 << (29 - whole)
	near := x&(quarter-1) - quarter
	d := near<<whole + 1<<28
	square := times(d, d)
	higher := divideByPowerOfTwo(times(divideByPowerOfTwo(times(square, square), 2)+times(square, d), fraction(1.0/3))+square, 1)
	centre := fraction(math.Exp(-1.0 / 8))
	y := centre + times(centre, d+higher)
	for bit := range whole + 2 {
		if (near-x)&(quarter<<bit) != 0 {
			y = times(y, fraction(math.Exp(-math.Ldexp(1, bit-2))))
		}
	}
	return y
}

// twiceInverse returns 2/(1+x) in Q2.29, for x in Q0.31.
func twiceInverse(x int) int {
	d := (x + one + 1) / 2
	y := newtonStart + times(d, newtonSlope)
	for range newtonSteps {
		y += 4 * times(y, 1<<29-times(d, y))
	}
	return y
}

// logistic returns 1/(1+e^-x) in Q0.31, as gemmlowp does, for x in Q4.27.
func logistic(x int) int {
	switch {
	case x < 0:
		return one - logistic(-x)
	case x == 0:
		return 1 << 30
	}
	return min(2*twiceInverse(exp(-x, 4)), one)
}

// tanh returns the hyperbolic tangent in Q0.31, as gemmlowp does, for x in Q4.27.
func tanh(x int) int {
	switch {
	case x < 0:
		return -tanh(-x)
	case x == 0:
		return 0
	}
	return min(4*(twiceInverse(exp(-x, 5))-1<<29), one)
}
