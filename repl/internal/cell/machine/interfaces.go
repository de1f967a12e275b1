package machine

import (
	"fmt"
	"reflect"

	"npulab/repl/internal/cell/rtype"
)

// A runtimeError is a runtime.Error that the run time has no way to make for us.
type runtimeError string

func (e runtimeError) Error() string { return string(e) }
func (runtimeError) RuntimeError()   {}

func runtimeErrorf(format string, args ...any) runtimeError {
	return runtimeError("runtime error: " + fmt.Sprintf(format, args...))
}

// dynamic returns the concrete value that v is or holds, with its type's
// latest methods. It is invalid for a nil interface.
func dynamic(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return v
	}
	return rtype.As(v, rtype.Latest(v.Type()))
}

// assigned returns v, or nothing if v is invalid, as an erased value of type t.
func assigned(v reflect.Value, t reflect.Type) reflect.Value {
	p := reflect.New(t)
	if v.IsValid() {
		p.Elem().Set(v)
	}
	return reflect.NewAt(rtype.Erase(t), p.UnsafePointer()).Elem()
}

// ToInterface makes the conversion of a value or an interface to an interface.
func ToInterface(from, to reflect.Type) reflect.Value {
	return operation(types{from}, types{rtype.InterfaceType}, func(args values) values {
		return values{assigned(dynamic(args[0]), rtype.Latest(to))}
	})
}

// Assert makes the type assertion, in its form with or without ok.
func Assert(from, to reflect.Type, commaOK bool) reflect.Value {
	out := types{rtype.Erase(to), boolType}
	if !commaOK {
		out = out[:1]
	}
	return operation(types{from}, out, func(args values) values {
		v, to := dynamic(args[0]), rtype.Latest(to)
		ok := v.IsValid() && (v.Type() == to || to.Kind() == reflect.Interface && v.Type().Implements(to))
		if !ok && !commaOK {
			panic(runtimeError("interface conversion: " + whyNot(from, v, to)))
		}
		if !ok {
			v = reflect.Value{}
		}
		return values{assigned(v, to), reflect.ValueOf(ok)}[:len(out)]
	})
}

func whyNot(from reflect.Type, v reflect.Value, to reflect.Type) string {
	switch isInterface := to.Kind() == reflect.Interface; {
	case !v.IsValid() && isInterface:
		return fmt.Sprintf("interface is nil, not %s", to)
	case !v.IsValid():
		return fmt.Sprintf("%s is nil, not %s", from, to)
	case isInterface:
		return fmt.Sprintf("%s is not %s: missing method %s", v.Type(), to, missingMethod(v, to))
	case v.Type().String() == to.String():
		return fmt.Sprintf("%s is %s, not %s (types from different scopes)", from, v.Type(), to)
	}
	return fmt.Sprintf("%s is %s, not %s", from, v.Type(), to)
}

func missingMethod(v reflect.Value, iface reflect.Type) string {
	for want := range iface.Methods() {
		if have := v.MethodByName(want.Name); !have.IsValid() || have.Type() != want.Type {
			return want.Name
		}
	}
	return ""
}

// Equal makes the comparison of two structs, arrays or interfaces of type t.
func Equal(t reflect.Type) reflect.Value {
	boxed := func(v reflect.Value) any {
		if v = dynamic(v); v.IsValid() {
			return v.Interface()
		}
		return nil
	}
	return operation(types{t, t}, types{boolType}, func(args values) values {
		return one(boxed(args[0]) == boxed(args[1]))
	})
}
