package ref

import (
	"math"
	"strconv"

	"npulab/npu"
)

// real applies a function whose results are floats: integers give the least float type that holds them.
func (c call) real(x any, op *npu.Op) *npu.Tensor {
	t := c.array(x)
	if t.DType().IsFloat() {
		return c.apply(op, t.DType(), t)
	}
	dtype := promote(t.DType(), npu.F16)
	return c.apply(op, dtype, c.cast(t, dtype))
}

// sameType applies the named operator, and keeps the type.
func (c call) sameType(x any, op string) *npu.Tensor {
	t := c.array(x)
	return c.apply(npu.LookupOp(op), held(t.DType()), t)
}

// Neg returns -x.
func Neg(x any) *npu.Tensor {
	const c call = "Neg"
	return c.sameType(c.numeric(x), "Neg")
}

func (c call) numeric(x any) *npu.Tensor {
	t := c.array(x)
	if t.DType() == npu.Bool {
		c.fail("it does not take bools; use Not, or AsType first")
	}
	return t
}

// Abs returns |x|.
func Abs(x any) *npu.Tensor { return call("Abs").sameType(x, "Abs") }

// Sign returns -1, 0 or 1.
func Sign(x any) *npu.Tensor {
	const c call = "Sign"
	return c.sameType(c.numeric(x), "Sign")
}

// Floor rounds down.
func Floor(x any) *npu.Tensor { return call("Floor").sameType(x, "Floor") }

// Ceil rounds up.
func Ceil(x any) *npu.Tensor { return call("Ceil").sameType(x, "Ceil") }

// Round rounds to the nearest integer, and halves to the even one.
func Round(x any) *npu.Tensor {
	const c call = "Round"
	t := c.array(x)
	if t.DType() == npu.Bool {
		return c.cast(t, npu.F16) // as in NumPy
	}
	return c.sameType(t, "Round")
}

// Sqrt returns the square root of x.
func Sqrt(x any) *npu.Tensor { return call("Sqrt").real(x, npu.LookupOp("Sqrt")) }

// Exp returns e to the power x.
func Exp(x any) *npu.Tensor { return call("Exp").real(x, npu.LookupOp("Exp")) }

// Log returns the natural logarithm of x.
func Log(x any) *npu.Tensor { return call("Log").real(x, npu.LookupOp("Log")) }

// Log2 returns the binary logarithm of x.
func Log2(x any) *npu.Tensor { return call("Log2").real(x, &npu.Op{Unary: log2}) }

// Log10 returns the decimal logarithm of x.
func Log10(x any) *npu.Tensor { return call("Log10").real(x, &npu.Op{Unary: log10}) }

// log2 keeps the digits that math.Log2 cancels just above 1.
func log2(x float64) float64 {
	if 1 < x && x < 2 {
		return math.Log(x) / math.Ln2
	}
	return math.Log2(x)
}

// log10 is exact at the powers of ten, where math.Log10 may fall short and so floor to one less.
func log10(x float64) float64 {
	y := npu.LookupOp("Log").Unary(x) / math.Ln10
	if whole := math.Round(y); whole != 0 && math.Abs(y-whole) < 1e-12 {
		if power, _ := strconv.ParseFloat("1e"+strconv.Itoa(int(whole)), 64); power == x { // math.Pow10 is not always the nearest
			return whole
		}
	}
	return y
}

// Sin returns the sine of x.
func Sin(x any) *npu.Tensor { return call("Sin").real(x, npu.LookupOp("Sin")) }

// Cos returns the cosine of x.
func Cos(x any) *npu.Tensor { return call("Cos").real(x, npu.LookupOp("Cos")) }

// Tanh returns the hyperbolic tangent of x.
func Tanh(x any) *npu.Tensor { return call("Tanh").real(x, npu.LookupOp("Tanh")) }

// IsNaN returns the mask of where x is NaN.
func IsNaN(x any) *npu.Tensor {
	t := call("IsNaN").array(x)
	return NotEqual(t, t)
}

// IsFinite returns the mask of where x is neither NaN nor infinite.
func IsFinite(x any) *npu.Tensor { return Less(Abs(call("IsFinite").array(x)), math.Inf(1)) }

// Map applies f to each element in order, as in Map(x, math.Erf). Floats keep their type, and integers give F64.
func Map(x any, f func(float64) float64) *npu.Tensor {
	const c call = "Map"
	t := c.array(x)
	if f == nil {
		c.fail("the function is nil")
	}
	values := t.Float64s()
	for i, v := range values {
		values[i] = f(v)
	}
	return c.checked(npu.FromValues(floatType(t.DType()), values, t.Shape()...))
}

func floatType(dtype npu.DType) npu.DType {
	if dtype.IsFloat() {
		return dtype
	}
	return npu.F64
}
