package kernels

import "math"

func geluTanh(x float64) float64 {
	return 0.5 * x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

func sumAndProduct(a, b, c, d, e float32) (float32, float32) {
	return a + b + c + d + e, a * b * c * d * e
}

func triple(x float32) float32 { return 3 * x }

func root(x float64) float64 {
	if x < 0 {
		panic("no root")
	}
	return math.Sqrt(x)
}
