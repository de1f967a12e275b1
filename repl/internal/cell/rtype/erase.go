package rtype

import (
	"reflect"
	"strconv"
	"sync"
	"unsafe"
)

// A Word is the erased form of a pointer, map, channel or function.
type Word = unsafe.Pointer

// An Interface is the erased form of an interface value.
type Interface struct{ Table, Data Word }

// The types that erasure gives besides basic types, structs, arrays and slices.
var (
	WordType      = reflect.TypeFor[Word]()
	InterfaceType = reflect.TypeFor[Interface]()
)

var basic = map[reflect.Kind]reflect.Type{}

func init() {
	for _, v := range []any{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		uintptr(0), float32(0), 0.0, complex64(0), 0i,
	} {
		basic[reflect.TypeOf(v).Kind()] = reflect.TypeOf(v)
	}
}

var erased sync.Map // by real type

// Erase returns the plainest type that lies in memory, and travels in
// registers, exactly as t does. It has no names, methods or private fields,
// and is all that the interpreter ever sees of t.
func Erase(t reflect.Type) reflect.Type {
	if e, ok := erased.Load(t); ok {
		return e.(reflect.Type)
	}
	e := erase(t)
	erased.Store(t, e)
	return e
}

func erase(t reflect.Type) reflect.Type {
	if t == InterfaceType {
		return t
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return WordType
	case reflect.Interface:
		return InterfaceType
	case reflect.Slice:
		return reflect.SliceOf(erasePart(t.Elem()))
	case reflect.Array:
		return reflect.ArrayOf(t.Len(), erasePart(t.Elem()))
	case reflect.Struct:
		fields := make([]reflect.StructField, t.NumField())
		for i := range fields {
			fields[i] = reflect.StructField{Name: "F" + strconv.Itoa(i), Type: erasePart(t.Field(i).Type)}
		}
		return reflect.StructOf(fields)
	}
	return basic[t.Kind()]
}

// erasePart erases a field or an element. A slice that would make the result
// endless, as in type Tree struct{ Kids []Tree }, loses its element type.
func erasePart(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice && endless(t, map[reflect.Type]bool{}) {
		return reflect.TypeFor[[]byte]()
	}
	return Erase(t)
}

func endless(t reflect.Type, open map[reflect.Type]bool) bool {
	if isOpen, seen := open[t]; seen {
		return isOpen
	}
	open[t] = true
	defer func() { open[t] = false }()
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		return endless(t.Elem(), open)
	case reflect.Struct:
		for field := range t.Fields() {
			if endless(field.Type, open) {
				return true
			}
		}
	}
	return false
}

// Signature erases the parameters and results of the function type t, and
// puts the given parameters first. A variadic parameter becomes a slice.
func Signature(t reflect.Type, first ...reflect.Type) reflect.Type {
	in, out := append([]reflect.Type{}, first...), []reflect.Type{}
	for param := range t.Ins() {
		in = append(in, Erase(param))
	}
	for result := range t.Outs() {
		out = append(out, Erase(result))
	}
	return reflect.FuncOf(in, out, false)
}

// EraseFunc returns the function fn, taking and giving erased values.
func EraseFunc(fn reflect.Value) reflect.Value { return As(fn, Signature(fn.Type())) }

// As reads the bits of v as a t, which must be laid out alike.
func As(v reflect.Value, t reflect.Type) reflect.Value {
	if v.Type() == t {
		return v
	}
	return reflect.NewAt(t, AddressOfCopy(v)).Elem()
}

// AddressOfCopy copies v to new memory.
func AddressOfCopy(v reflect.Value) Word {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.UnsafePointer()
}

// Func reads a word as a function of type t.
func Func(w Word, t reflect.Type) reflect.Value { return reflect.NewAt(t, Word(&w)).Elem() }

// WordOf returns the erased form of the function fn.
func WordOf(fn reflect.Value) Word { return *(*Word)(AddressOfCopy(fn)) }
