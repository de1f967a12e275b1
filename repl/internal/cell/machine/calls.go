package machine

import (
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"

	"npulab/repl/internal/cell/rtype"
)

type (
	values = []reflect.Value
	types  = []reflect.Type
)

var (
	intType  = reflect.TypeFor[int]()
	boolType = reflect.TypeFor[bool]()
)

func operation(in, out types, body func(values) values) reflect.Value {
	return reflect.MakeFunc(reflect.FuncOf(in, out, false), body)
}

func one(v any) values { return values{reflect.ValueOf(v)} }

// CallSlot makes the call of whichever function the slot holds at the time.
func CallSlot(slot *Slot, signature reflect.Type) reflect.Value {
	return reflect.MakeFunc(signature, func(args values) values { return slot.Load().Call(args) })
}

// CallValue makes the call of a func value, which is the first argument.
func CallValue(funcType reflect.Type) reflect.Value {
	signature := rtype.Signature(funcType)
	return reflect.MakeFunc(rtype.Signature(funcType, rtype.WordType), func(args values) values {
		return rtype.Func(NotNil(args[0].UnsafePointer()), signature).Call(args[1:])
	})
}

// CallMethod makes the call of an interface's method. The interface value is
// the first argument.
func CallMethod(iface reflect.Type, name string) reflect.Value {
	method, _ := iface.MethodByName(name)
	signature := rtype.Signature(method.Type, rtype.WordType)
	replaced := replacedMethods(name)
	return reflect.MakeFunc(rtype.Signature(method.Type, rtype.InterfaceType), func(args values) values {
		receiver := rtype.Interface{Table: NotNil(args[0].Field(0).UnsafePointer()), Data: args[0].Field(1).UnsafePointer()}
		args[0] = reflect.ValueOf(receiver.Data)
		if code, ok := replaced[receiver.DynamicType()]; ok {
			return code.Call(args)
		}
		return rtype.Func(receiver.MethodCode(method.Index), signature).Call(args)
	})
}

// Closure makes the operation that binds captured variables to the slot's
// function, giving a func value of the given type.
func Closure(slot *Slot, captured []reflect.Type, funcType reflect.Type) reflect.Value {
	signature := rtype.Signature(funcType)
	return operation(captured, types{rtype.WordType}, func(bound values) values {
		f := slot.Load()
		value := rtype.WordOf(reflect.MakeFunc(signature, func(args values) values {
			return f.Call(slices.Concat(bound, args))
		}))
		if f.Made != nil {
			f.Made(value, bound)
		}
		return one(value)
	})
}

// Defer makes the defer statement for fn. Its first argument is a [Frame].
func Defer(fn reflect.Value) reflect.Value {
	return operation(append(types{rtype.WordType}, slices.Collect(fn.Type().Ins())...), nil, func(args values) values {
		fr := (*frame)(args[0].UnsafePointer())
		fr.defers = append(fr.defers, func() { fn.Call(args[1:]) })
		return nil
	})
}

// Go makes the go statement for fn.
func Go(fn reflect.Value) reflect.Value {
	// A goroutine's stack grows when it first runs, so they must not pile up before that.
	const stackBytes, batch = 32 << 10, 256
	var started atomic.Int64
	return operation(slices.Collect(fn.Type().Ins()), nil, func(args values) values {
		if started.Add(1)%batch == 0 {
			runtime.Gosched()
			Need(batch * stackBytes)
		}
		go current().run.adopt(func() { fn.Call(args) })
		return nil
	})
}

// NotNil returns p, or panics as the use of a nil pointer does.
func NotNil(p rtype.Word) rtype.Word {
	if p == nil {
		_ = *(*byte)(p)
	}
	return p
}
