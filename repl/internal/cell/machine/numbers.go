package machine

import (
	"cmp"
	"go/token"
	"reflect"
	"unicode/utf8"

	"npulab/repl/internal/cell/rtype"
)

// Conversion returns the code of a conversion between erased types, or nil.
// The interpreter runs it as a single step, in place of reflect's, which is
// slower and rounds twice on the way from an integer to a float32.
func Conversion(from, to reflect.Type) func(src, dst reflect.Value) {
	switch zero := reflect.Zero(from); {
	case from == rtype.WordType && to.Kind() == reflect.Pointer:
		// Lowered code gives a word a type only in order to follow it.
		return func(src, dst reflect.Value) { *(*rtype.Word)(addressOf(dst)) = NotNil(src.UnsafePointer()) }
	case from == rtype.WordType && to.Kind() == reflect.Uintptr:
		return func(src, dst reflect.Value) { dst.SetUint(uint64(src.Pointer())) }
	case from.Kind() == reflect.Pointer && to == rtype.WordType:
		return func(src, dst reflect.Value) { dst.SetPointer(src.UnsafePointer()) }
	case zero.CanInt():
		return convertNumber(reflect.Value.Int, to.Kind())
	case zero.CanUint():
		return convertNumber(reflect.Value.Uint, to.Kind())
	case zero.CanFloat():
		return convertNumber(reflect.Value.Float, to.Kind())
	}
	return nil
}

func addressOf(v reflect.Value) rtype.Word { return rtype.Word(v.UnsafeAddr()) }

func convertNumber[T int64 | uint64 | float64](get func(reflect.Value) T, to reflect.Kind) func(src, dst reflect.Value) {
	switch to {
	case reflect.Int8, reflect.Int16, reflect.Int32:
		return func(src, dst reflect.Value) { dst.SetInt(int64(int32(get(src)))) }
	case reflect.Int, reflect.Int64:
		return func(src, dst reflect.Value) { dst.SetInt(int64(get(src))) }
	case reflect.Uint8, reflect.Uint16:
		return func(src, dst reflect.Value) { dst.SetUint(uint64(uint16(get(src)))) }
	case reflect.Uint32:
		return func(src, dst reflect.Value) { dst.SetUint(uint64(uint32(get(src)))) }
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		return func(src, dst reflect.Value) { dst.SetUint(uint64(get(src))) }
	case reflect.Float32:
		return func(src, dst reflect.Value) { dst.SetFloat(float64(float32(get(src)))) }
	case reflect.Float64:
		return func(src, dst reflect.Value) { dst.SetFloat(float64(get(src))) }
	}
	return nil
}

// Convert makes a conversion that involves a string or a complex number, or
// that turns a uintptr into a pointer.
func Convert(from, to reflect.Type) reflect.Value {
	return operation(types{from}, types{to}, func(args values) values {
		switch v := args[0]; {
		case to == rtype.WordType:
			return values{rtype.As(v, to)}
		case v.CanUint() && v.Uint() > utf8.MaxRune:
			return one(string(utf8.RuneError))
		case to.Kind() == reflect.Slice:
			Need(v.Len() * int(to.Elem().Size()))
		case from.Kind() == reflect.Slice:
			Need(v.Len() * int(from.Elem().Size()))
		}
		return values{args[0].Convert(to)}
	})
}

// Complex makes an operator on complex numbers of type t. Negation is NOT.
func Complex(op token.Token, t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Complex64 {
		return reflect.ValueOf(complexOperator[complex64](op))
	}
	return reflect.ValueOf(complexOperator[complex128](op))
}

func complexOperator[T complex64 | complex128](op token.Token) any {
	return map[token.Token]any{
		token.ADD: func(x, y T) T { return x + y },
		token.SUB: func(x, y T) T { return x - y },
		token.MUL: func(x, y T) T { return x * y },
		token.QUO: func(x, y T) T { return x / y },
		token.EQL: func(x, y T) bool { return x == y },
		token.NEQ: func(x, y T) bool { return x != y },
		token.NOT: func(x T) T { return -x },
	}[op]
}

// ComplexBuiltin makes complex, real or imag, for parts of the given size.
func ComplexBuiltin(name string, single bool) reflect.Value {
	if single {
		return reflect.ValueOf(map[string]any{
			"complex": func(re, im float32) complex64 { return complex(re, im) },
			"real":    func(z complex64) float32 { return real(z) },
			"imag":    func(z complex64) float32 { return imag(z) },
		}[name])
	}
	return reflect.ValueOf(map[string]any{
		"complex": func(re, im float64) complex128 { return complex(re, im) },
		"real":    func(z complex128) float64 { return real(z) },
		"imag":    func(z complex128) float64 { return imag(z) },
	}[name])
}

// Extreme makes max, or else min, of arguments of the given erased types.
func Extreme(in []reflect.Type, isMax bool) reflect.Value {
	return operation(in, in[:1], func(args values) values {
		var v any
		switch first := args[0]; {
		case first.CanInt():
			v = extreme(args, reflect.Value.Int, isMax)
		case first.CanUint():
			v = extreme(args, reflect.Value.Uint, isMax)
		case first.CanFloat():
			v = extreme(args, reflect.Value.Float, isMax)
		default:
			v = extreme(args, reflect.Value.String, isMax)
		}
		return values{reflect.ValueOf(v).Convert(in[0])}
	})
}

func extreme[T cmp.Ordered](args values, get func(reflect.Value) T, isMax bool) T {
	best := get(args[0])
	for _, arg := range args[1:] {
		if isMax {
			best = max(best, get(arg))
		} else {
			best = min(best, get(arg))
		}
	}
	return best
}

// Constant makes an operation that gives v, whatever its argument of type t.
func Constant(v any, t reflect.Type) reflect.Value {
	return operation(types{t}, types{reflect.TypeOf(v)}, func(values) values { return one(v) })
}
