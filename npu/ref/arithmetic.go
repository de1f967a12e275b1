package ref

import (
	"cmp"
	"math"

	"npulab/npu"
)

// operation is a function of two elements.
type operation struct {
	*npu.Op
	onBools npu.DType // the type that two Bools are worked in; 0 if they are refused
}

func scalar(f func(x, y float64) float64) *npu.Op { return &npu.Op{Binary: f} }

var (
	addition       = operation{npu.LookupOp("Add"), npu.Bool}
	subtraction    = operation{npu.LookupOp("Sub"), 0}
	multiplication = operation{npu.LookupOp("Mul"), npu.Bool}
	division       = operation{npu.LookupOp("Div"), npu.F64}
	maximum        = operation{npu.LookupOp("Max"), npu.Bool}
	minimum        = operation{npu.LookupOp("Min"), npu.Bool}
	floorDivision  = operation{&npu.Op{Binary: floorDivide, Integer: floorQuotient, Unsigned: npu.LookupOp("Div").Unsigned}, npu.I8}
	modulo         = operation{npu.LookupOp("Mod"), npu.I8}
	power          = operation{npu.LookupOp("Pow"), npu.I8}
)

func floorQuotient(x, y int64) int64 {
	switch {
	case y == 0:
		return 0
	case x%y != 0 && x < 0 != (y < 0):
		return x/y - 1
	}
	return x / y
}

// floorDivide agrees with the exact remainder, which the floor of a rounded x/y may not: 1 // 0.1 is 9.
func floorDivide(x, y float64) float64 {
	if y == 0 {
		return x / y
	}
	remainder := math.Mod(x, y)
	quotient := math.Round((x - remainder) / y)
	if remainder != 0 && remainder < 0 != (y < 0) {
		quotient--
	}
	return math.Copysign(quotient, x/y)
}

// apply makes a tensor of dtype from the same elements of operands that broadcast together.
func (c call) apply(op *npu.Op, dtype npu.DType, operands ...*npu.Tensor) *npu.Tensor {
	var shape npu.Shape
	for _, t := range operands {
		shape = c.broadcastShapes(shape, t.Shape())
	}
	out, in := c.zeros(dtype, shape), make([]strided, len(operands))
	if out.Len() == 0 {
		return out
	}
	for i, t := range operands {
		in[i] = over(t).broadcast(shape)
	}
	newEvaluator(nil).eachChunk(over(out), ascending(len(shape)), stage{in: in, dtype: out.DType(), cost: 5, apply: operatorFunction(op, dtype, in)})
	return out
}

func (c call) arithmetic(op operation, x, y any) *npu.Tensor {
	in, dtype := c.operands(x, y)
	switch {
	case dtype == npu.Bool && op.onBools == 0:
		c.fail("it does not take bools; use NotEqual or Not, or AsType first")
	case dtype == npu.Bool:
		dtype = op.onBools
	case !dtype.IsFloat() && op == division:
		dtype = npu.F64
	}
	return c.apply(op.Op, dtype, c.convert(x, in[0], dtype), c.convert(y, in[1], dtype))
}

// Add returns x + y.
func Add(x, y any) *npu.Tensor { return call("Add").arithmetic(addition, x, y) }

// Sub returns x - y.
func Sub(x, y any) *npu.Tensor { return call("Sub").arithmetic(subtraction, x, y) }

// Mul returns x * y.
func Mul(x, y any) *npu.Tensor { return call("Mul").arithmetic(multiplication, x, y) }

// Div returns x / y. Integers give F64.
func Div(x, y any) *npu.Tensor { return call("Div").arithmetic(division, x, y) }

// FloorDiv is Python's x // y. An integer divided by zero gives 0.
func FloorDiv(x, y any) *npu.Tensor { return call("FloorDiv").arithmetic(floorDivision, x, y) }

// Mod is Python's x % y, which has the sign of y.
func Mod(x, y any) *npu.Tensor { return call("Mod").arithmetic(modulo, x, y) }

// Pow returns x to the power y.
func Pow(x, y any) *npu.Tensor {
	const c call = "Pow"
	in, dtype := c.operands(x, y)
	out := c.arithmetic(power, c.convert(x, in[0], dtype), c.convert(y, in[1], dtype))
	if !dtype.IsFloat() && out.Len() > 0 && Item(Min(in[1])) < 0 {
		c.fail("integers cannot be raised to a negative power; use AsType first")
	}
	return out
}

// Maximum returns the larger of x and y, or NaN if either is NaN.
func Maximum(x, y any) *npu.Tensor { return call("Maximum").arithmetic(maximum, x, y) }

// Minimum returns the smaller of x and y, or NaN if either is NaN.
func Minimum(x, y any) *npu.Tensor { return call("Minimum").arithmetic(minimum, x, y) }

// Clip limits x to the range from low to high.
func Clip(x, low, high any) *npu.Tensor {
	const c call = "Clip"
	in, dtype := c.operands(x, low, high)
	return c.arithmetic(minimum, c.arithmetic(maximum, c.convert(x, in[0], dtype), low), high)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// comparison compares integers exactly, whatever their types.
func (c call) comparison(x, y any, holds func(x, y float64) bool) *npu.Tensor {
	in, dtype := c.operands(x, y)
	a, b := in[0].DType(), in[1].DType()
	op := scalar(func(x, y float64) float64 { return truth(holds(x, y)) })
	if a.IsFloat() || b.IsFloat() {
		return c.apply(op, npu.Bool, c.cast(in[0], dtype), c.cast(in[1], dtype))
	}
	op.Integer = func(x, y int64) int64 {
		order := cmp.Or(cmp.Compare(truth(a == npu.U64 && x < 0), truth(b == npu.U64 && y < 0)), cmp.Compare(x, y))
		return int64(truth(holds(float64(order), 0)))
	}
	return c.apply(op, npu.Bool, in...)
}

// Equal returns the mask x == y.
func Equal(x, y any) *npu.Tensor {
	return call("Equal").comparison(x, y, func(x, y float64) bool { return x == y })
}

// NotEqual returns the mask x != y.
func NotEqual(x, y any) *npu.Tensor {
	return call("NotEqual").comparison(x, y, func(x, y float64) bool { return x != y })
}

// Less returns the mask x < y.
func Less(x, y any) *npu.Tensor {
	return call("Less").comparison(x, y, func(x, y float64) bool { return x < y })
}

// LessEqual returns the mask x <= y.
func LessEqual(x, y any) *npu.Tensor {
	return call("LessEqual").comparison(x, y, func(x, y float64) bool { return x <= y })
}

// Greater returns the mask x > y.
func Greater(x, y any) *npu.Tensor {
	return call("Greater").comparison(x, y, func(x, y float64) bool { return x > y })
}

// GreaterEqual returns the mask x >= y.
func GreaterEqual(x, y any) *npu.Tensor {
	return call("GreaterEqual").comparison(x, y, func(x, y float64) bool { return x >= y })
}

func (c call) mask(x any) *npu.Tensor { return c.cast(c.array(x), npu.Bool) }

// And returns the mask of where neither x nor y is zero.
func And(x, y any) *npu.Tensor {
	const c call = "And"
	return c.arithmetic(minimum, c.mask(x), c.mask(y))
}

// Or returns the mask of where x or y is not zero.
func Or(x, y any) *npu.Tensor {
	const c call = "Or"
	return c.arithmetic(maximum, c.mask(x), c.mask(y))
}

// Not returns the mask of where x is zero.
func Not(x any) *npu.Tensor { return Equal(call("Not").array(x), 0) }

// Where takes x where the condition is not zero, and y elsewhere.
func Where(condition, x, y any) *npu.Tensor {
	const c call = "Where"
	in, dtype := c.operands(x, y)
	return c.apply(npu.LookupOp("Where"), dtype, c.mask(condition), c.convert(x, in[0], dtype), c.convert(y, in[1], dtype))
}
