package translate

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"strings"
	"unsafe"

	"npulab/internal/interpreted"

	"golang.org/x/tools/go/ssa"

	"npulab/internal/lists"
	"npulab/npu/internal/scalar"
)

// kind is a type as registers hold it. A bool is a uint of 8 bits.
type kind struct {
	class string // float, int or uint
	bits  int
}

var sizes = types.SizesFor("gc", "amd64")

func kindOf(t types.Type) (kind, bool) {
	basic, ok := types.Default(t).Underlying().(*types.Basic)
	if !ok || basic.Info()&(types.IsFloat|types.IsInteger|types.IsBoolean) == 0 {
		return kind{}, false
	}
	k := kind{"int", 8 * int(sizes.Sizeof(basic))}
	if basic.Info()&types.IsFloat != 0 {
		k.class = "float"
	} else if basic.Info()&(types.IsUnsigned|types.IsBoolean) != 0 {
		k.class = "uint"
	}
	return k, true
}

func (f *frame) kind(t types.Type) kind {
	k, ok := kindOf(t)
	if !ok {
		f.refuse("it uses a %s, which is not a number", types.TypeString(t, (*types.Package).Name))
	}
	return k
}

// narrow rounds or wraps a result that was worked in 64 bits.
func (f *frame) narrow(register int, k kind) int {
	if k.bits == 64 {
		return register
	}
	return f.emit(fmt.Sprint(k.class, k.bits), register)
}

func (f *frame) value(v ssa.Value) int {
	k := f.kind(v.Type())
	c, isConstant := v.(*ssa.Const)
	switch {
	case !isConstant:
		return f.values[v][0]
	case c.Value == nil || c.Value.Kind() == constant.Bool && !constant.BoolVal(c.Value):
		return f.constant(0)
	case c.Value.Kind() == constant.Bool:
		return f.constant(1)
	case k == kind{"float", 32}:
		x, _ := constant.Float32Val(c.Value)
		return f.constant(math.Float64bits(float64(x)))
	case k.class == "float":
		return f.constant(math.Float64bits(c.Float64()))
	case k.class == "int":
		return f.constant(uint64(c.Int64()))
	}
	return f.constant(c.Uint64())
}

func (f *frame) instruction(instr ssa.Instruction) {
	switch v := instr.(type) {
	case *ssa.Phi, *ssa.DebugRef, *ssa.RunDefers, *ssa.MakeInterface: // the last is judged where it is used
	case *ssa.BinOp:
		f.values[v] = []int{f.binary(v.Op.String(), f.kind(v.X.Type()), f.kind(v.Y.Type()), f.value(v.X), f.value(v.Y))}
	case *ssa.UnOp:
		if _, isFunc := v.Type().Underlying().(*types.Signature); !isFunc || v.Op != token.MUL {
			f.values[v] = []int{f.unary(v)}
		}
	case *ssa.ChangeType:
		f.values[v] = []int{f.value(v.X)}
	case *ssa.Convert:
		f.values[v] = []int{f.convert(f.value(v.X), f.kind(v.X.Type()), f.kind(v.Type()))}
	case *ssa.Extract:
		f.values[v] = f.values[v.Tuple][v.Index:][:1]
	case *ssa.Call:
		f.values[v] = f.callOf(&v.Call)
	case *ssa.Panic:
		f.panicIf(f.constant(1), f.message(v.X))
	case *ssa.Store:
		f.refuse("it assigns to a variable outside it")
	default:
		f.refuse("it does more than arithmetic, branches, loops and calls")
	}
}

func (f *frame) message(v ssa.Value) string {
	if boxed, ok := v.(*ssa.MakeInterface); ok {
		if c, ok := boxed.X.(*ssa.Const); ok && c.Value != nil {
			if c.Value.Kind() == constant.String {
				return constant.StringVal(c.Value)
			}
			return c.Value.String()
		}
	}
	f.refuse("it panics with something other than a constant")
	return ""
}

func (f *frame) binary(op string, k, right kind, x, y int) int {
	switch {
	case strings.HasPrefix(op, ">") && op != ">>":
		op, x, y = "<"+op[1:], y, x
	case (op == "/" || op == "%") && k.class != "float":
		f.panicIf(f.emit("int ==", y, f.constant(0)), "integer divide by zero")
	case (op == "<<" || op == ">>") && right.class == "int":
		f.panicIf(f.emit("int <", y, f.constant(0)), "negative shift amount")
	}
	name := k.class + " " + op
	if !scalar.HasOperation(name) {
		name = "int " + op
	}
	if op == "==" || op == "!=" || op == "<" || op == "<=" {
		return f.emit(name, x, y)
	}
	return f.narrow(f.emit(name, x, y), k)
}

func (f *frame) unary(v *ssa.UnOp) int {
	switch k := f.kind(v.Type()); {
	case v.Op == token.MUL:
		return f.constant(load(f.address(v.X), k))
	case v.Op == token.NOT:
		return f.binary("^", k, k, f.value(v.X), f.constant(1))
	case v.Op == token.XOR:
		return f.binary("^", k, k, f.value(v.X), f.constant(math.MaxUint64))
	case k.class == "float":
		return f.emit("float negate", f.value(v.X))
	default:
		return f.binary("-", k, k, f.constant(0), f.value(v.X))
	}
}

// address returns where a variable outside the function is.
func (f *frame) address(v ssa.Value) unsafe.Pointer {
	if global, ok := v.(*ssa.Global); ok && f.source.Globals[global] != nil {
		return f.source.Globals[global]
	}
	for i, free := range f.source.FreeVars {
		if free == v && i < len(f.captured) {
			return f.captured[i]
		}
	}
	f.refuse("it reads a variable whose value is not known; make it a constant")
	return nil
}

func load(address unsafe.Pointer, k kind) (bits uint64) {
	if k == (kind{"float", 32}) {
		return math.Float64bits(float64(*(*float32)(address)))
	}
	for i, b := range unsafe.Slice((*byte)(address), k.bits/8) { // cells run on little-endian machines only
		bits |= uint64(b) << (8 * i)
	}
	if k.class == "int" {
		return uint64(int64(bits<<(64-k.bits)) >> (64 - k.bits))
	}
	return bits
}

func (f *frame) convert(x int, from, to kind) int {
	switch {
	case from.class != "float" && to.class == "float":
		return f.emit(fmt.Sprint(from.class, " to float", to.bits), x)
	case from.class == "float" && to == kind{"uint", 64}:
		return f.emit("float to uint", x)
	case from.class == "float" && to.class != "float":
		x = f.emit("float to int", x)
	}
	return f.narrow(x, to)
}

func (f *frame) callOf(call *ssa.CallCommon) []int {
	if builtin, ok := call.Value.(*ssa.Builtin); ok && (builtin.Name() == "min" || builtin.Name() == "max") {
		k, result := f.kind(call.Args[0].Type()), f.value(call.Args[0])
		for _, arg := range call.Args[1:] {
			result = f.binary(builtin.Name(), k, k, result, f.value(arg))
		}
		return []int{result}
	}
	callee, where := f.callee(call), f.where
	defer func() { f.where = where }()
	return f.call(callee, lists.Map(call.Args, f.value), call.Signature().Results().Len())
}

func (f *frame) callee(call *ssa.CallCommon) target {
	name := call.Value.Name()
	switch v := call.Value.(type) {
	case *ssa.Function:
		name = strings.TrimPrefix(v.String(), "main.")
		if scalar.HasOperation(name) && strings.HasPrefix(name, "math.") {
			return target{math: v.Name()}
		}
		if find := f.source.Callees[v]; find != nil && find() != nil {
			return target{source: find()}
		}
	case *ssa.UnOp:
		if name = v.X.Name(); !call.IsInvoke() && interpreted.IsScalar(call.Signature()) {
			if t, ok := targetOf(*(*unsafe.Pointer)(f.address(v.X))); ok {
				return t
			}
		}
	}
	f.refuse("it calls %s, which is neither in package math nor a function of numbers", name)
	return target{}
}
