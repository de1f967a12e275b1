package rtype

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sort"
	"sync"
	"time"
	"unsafe"
)

// This file mirrors the run time's type descriptors (internal/abi), because
// reflect cannot make a named type, a method or an interface.

type header struct {
	size, pointerBytes             uintptr
	hash                           uint32
	flags, align, fieldAlign, kind uint8
	equal                          func(a, b unsafe.Pointer) bool
	gcData                         *byte
	text, pointerToThis            int32
}

const (
	flagUncommon  = 1 << 0
	flagExtraStar = 1 << 1
	flagNamed     = 1 << 2
	flagDirect    = 1 << 5 // an interface holds the value itself, not its address
)

type uncommon struct {
	pkgPath           int32
	methods, exported uint16
	methodOffset, _   uint32
}

type methodEntry struct{ name, signature, viaInterface, direct int32 }

type structDescriptor struct {
	header
	pkgPath *byte
	fields  []fieldEntry
}

type fieldEntry struct {
	name *byte
	_    *header // its type
	_    uintptr // its offset
}

type interfaceDescriptor struct {
	header
	pkgPath *byte
	methods []interfaceMethod
}

type interfaceMethod struct{ name, signature int32 }

type pointerDescriptor struct {
	header
	elem *header
}

const wordSize = unsafe.Sizeof(uintptr(0))

// descriptorSize is the length of the part that precedes the uncommon one.
func descriptorSize(kind reflect.Kind) uintptr {
	size := unsafe.Sizeof(header{})
	switch kind {
	case reflect.Pointer, reflect.Slice, reflect.Func:
		return size + wordSize
	case reflect.Chan:
		return size + 2*wordSize
	case reflect.Array:
		return size + 3*wordSize
	case reflect.Struct, reflect.Interface:
		return size + 4*wordSize
	case reflect.Map:
		return mapDescriptorSize()
	}
	return size
}

type probe map[int]int

func (probe) A() {}
func (probe) B() {}
func (probe) C() {}

// The descriptor of a map changes from release to release, so it is measured:
// it ends where the count of probe's methods is found.
var mapDescriptorSize = sync.OnceValue(func() uintptr {
	start := unsafe.Pointer(headerOf(reflect.TypeFor[probe]()))
	for size := unsafe.Sizeof(header{}); size < 32*wordSize; size += wordSize {
		if u := (*uncommon)(unsafe.Add(start, size)); u.methods == 3 && u.exported == 3 {
			return size
		}
	}
	panic("unknown layout of map types")
})

func headerOf(t reflect.Type) *header {
	return (*header)((*Interface)(unsafe.Pointer(&t)).Data)
}

func (h *header) reflectType() reflect.Type {
	t := reflect.TypeFor[int]()
	(*Interface)(unsafe.Pointer(&t)).Data = unsafe.Pointer(h)
	return t
}

func (h *header) uncommon() *uncommon {
	return (*uncommon)(unsafe.Add(unsafe.Pointer(h), descriptorSize(h.reflectType().Kind())))
}

func (h *header) methodTable() []methodEntry {
	u := h.uncommon()
	return unsafe.Slice((*methodEntry)(unsafe.Add(unsafe.Pointer(u), u.methodOffset)), u.methods)
}

// offsetOf registers a name, a type or code with the run time, which keeps it
// for ever, and returns the number by which descriptors refer to it.
//
//go:linkname offsetOf reflect.addReflectOff
func offsetOf(p unsafe.Pointer) int32

func typeOffset(t reflect.Type) int32 { return offsetOf(unsafe.Pointer(headerOf(t))) }

// keep makes p immortal. Descriptors live in memory that the collector does
// not scan, and the run time's tables refer to them unseen.
func keep[T any](p *T) *T {
	offsetOf(unsafe.Pointer(p))
	return p
}

// A name is the text of a type, field or method.
type name struct {
	text, tag, pkgPath string
	exported, embedded bool
}

func (n name) encode() *byte {
	b := append(binary.AppendUvarint([]byte{0}, uint64(len(n.text))), n.text...)
	if n.exported {
		b[0] |= 1 << 0
	}
	if n.tag != "" {
		b[0] |= 1 << 1
		b = append(binary.AppendUvarint(b, uint64(len(n.tag))), n.tag...)
	}
	if n.pkgPath != "" {
		b[0] |= 1 << 2
		b = binary.NativeEndian.AppendUint32(b, uint32(name{text: n.pkgPath}.offset()))
	}
	if n.embedded {
		b[0] |= 1 << 3
	}
	return keep(&b[0])
}

func (n name) offset() int32 { return offsetOf(unsafe.Pointer(n.encode())) }

// newDescriptor returns a distinct type laid out like shape, with room for
// the given numbers of function parameters and methods.
func newDescriptor(shape reflect.Type, text, pkgPath string, params, methods int) *header {
	size := descriptorSize(shape.Kind())
	methodOffset := unsafe.Sizeof(uncommon{}) + uintptr(params)*wordSize
	total := size + methodOffset + uintptr(methods+1)*unsafe.Sizeof(methodEntry{})
	h := keep((*header)(unsafe.Pointer(&make([]uintptr, total/wordSize)[0])))
	copy(bytesOf(h, size), bytesOf(keep(headerOf(shape)), size))
	h.flags = h.flags&^(flagExtraStar|flagNamed) | flagUncommon
	h.text, h.pointerToThis = name{text: text}.offset(), 0
	h.hash = uint32(h.text) * 2654435761
	u := h.uncommon()
	u.methods, u.methodOffset = uint16(methods), uint32(methodOffset)
	if pkgPath != "" {
		u.pkgPath = name{text: pkgPath}.offset()
	}
	return h
}

func bytesOf(h *header, size uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(h)), size)
}

// addPointerType gives h a pointer type of its own, with room for methods.
func (h *header) addPointerType(pkgPath string, methods int) {
	p := newDescriptor(reflect.TypeFor[*byte](), "*"+h.reflectType().String(), pkgPath, 0, methods)
	(*pointerDescriptor)(unsafe.Pointer(p)).elem = h
	h.pointerToThis = offsetOf(unsafe.Pointer(p))
}

// setUnderlying gives h the elements, fields or parameters of t, which must
// be laid out like the shape that h was made from.
func (h *header) setUnderlying(t reflect.Type) {
	from, to := unsafe.Sizeof(header{}), descriptorSize(t.Kind())
	copy(bytesOf(h, to)[from:], bytesOf(keep(headerOf(t)), to)[from:])
	if t.Kind() != reflect.Func {
		return
	}
	params := unsafe.Slice((**header)(unsafe.Add(unsafe.Pointer(h.uncommon()), unsafe.Sizeof(uncommon{}))), t.NumIn()+t.NumOut())
	for i := range params {
		if i < t.NumIn() {
			params[i] = headerOf(t.In(i))
		} else {
			params[i] = headerOf(t.Out(i - t.NumIn()))
		}
	}
}

// DynamicType returns the type of what the non-empty interface value v holds.
func (v Interface) DynamicType() reflect.Type {
	return (*(**header)(unsafe.Add(v.Table, wordSize))).reflectType()
}

// MethodCode returns, as a func value, method i of the non-empty interface
// value v. Its first argument is v.Data.
func (v Interface) MethodCode(i int) Word {
	const firstMethod = 3 // after the interface type, the dynamic type and a hash
	return unsafe.Add(v.Table, uintptr(firstMethod+i)*wordSize)
}

// ignoreBlankFields makes == on a type from reflect.StructOf skip the fields
// named _, as it does on a compiled one.
func ignoreBlankFields(t reflect.Type) reflect.Type {
	var named []reflect.StructField
	for field := range t.Fields() {
		if field.Name != "_" {
			named = append(named, field)
		}
	}
	if len(named) == t.NumField() || !t.Comparable() {
		return t
	}
	h := newDescriptor(t, t.String(), "", 0, 0)
	equal := func(a, b unsafe.Pointer) bool {
		return !slices.ContainsFunc(named, func(f reflect.StructField) bool {
			return !headerOf(f.Type).equal(unsafe.Add(a, f.Offset), unsafe.Add(b, f.Offset))
		})
	}
	h.equal = *keep(&equal)
	return h.reflectType()
}

// Verify reports whether this build can make types: its architecture needs
// stubs, and its run time must lay descriptors out as this file says.
func Verify() error {
	if firstStub() == nil {
		return fmt.Errorf("cells need amd64 or arm64, and this is %s", runtime.GOARCH)
	}
	for _, sample := range []any{time.Second, time.Time{}, sort.IntSlice{}, probe{}, new(time.Timer)} {
		t := reflect.TypeOf(sample)
		h := headerOf(t)
		direct := t.Kind() == reflect.Map || t.Kind() == reflect.Pointer
		if h.size != t.Size() || reflect.Kind(h.kind) != t.Kind() || (h.flags&flagDirect != 0) != direct || int(h.uncommon().exported) != t.NumMethod() {
			return fmt.Errorf("cells do not know how %s lays out types; build with GOTOOLCHAIN=go1.26.0", runtime.Version())
		}
	}
	return nil
}
