package simd

import "math"

// Binary is an operation on pairs of float32 values.
type Binary int

// The operations. Max and Min are Go's: they pass NaN on, and put -0 below +0.
const (
	Add Binary = iota
	Sub
	Mul
	Div
	Max
	Min
	AddProduct // dst + float32(x*y), unfused
	MulAdd     // dst + x*y, with one rounding
)

// Apply sets each dst[i] from x[i] and y[i]. dst may be x or y itself.
func (op Binary) Apply(dst, x, y []float32) {
	x, y = x[:len(dst)], y[:len(dst)]
	if done := op.applyVectors(dst, x, y); done < len(dst) {
		op.applyTwin(dst[done:], x[done:], y[done:])
	}
}

func (op Binary) applyTwin(dst, x, y []float32) {
	x, y = x[:len(dst)], y[:len(dst)]
	for i := range dst {
		switch op {
		case Add:
			dst[i] = x[i] + y[i]
		case Sub:
			dst[i] = x[i] - y[i]
		case Mul:
			dst[i] = x[i] * y[i]
		case Div:
			dst[i] = x[i] / y[i]
		case Max:
			dst[i] = max(x[i], y[i])
		case Min:
			dst[i] = min(x[i], y[i])
		case AddProduct:
			dst[i] += float32(x[i] * y[i])
		case MulAdd:
			dst[i] = fma(x[i], y[i], dst[i])
		}
	}
}

// Fill sets every element of x.
func Fill(x []float32, value float32) {
	for i := fillVectors(x, value); i < len(x); i++ {
		x[i] = value
	}
}

// AbsMax returns the largest magnitude in x, a NaN if there is one, or 0 for no elements.
func AbsMax(x []float32) float32 {
	bits, done := absMaxVectors(x) // magnitudes sort as their bits do, with NaN last
	for _, v := range x[done:] {
		bits = max(bits, math.Float32bits(v)&^(1<<31))
	}
	return math.Float32frombits(bits)
}

// Extreme returns the Max or the Min of running and all of row. It works on many lanes at once, since the order does not matter.
func (op Binary) Extreme(running float32, row []float32) float32 {
	const width = 64
	if len(row) >= width {
		lanes := [width]float32(row[len(row)-width:])
		for ; len(row) > width; row = row[width:] {
			op.Apply(lanes[:], lanes[:], row)
		}
		for half := width / 2; half >= 8; half /= 2 {
			op.Apply(lanes[:half], lanes[:], lanes[half:])
		}
		row = lanes[:8]
	}
	for _, x := range row {
		if op == Max && !(x < running) {
			running = max(running, x)
		} else if op == Min && !(x > running) {
			running = min(running, x)
		}
	}
	return running
}
