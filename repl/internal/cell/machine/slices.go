package machine

import (
	"reflect"
	"unsafe"

	"npulab/repl/internal/cell/rtype"
)

// Bounds are checked by trying them on a slice of nothing, so that the panic
// is the run time's own.

// BadIndex panics as an index out of range does.
func BadIndex(i, length int) { _ = make([]struct{}, length)[i] }

// CheckShift panics as a negative shift count does.
func CheckShift(count int) { _ = 1 << count }

// Slice makes x[low:high:max] for a string, a slice or a pointer to an array
// of the erased type t. The operation takes x and those bounds that are given.
func Slice(t reflect.Type, hasLow, hasHigh, hasMax bool) reflect.Value {
	in, out := types{t}, t
	if t.Kind() == reflect.Array {
		in[0], out = rtype.WordType, reflect.SliceOf(t.Elem())
	}
	given := [...]bool{hasLow, hasHigh, hasMax}
	for _, has := range given {
		if has {
			in = append(in, intType)
		}
	}
	return operation(in, types{out}, func(args values) values {
		x := args[0]
		if t.Kind() == reflect.Array {
			x = reflect.NewAt(t, NotNil(x.UnsafePointer())).Elem()
		}
		bounds, next := [...]int{0, x.Len(), 0}, 1
		for i, has := range given {
			if has {
				bounds[i] = int(args[next].Int())
				next++
			}
		}
		low, high, limit := bounds[0], bounds[1], bounds[2]
		switch {
		case t.Kind() == reflect.Array && hasMax && limit > t.Len():
			panic(runtimeErrorf("slice bounds out of range [::%d] with length %d", limit, t.Len()))
		case t.Kind() == reflect.Array && !hasMax && high > t.Len():
			panic(runtimeErrorf("slice bounds out of range [:%d] with length %d", high, t.Len()))
		case t.Kind() == reflect.String:
			return one(x.String()[low:high])
		case hasMax:
			_ = make([]struct{}, x.Cap())[low:high:limit]
			return values{x.Slice3(low, high, limit)}
		}
		_ = make([]struct{}, x.Cap())[low:high]
		return values{x.Slice(low, high)}
	})
}

// maxAllocation is the run time's limit, past which make panics.
const maxAllocation = 1 << 48

// MakeSlice makes make(t, length, capacity).
func MakeSlice(t reflect.Type) reflect.Value {
	size := int64(t.Elem().Size())
	fits := func(n int64) bool { return n >= 0 && (size == 0 || n <= maxAllocation/size) }
	return operation(types{intType, intType}, types{t}, func(args values) values {
		length, capacity := args[0].Int(), args[1].Int()
		switch {
		case !fits(length):
			panic(runtimeErrorf("makeslice: len out of range"))
		case !fits(capacity) || capacity < length:
			panic(runtimeErrorf("makeslice: cap out of range"))
		}
		return values{allocate(int(capacity*size), func() reflect.Value { return reflect.MakeSlice(t, int(length), int(capacity)) })}
	})
}

// Append makes append(x, more...), where more is a slice or a string.
func Append(t, more reflect.Type) reflect.Value {
	if more.Kind() == reflect.String {
		return reflect.ValueOf(func(b []byte, s string) []byte {
			needToAppend(len(b), cap(b), len(s), 1)
			return append(b, s...)
		})
	}
	return operation(types{t, t}, types{t}, func(args values) values {
		needToAppend(args[0].Len(), args[0].Cap(), args[1].Len(), int(t.Elem().Size()))
		return values{reflect.AppendSlice(args[0], args[1])}
	})
}

// Copy makes the built-in copy.
func Copy(to, from reflect.Type) reflect.Value {
	return operation(types{to, from}, types{intType}, func(args values) values {
		return one(reflect.Copy(args[0], args[1]))
	})
}

// Clear makes the built-in clear.
func Clear(t reflect.Type) reflect.Value {
	return operation(types{t}, nil, func(args values) values {
		if t.Kind() == reflect.Map {
			defer writing(args[0]).release()
		}
		args[0].Clear()
		return nil
	})
}

// SliceData returns the address of a slice's elements, whatever their type.
func SliceData(s []byte) rtype.Word { return rtype.Word(unsafe.SliceData(s)) }

// SameSlice returns its argument. Given another signature, it changes what
// the interpreter takes a slice's elements to be.
func SameSlice(s []byte) []byte { return s }

// ArrayPointer converts a slice of any type to a pointer to an array.
func ArrayPointer(s []byte, length int) rtype.Word {
	if len(s) < length {
		panic(runtimeErrorf("cannot convert slice with length %d to array or pointer to array with length %d", len(s), length))
	}
	return SliceData(s)
}

// UnsafeSlice is unsafe.Slice for any type of element.
func UnsafeSlice(p rtype.Word, length int) []byte { return unsafe.Slice((*byte)(p), length) }
