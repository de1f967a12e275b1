package repl

import (
	"fmt"
	"reflect"
)

// A reference identifies a map or a slice.
type reference struct {
	address uintptr
	length  int
	typ     reflect.Type
}

// containsItself reports whether printing v would never end, which overflows
// the stack. Like fmt, it stops at pointers and at values that print themselves.
func containsItself(v reflect.Value, open map[reference]bool) bool {
	if !v.IsValid() || !mayNest(v.Type()) {
		return false
	}
	if v.CanInterface() {
		switch v.Interface().(type) {
		case fmt.Stringer, fmt.Formatter, error:
			return false
		}
	}
	if v.Kind() == reflect.Map || v.Kind() == reflect.Slice {
		r := reference{v.Pointer(), v.Len(), v.Type()}
		if open[r] {
			return true
		}
		open[r] = true
		defer delete(open, r)
	}
	switch v.Kind() {
	case reflect.Interface:
		return containsItself(v.Elem(), open)
	case reflect.Struct:
		for _, field := range v.Fields() {
			if containsItself(field, open) {
				return true
			}
		}
	default:
		if !mayNest(v.Type().Elem()) {
			return false
		}
		for _, element := range v.Seq2() {
			if containsItself(element, open) {
				return true
			}
		}
	}
	return false
}

func mayNest(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Interface, reflect.Struct, reflect.Map, reflect.Slice, reflect.Array:
		return true
	}
	return false
}
