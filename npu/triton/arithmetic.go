package triton

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/mlir"
)

// operators has those that are one operator here, by their names in TTIR with no dialect, or in libdevice.
var operators = map[string]string{
	"addi": "Add", "subi": "Sub", "muli": "Mul", "divsi": "Div", "remsi": "FMod", "maxsi": "Max", "minsi": "Min", "absi": "Abs",
	"andi": "BitwiseAnd", "ori": "BitwiseOr", "xori": "BitwiseXor",
	"addf": "Add", "subf": "Sub", "mulf": "Mul", "divf": "Div", "precise_divf": "Div", "remf": "FMod", "negf": "Neg", "absf": "Abs",
	"maximumf": "Max", "minimumf": "Min", "maxnumf": "FMax", "minnumf": "FMin", "powf": "Pow", "roundeven": "Round",
	"sqrt": "Sqrt", "precise_sqrt": "Sqrt", "floor": "Floor", "ceil": "Ceil", "erf": "Erf",
	"exp": "Exp", "exp2": "Exp2", "expm1": "Expm1", "log": "Log", "log2": "Log2", "log1p": "Log1p",
	"sin": "Sin", "cos": "Cos", "tan": "Tan", "asin": "Asin", "acos": "Acos", "atan": "Atan",
	"sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh", "asinh": "Asinh", "acosh": "Acosh", "atanh": "Atanh",
	"pow": "Pow", "fmod": "FMod", "fabs": "Abs", "abs": "Abs", "rint": "Round", "llrint": "Round", "nearbyint": "Round", "fdivide": "Div",
}

// signedForms gives the operations that read their operands as unsigned, by what they then do.
var signedForms = map[string]string{
	"divui": "divsi", "remui": "remsi", "maxui": "maxsi", "minui": "minsi", "shrui": "shrsi", "extui": "cast", "uitofp": "cast",
	"ult": "slt", "ule": "sle", "ugt": "sgt", "uge": "sge",
}

// arithmetic builds an element-wise operation. Its type is the last that is written: for a comparison, its operands'.
func (b *builder) arithmetic(op *mlir.Op, in []value, dtype npu.DType) *node {
	name := op.Name[strings.Index(op.Name, ".")+1:]
	switch {
	case (name == "cmpi" || name == "cmpf") && len(op.Words) > 0:
		name = op.Words[0]
	case name == "extern_elementwise":
		b.site.op = op.Attrs["symbol"]
		name = strings.TrimPrefix(strings.TrimPrefix(b.site.op, "__nv_"), "fast_")
		if len(in) > 0 && in[0].dtype == npu.F32 {
			name = strings.TrimSuffix(name, "f")
		}
	}
	args := lists.Map(in, func(v value) *node {
		if v.into != nil {
			b.failf("a pointer can only be added to, loaded from and stored to")
		}
		return v.node
	})
	if signed := signedForms[name]; signed != "" && op.Name != "arith.cmpf" {
		name, args = signed, lists.Map(args, func(x *node) *node { return b.cast(x, cmp.Or(unsigned[x.dtype], x.dtype)) })
	}
	if name == "powi" && len(args) == 2 {
		name, args[1] = "pow", b.cast(args[1], dtype)
	}
	for _, x := range args {
		b.need(x.dtype == args[0].dtype)
	}
	result := b.compute(name, b.inCommonType(name, args), dtype)
	if result == nil {
		b.failf("this cannot be lowered; the manual's page on Triton lists the operations that can")
	}
	if strings.HasPrefix(op.Name, "arith.cmp") {
		return result
	}
	return b.cast(result, dtype)
}

// keepsRange has the operations whose results are no larger than their operands.
var keepsRange = []string{"maxsi", "minsi", "remsi", "andi", "ori", "xori"}

// inCommonType moves operands to a type that vector units usually have, where the result is the same once it is cast back.
func (b *builder) inCommonType(name string, args []*node) []*node {
	if slices.Contains(keepsRange, name) || name == "divsi" && len(args) == 2 && args[1].interval.least > 0 {
		if narrow := lists.Map(args, b.in32Bits); !slices.Contains(narrow, nil) {
			return narrow
		}
	}
	return lists.Map(args, func(x *node) *node {
		switch {
		case x.dtype == npu.BF16 || x.dtype.IsMinifloat():
			return b.cast(x, npu.F32)
		case x.dtype.IsFloat() || x.dtype == npu.Bool || x.dtype.Bits() >= 32:
			return x
		}
		return b.cast(x, npu.I32)
	})
}

// compute returns nil for an operation that it does not know.
func (b *builder) compute(name string, args []*node, to npu.DType) *node {
	if len(args) == 0 {
		return nil
	}
	x, y, dtype := args[0], args[len(args)-1], args[0].dtype
	do := func(operator string, args ...*node) *node {
		b.need(npu.LookupOp(operator).Arity() == len(args))
		return b.apply(operator, dtype, args...)
	}
	test := b.compare
	switch name {
	case "cast", "extf", "truncf", "fptosi":
		return x
	case "fptoui":
		return b.cast(x, cmp.Or(unsigned[to], to))
	case "extsi", "sitofp":
		if dtype == npu.Bool { // its one bit is the sign
			return b.where(x, b.number(to, -1), b.number(to, 0))
		}
		return x
	case "trunci":
		if to == npu.Bool {
			return do("BitwiseAnd", x, b.number(dtype, 1))
		} else if dtype == npu.I64 && !x.within32Bits() { // forms look through a plain cast, and an address would then use all 64 bits
			return b.apply("BitwiseAnd", npu.I32, b.low32(x), b.number(npu.I32, -1))
		}
		return x
	case "fp_to_fp":
		if b.op.Attrs["rounding"] == "rtz" {
			b.failf("casts round to the nearest here; leave out fp_downcast_rounding")
		}
		if to.IsMinifloat() { // Triton clamps infinities too, which the operator Saturate would keep
			return do("Max", do("Min", x, b.number(dtype, to.Largest())), b.number(dtype, -to.Largest()))
		}
		return x
	case "eq", "oeq":
		return test("Equal", x, y)
	case "ne", "une":
		return b.not(test("Equal", x, y))
	case "slt", "olt":
		return test("Less", x, y)
	case "sle", "ole":
		return test("LessOrEqual", x, y)
	case "sgt", "ogt":
		return test("Less", y, x)
	case "sge", "oge":
		return test("LessOrEqual", y, x)
	case "one":
		return b.or(test("Less", x, y), test("Less", y, x))
	case "ord":
		return b.and(test("Equal", x, x), test("Equal", y, y))
	case "uno", "isnan", "isnand":
		return b.not(b.compute("ord", args, to))
	case "shli":
		return do("Mul", x, do("Pow", b.number(dtype, 2), y))
	case "shrsi": // With its low bits cleared, x divides exactly. The last power of two is negative.
		power := do("Pow", b.number(dtype, 2), y)
		return do("Mul", do("Div", do("Sub", x, do("BitwiseAnd", x, do("Sub", power, b.number(dtype, 1)))), power), do("Sign", power))
	case "isinf", "isinfd":
		return test("Equal", do("Abs", x), b.number(dtype, math.Inf(1)))
	case "finite", "isfinited":
		return test("Less", do("Abs", x), b.number(dtype, math.Inf(1)))
	case "trunc":
		return b.where(test("Less", x, b.number(dtype, 0)), do("Ceil", x), do("Floor", x))
	case "log10":
		return do("Mul", do("Log", args...), b.number(dtype, math.Log10E))
	case "rsqrt":
		return do("Reciprocal", do("Sqrt", args...))
	case "fma":
		b.need(len(args) == 3)
		return do("Add", do("Mul", x, args[1]), y)
	case "clampf":
		b.need(len(args) == 3)
		if b.op.Attrs["propagateNan"] == "all" {
			return do("Min", do("Max", x, args[1]), y)
		}
		return do("FMin", do("FMax", x, args[1]), y)
	case "round", "llround": // halves go away from zero
		size := do("Abs", x)
		whole := do("Floor", size)
		return do("Mul", do("Sign", x), do("Add", whole, b.cast(test("LessOrEqual", b.number(dtype, 0.5), do("Sub", size, whole)), dtype)))
	}
	switch operator := operators[name]; {
	case operator == "":
		return nil
	case dtype != npu.Bool:
		return do(operator, args...)
	case name == "andi" || name == "muli" || name == "minsi":
		return b.and(x, y)
	case name == "ori" || name == "maxsi":
		return b.or(x, y)
	case name == "xori" && y.is(1):
		return b.not(x)
	case name == "xori" || name == "addi" || name == "subi":
		return b.not(test("Equal", x, y))
	}
	return nil
}
