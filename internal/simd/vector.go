package simd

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
		}
	}
}
