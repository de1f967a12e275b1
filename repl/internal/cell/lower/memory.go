package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

// anySlice is what a slice becomes when its elements do not matter.
var anySlice = reflect.TypeFor[[]byte]()

// place returns the variable that an address points at. Evaluating it panics
// if the address is nil.
func (f *function) place(address ssa.Value) expr {
	if !f.plan.elided[address] {
		f.count(f.erased(pointee(address)), 1) // yaegi has room for the value of each *p
	}
	if place, ok := f.places[address]; ok {
		return place
	}
	t := f.erased(pointee(address))
	if global, ok := address.(*ssa.Global); ok {
		f.places[global] = unaryExpr(t, token.MUL, f.constant(reflect.NewAt(t, f.address(global))))
		return f.places[global]
	}
	pointer := f.variable(f.atom(f.value(address)))
	return unaryExpr(t, token.MUL, callExpr(nil, f.typeName(reflect.PointerTo(t)), pointer))
}

func (f *function) markIfNilable(address ssa.Value) {
	if !f.plan.neverNil(address) {
		f.mark()
	}
}

func (f *function) load(v *ssa.UnOp) expr {
	place := f.place(v.X)
	place.compound = true // even a lone name is memory, which can change
	f.markIfNilable(v.X)
	return f.retype(place, f.erased(v.Type()))
}

func (f *function) store(instr *ssa.Store) {
	place := f.place(instr.Addr)
	v := f.retype(f.value(instr.Val), place.typ)
	if field, ok := instr.Addr.(*ssa.FieldAddr); ok && pointee(field.X).Underlying().(*types.Struct).Field(field.Field).Name() == "_" {
		return // go/ssa fills in a literal's blank fields, and Go does not
	}
	f.markIfNilable(instr.Addr)
	f.assign(place, v)
}

func (f *function) alloc(v *ssa.Alloc) {
	t := f.erased(pointee(v))
	if f.plan.elided[v] {
		if f.places[v] = f.newLocal(t); v.Block().Index != 0 { // the entry runs once
			f.emit("%s = %s", f.places[v], f.constant(reflect.Zero(t)))
		}
		return
	}
	if t.Size() >= machine.LargeValue {
		f.exprs[v] = f.call(machine.New(t))[0]
	} else {
		f.exprs[v] = f.spill(expr{text: fmt.Sprintf("%s(new(%s))", f.typeName(rtype.WordType), f.typeName(t)), typ: rtype.WordType})
	}
	if i, isResult := f.plan.results[v]; isResult {
		f.call(reflect.ValueOf(machine.KeepResult), f.integer(i), f.exprs[v])
	}
}

// defineAddress records that v is the address of place.
func (f *function) defineAddress(v ssa.Value, place expr) {
	if f.plan.elided[v] {
		f.places[v] = place
		return
	}
	f.mark()
	f.exprs[v] = f.spill(expr{text: fmt.Sprintf("%s(&%s)", f.typeName(rtype.WordType), place), typ: rtype.WordType})
}

func (f *function) field(x expr, structType types.Type, i int) expr {
	field := x.typ.Field(f.fieldIndex(structType, i))
	return expr{text: x.primary() + "." + field.Name, typ: field.Type, compound: true}
}

func (f *function) element(v *ssa.IndexAddr) expr {
	if _, isSlice := v.X.Type().Underlying().(*types.Slice); isSlice {
		return f.indexValue(v.X, v.Index)
	}
	array := f.place(v.X)
	return indexed(array, f.arrayIndex(v.X, v.Index, array.typ))
}

// indexValue is x[i] for a slice, a string or an array that is a value.
func (f *function) indexValue(x, i ssa.Value) expr {
	base := f.variable(f.atom(f.value(x)))
	if base.typ.Kind() == reflect.Array {
		return indexed(base, f.arrayIndex(x, i, base.typ))
	}
	return indexed(base, f.index(x, i, f.length(x, base)))
}

func indexed(x, i expr) expr {
	elem := reflect.TypeFor[byte]()
	if x.typ.Kind() != reflect.String {
		elem = x.typ.Elem()
	}
	return expr{text: x.primary() + "[" + i.text + "]", typ: elem, compound: true}
}

func (f *function) slice(v *ssa.Slice) []expr {
	args := []expr{f.value(v.X)}
	t := args[0].typ
	if t == rtype.WordType {
		t = f.erased(pointee(v.X))
	}
	for _, bound := range []ssa.Value{v.Low, v.High, v.Max} {
		if bound != nil {
			args = append(args, f.asInt(bound))
		}
	}
	return f.call(machine.Slice(t, v.Low != nil, v.High != nil, v.Max != nil), args...)
}

// retype returns e as a t. The two differ only where erasure has cut a
// recursive type short at a slice.
func (f *function) retype(e expr, t reflect.Type) expr {
	if e.typ == t {
		return e
	}
	if e.typ.Kind() != reflect.Slice {
		refuse("the conversion of %s to %s is not supported in cells", e.typ, t)
	}
	signature := reflect.FuncOf([]reflect.Type{e.typ}, []reflect.Type{t}, false)
	return f.callExactly(rtype.As(reflect.ValueOf(machine.SameSlice), signature), e)[0]
}
