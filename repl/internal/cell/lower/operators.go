package lower

import (
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

var (
	intType     = reflect.TypeFor[int]()
	boolType    = reflect.TypeFor[bool]()
	uintptrType = reflect.TypeFor[uintptr]()
)

func isComplex(t reflect.Type) bool { return reflect.Zero(t).CanComplex() }

func isReal(t reflect.Type) bool {
	return reflect.Int <= t.Kind() && t.Kind() <= reflect.Float64
}

func (f *function) unary(v *ssa.UnOp) expr {
	if v.Op == token.MUL {
		return f.load(v)
	}
	x := f.variable(f.value(v.X))
	if isComplex(x.typ) {
		return f.call(machine.Complex(token.NOT, x.typ), x)[0]
	}
	return unaryExpr(x.typ, v.Op, x)
}

func (f *function) binary(v *ssa.BinOp) expr {
	x, y := f.value(v.X), f.value(v.Y)
	switch {
	case isComplex(x.typ):
		return f.call(machine.Complex(v.Op, x.typ), x, y)[0]
	case v.Op == token.ADD && x.typ.Kind() == reflect.String:
		x, y = f.variable(f.atom(x)), f.variable(f.atom(y))
		size := expr{text: "len(" + x.text + ") + len(" + y.text + ")", typ: intType}
		f.mark()
		f.emit("if %s >= %d {", size, machine.LargeValue)
		f.call(reflect.ValueOf(machine.Need), size)
		f.emit("}")
	case v.Op == token.SHL || v.Op == token.SHR:
		// yaegi would give the count's own operators the type of x.
		x, y = f.variable(x), f.atom(y)
		if c, isConst := v.Y.(*ssa.Const); reflect.Zero(y.typ).CanInt() && (!isConst || c.Int64() < 0) {
			y = f.variable(y)
			f.require(y.text+" >= 0", machine.CheckShift, f.convert(y, intType))
		}
	case (v.Op == token.QUO || v.Op == token.REM) && !isNonZeroConstant(v.Y):
		if y = f.variable(y); isBasic(v.Type(), types.IsInteger) {
			f.mark()
		}
	case (v.Op == token.EQL || v.Op == token.NEQ) && !isReal(x.typ) && x.typ.Kind() != reflect.String && x.typ != boolType:
		return f.compare(v, x, y)
	}
	if y.constant {
		x = f.variable(x)
	}
	return binaryExpr(f.erased(v.Type()), x, v.Op, y)
}

// compare is == or != on anything but numbers, strings and booleans.
func (f *function) compare(v *ssa.BinOp, x, y expr) expr {
	if isZero(v.X) {
		v, x, y = &ssa.BinOp{Op: v.Op, X: v.Y, Y: v.X}, y, x
	}
	switch {
	case x.typ.Kind() == reflect.Slice:
		x = f.call(reflect.ValueOf(machine.SliceData), f.retype(x, anySlice))[0]
	case x.typ == rtype.InterfaceType && isZero(v.Y):
		x = f.tableOf(x)
	case x.typ != rtype.WordType:
		t := f.real(v.X)
		if t.Kind() == reflect.Interface && t != f.real(v.Y) {
			t = reflect.TypeFor[any]()
			x, y = f.call(machine.ToInterface(f.real(v.X), t), x)[0], f.call(machine.ToInterface(f.real(v.Y), t), y)[0]
		}
		equal := f.call(machine.Equal(t), x, y)[0]
		if v.Op == token.NEQ {
			return unaryExpr(boolType, token.NOT, equal)
		}
		return equal
	}
	if isZero(v.Y) {
		return binaryExpr(boolType, f.convert(x, uintptrType), v.Op, expr{text: "0"})
	}
	return binaryExpr(boolType, f.convert(x, uintptrType), v.Op, f.convert(y, uintptrType))
}

// tableOf returns the word of an interface value that is nil only if it is.
func (f *function) tableOf(x expr) expr {
	return expr{text: f.variable(x).primary() + ".Table", typ: rtype.WordType, compound: true}
}

func isZero(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.Value == nil
}

func (f *function) convert(x expr, t reflect.Type) expr {
	switch {
	case x.typ == t:
		return x
	case isReal(t) && (isReal(x.typ) || x.typ == rtype.WordType):
		return callExpr(t, t.String(), f.variable(x))
	}
	return f.call(machine.Convert(x.typ, t), x)[0]
}

func (f *function) asInt(v ssa.Value) expr { return f.convert(f.value(v), intType) }
