package machine

import (
	"reflect"
	"unicode/utf8"

	"npulab/repl/internal/cell/rtype"
)

// MakeMap makes make(t, size).
func MakeMap(t reflect.Type) reflect.Value {
	return operation(types{intType}, types{t}, func(args values) values {
		Need(mapBytes(t, int(args[0].Int())))
		return values{reflect.MakeMapWithSize(t, int(args[0].Int()))}
	})
}

// Lookup makes m[key], in its form with or without ok.
func Lookup(t reflect.Type, commaOK bool) reflect.Value {
	out := types{t.Elem(), boolType}
	if !commaOK {
		out = out[:1]
	}
	return operation(types{t, t.Key()}, out, func(args values) values {
		defer reading(args[0]).release()
		v := args[0].MapIndex(args[1])
		ok := v.IsValid()
		if !ok {
			v = reflect.Zero(t.Elem())
		}
		return values{v, reflect.ValueOf(ok)}[:len(out)]
	})
}

// Update makes m[key] = value.
func Update(t reflect.Type) reflect.Value {
	return operation(types{t, t.Key(), t.Elem()}, nil, func(args values) values {
		defer writing(args[0]).release()
		args[0].SetMapIndex(args[1], args[2])
		return nil
	})
}

// Delete makes the built-in delete.
func Delete(t reflect.Type) reflect.Value {
	return operation(types{t, t.Key()}, nil, func(args values) values {
		defer writing(args[0]).release()
		args[0].SetMapIndex(args[1], reflect.Value{})
		return nil
	})
}

// Len makes len of a map or channel.
func Len(t reflect.Type) reflect.Value {
	return operation(types{t}, types{intType}, func(args values) values { return one(args[0].Len()) })
}

type mapIterator struct {
	*reflect.MapIter
	m reflect.Value
}

type stringIterator struct {
	text   string
	offset int
}

// Range makes the start of a loop over a map or string, which gives an iterator.
func Range(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.String {
		return reflect.ValueOf(func(s string) *stringIterator { return &stringIterator{text: s} })
	}
	return operation(types{t}, types{rtype.WordType}, func(args values) values {
		return one(rtype.Word(&mapIterator{args[0].MapRange(), args[0]}))
	})
}

// Next makes the step of that iterator, which gives ok, the key and the value.
func Next(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.String {
		return reflect.ValueOf(func(it *stringIterator) (bool, int, rune) {
			r, size := utf8.DecodeRuneInString(it.text[it.offset:])
			it.offset += size
			return size > 0, it.offset - size, r
		})
	}
	return operation(types{rtype.WordType}, types{boolType, t.Key(), t.Elem()}, func(args values) values {
		it := (*mapIterator)(args[0].UnsafePointer())
		defer reading(it.m).release()
		if it.Next() {
			return values{reflect.ValueOf(true), it.Key(), it.Value()}
		}
		return values{reflect.ValueOf(false), reflect.Zero(t.Key()), reflect.Zero(t.Elem())}
	})
}

func cloneMap(m any) any {
	from := reflect.ValueOf(m)
	Need(mapBytes(from.Type(), from.Len()))
	defer reading(from).release()
	to := reflect.MakeMapWithSize(from.Type(), from.Len())
	for key, value := range from.Seq2() {
		to.SetMapIndex(key, value)
	}
	return to.Interface()
}
