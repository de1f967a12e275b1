package lower

import (
	"go/types"
	"reflect"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

// callOperation returns an erased function that makes a call, and its arguments.
func (f *function) callOperation(call *ssa.CallCommon) (reflect.Value, []expr) {
	if call.IsInvoke() {
		return machine.CallMethod(f.real(call.Value), call.Method.Name()), f.values(append([]ssa.Value{call.Value}, call.Args...)...)
	}
	args := f.values(call.Args...)
	switch fn := call.Value.(type) {
	case *ssa.Builtin:
		operation := f.builtin(fn.Name(), call, args)
		return rtype.EraseFunc(operation), args
	case *ssa.Function:
		target := f.resolve(fn)
		if target.slot == nil {
			return target.compiled, args
		}
		return machine.CallSlot(target.slot, f.signature(fn.Signature)), args
	}
	return machine.CallValue(f.real(call.Value)), append([]expr{f.value(call.Value)}, args...)
}

func (f *function) callInstruction(v *ssa.Call) {
	builtin, isBuiltin := v.Call.Value.(*ssa.Builtin)
	if isBuiltin && (builtin.Name() == "len" || builtin.Name() == "cap") {
		if x := f.value(v.Call.Args[0]); x.typ.Kind() == reflect.Slice || x.typ.Kind() == reflect.String {
			if builtin.Name() == "len" {
				f.define(v, f.length(v.Call.Args[0], x))
			} else {
				f.define(v, callExpr(intType, "cap", f.variable(x)))
			}
			return
		}
	}
	operation, args := f.callOperation(&v.Call)
	results := f.call(operation, args...)
	f.define(v, results...)
	if !isBuiltin {
		f.require("*live", machine.Stop) // the call may have outlasted an interrupt
	}
	if f.job.dropped[v.Pos()] {
		err := results[len(results)-1]
		f.require(f.convert(f.tableOf(err), uintptrType).text+" == 0", machine.Check, err)
	}
}

func (f *function) deferCall(instr *ssa.Defer) {
	operation, args := f.callOperation(&instr.Call)
	if instr.Call.IsInvoke() { // a nil interface fails now, a nil function later
		f.call(reflect.ValueOf(machine.NotNil), f.tableOf(args[0]))
	}
	var frame expr
	if instr.DeferStack != nil {
		frame = f.value(instr.DeferStack)
	} else {
		frame = f.call(reflect.ValueOf(machine.Frame))[0]
	}
	f.call(machine.Defer(operation), append([]expr{frame}, args...)...)
}

// funcValue returns fn as a value, with its captured variables bound.
func (f *function) funcValue(fn *ssa.Function, captured []expr) expr {
	target := f.resolve(fn)
	if target.slot == nil {
		return f.constant(reflect.ValueOf(rtype.WordOf(target.compiled)))
	}
	return f.call(machine.Closure(target.slot, typesOf(captured), f.signature(fn.Signature)), captured...)[0]
}

func typesOf(exprs []expr) (list []reflect.Type) {
	for _, e := range exprs {
		list = append(list, e.typ)
	}
	return list
}

// plainBuiltins are the same code for all types.
var plainBuiltins = map[string]any{
	"close": machine.Close, "panic": machine.Panic, "recover": machine.Recover, "ssa:deferstack": machine.Frame,
	"ssa:wrapnilchk": func(p rtype.Word, _, _ string) rtype.Word { return machine.NotNil(p) },
	"StringData":     func(s string) *byte { return unsafe.StringData(s) },
}

// builtin returns the operation of a built-in function. It may convert args.
func (f *function) builtin(name string, call *ssa.CallCommon, args []expr) reflect.Value {
	if code, ok := plainBuiltins[name]; ok {
		return reflect.ValueOf(code)
	}
	switch name {
	case "print", "println":
		return machine.Print(typesOf(args), name == "println")
	case "len", "cap":
		return lengthOperation(name, f.real(call.Args[0]))
	case "append":
		return machine.Append(args[0].typ, args[1].typ)
	case "copy":
		return machine.Copy(args[0].typ, args[1].typ)
	case "delete":
		return machine.Delete(f.real(call.Args[0]))
	case "clear":
		return machine.Clear(f.real(call.Args[0]))
	case "min", "max":
		return machine.Extreme(typesOf(args), name == "max")
	case "complex", "real", "imag":
		return machine.ComplexBuiltin(name, args[0].typ.Kind() == reflect.Float32 || args[0].typ.Kind() == reflect.Complex64)
	}
	return f.unsafeBuiltin(name, call, args)
}

func lengthOperation(name string, t reflect.Type) reflect.Value {
	array := t
	if t.Kind() == reflect.Pointer {
		array = t.Elem()
	}
	switch {
	case array.Kind() == reflect.Array:
		return machine.Constant(array.Len(), t)
	case name == "cap":
		return reflect.ValueOf(machine.Cap)
	}
	return machine.Len(t)
}

func (f *function) unsafeBuiltin(name string, call *ssa.CallCommon, args []expr) reflect.Value {
	if len(args) == 2 {
		args[1] = f.convert(args[1], intType)
	}
	switch name {
	case "Add":
		return reflect.ValueOf(func(p rtype.Word, n int) rtype.Word { return unsafe.Add(p, n) })
	case "String":
		return reflect.ValueOf(func(p *byte, n int) string { return unsafe.String(p, n) })
	case "SliceData":
		args[0] = f.retype(args[0], anySlice)
		return reflect.ValueOf(machine.SliceData)
	case "Slice":
		result := f.erased(types.NewSlice(pointee(call.Args[0])))
		return rtype.As(reflect.ValueOf(machine.UnsafeSlice), reflect.FuncOf(typesOf(args), []reflect.Type{result}, false))
	case "Sizeof": // of a type parameter; otherwise it is a constant
		return machine.Constant(args[0].typ.Size(), args[0].typ)
	case "Alignof":
		return machine.Constant(uintptr(args[0].typ.Align()), args[0].typ)
	}
	refuse("unsafe.%s of a type parameter is not supported in cells", name)
	return reflect.Value{}
}
