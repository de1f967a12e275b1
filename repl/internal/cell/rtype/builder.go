// Package rtype gives the types of cells an identity at run time.
//
// Every type has two forms. The real one is a descriptor like those that the
// Go compiler writes, with its name, private fields and methods, so fmt,
// encoding/json, errors and reflect treat it like any other. The erased one
// (see [Erase]) has the same layout and nothing else.
package rtype

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/tools/go/types/typeutil"
)

// Unsupported is the panic by which a Builder refuses a type.
type Unsupported string

// A Builder makes the real types of one session.
type Builder struct {
	compiled func(*types.Named) reflect.Type
	built    typeutil.Map
	changes  []change
	unfilled []shell // still have the elements of their shape
	unlinked []shell // have no method table yet
}

// A shell is a descriptor that exists before its parts do, so that a type can
// refer to itself.
type shell struct {
	source     types.Type
	descriptor *header
}

// NewBuilder returns a Builder. The function compiled returns the type that is
// linked into the program under a name, or nil if it has to be built.
func NewBuilder(compiled func(*types.Named) reflect.Type) *Builder {
	return &Builder{compiled: compiled}
}

// Real returns the real form of t. No value of it may be put in an interface
// until [Builder.Link] has run.
func (b *Builder) Real(t types.Type) reflect.Type {
	r := b.real(t)
	for len(b.unfilled) > 0 {
		s := b.unfilled[0]
		s.descriptor.setUnderlying(b.real(s.source.Underlying()))
		b.unfilled = b.unfilled[1:]
	}
	return r
}

func (b *Builder) real(t types.Type) reflect.Type {
	t = types.Unalias(t)
	if t, ok := t.(*types.Basic); ok {
		return basicType(t)
	}
	if r, ok := b.built.At(t).(reflect.Type); ok {
		return r
	}
	r := b.build(t)
	b.set(t, r)
	return r
}

// A change is an earlier entry of Builder.built. Nil means none.
type change struct {
	source types.Type
	before any
}

func (b *Builder) set(t types.Type, r reflect.Type) {
	b.changes = append(b.changes, change{t, b.built.Set(t, r)})
}

// Commit keeps the types built so far.
func (b *Builder) Commit() { b.changes = nil }

// Discard forgets the types built since the last Commit.
func (b *Builder) Discard() {
	for _, c := range slices.Backward(b.changes) {
		if b.built.Set(c.source, c.before); c.before == nil {
			b.built.Delete(c.source)
		}
	}
	b.changes, b.unfilled, b.unlinked = nil, nil, nil
}

func basicType(t *types.Basic) reflect.Type {
	switch kind := types.Default(t).(*types.Basic).Kind(); kind {
	case types.String:
		return basic[reflect.String]
	case types.UnsafePointer, types.UntypedNil:
		return WordType
	default:
		// Both packages number the kinds from bool to complex128 alike.
		return basic[reflect.Kind(kind)]
	}
}

var directions = map[types.ChanDir]reflect.ChanDir{
	types.SendRecv: reflect.BothDir, types.SendOnly: reflect.SendDir, types.RecvOnly: reflect.RecvDir,
}

func (b *Builder) build(t types.Type) reflect.Type {
	switch t := t.(type) {
	case *types.Pointer:
		return reflect.PointerTo(b.real(t.Elem()))
	case *types.Slice:
		return reflect.SliceOf(b.real(t.Elem()))
	case *types.Array:
		return arrayOf(t.Len(), b.real(t.Elem()))
	case *types.Map:
		return reflect.MapOf(b.real(t.Key()), b.real(t.Elem()))
	case *types.Chan:
		return reflect.ChanOf(directions[t.Dir()], b.real(t.Elem()))
	case *types.Signature:
		return b.signature(t)
	case *types.Struct:
		return b.structure(t)
	case *types.Interface:
		return b.iface(t)
	case *types.Named:
		return b.named(t)
	}
	panic(Unsupported(fmt.Sprintf("the type %s", t)))
}

// maxArrayBytes is far beyond any machine's memory. Failing to allocate ends
// the process, so such a type is refused.
const maxArrayBytes = 1 << 40

func arrayOf(length int64, elem reflect.Type) reflect.Type {
	if elem.Size() > 0 && length > maxArrayBytes/int64(elem.Size()) {
		panic(Unsupported("an array of more than a terabyte"))
	}
	return reflect.ArrayOf(int(length), elem)
}

// maxParams leaves room, below reflect's limit of 128, for hidden parameters.
const maxParams = 120

func (b *Builder) signature(t *types.Signature) reflect.Type {
	if t.Params().Len()+t.Results().Len() > maxParams {
		panic(Unsupported(fmt.Sprintf("a function with more than %d parameters and results", maxParams)))
	}
	return reflect.FuncOf(b.tuple(t.Params()), b.tuple(t.Results()), t.Variadic())
}

func (b *Builder) tuple(t *types.Tuple) (list []reflect.Type) {
	for v := range t.Variables() {
		list = append(list, b.real(v.Type()))
	}
	return list
}

func (b *Builder) named(t *types.Named) reflect.Type {
	if r := b.compiled(t); r != nil {
		return r
	}
	params := 0
	if s, ok := t.Underlying().(*types.Signature); ok {
		params = s.Params().Len() + s.Results().Len()
	}
	h := b.newShell(t, b.shape(t.Underlying()), typeText(t, true), t.Obj().Pkg().Path(), params)
	h.flags |= flagNamed
	b.unfilled = append(b.unfilled, shell{t, h})
	return h.reflectType()
}

func (b *Builder) newShell(t types.Type, shape reflect.Type, text, pkgPath string, params int) *header {
	if types.IsInterface(t) {
		return newDescriptor(shape, text, pkgPath, 0, 0)
	}
	h := newDescriptor(shape, text, pkgPath, params, types.NewMethodSet(t).Len())
	if n := types.NewMethodSet(types.NewPointer(t)).Len(); n > 0 {
		h.addPointerType(pkgPath, n)
		b.unlinked = append(b.unlinked, shell{t, h})
	}
	return h
}

// shape returns a type that is sized, scanned, compared and hashed like t,
// and refers to no type that is still being built.
func (b *Builder) shape(t types.Type) reflect.Type {
	if t, ok := types.Unalias(t).(*types.Named); ok {
		if r := b.compiled(t); r != nil {
			return r
		}
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return reflect.TypeFor[*byte]()
	case *types.Slice:
		return reflect.TypeFor[[]byte]()
	case *types.Map:
		return reflect.TypeFor[map[int]int]()
	case *types.Chan:
		return reflect.TypeFor[chan int]()
	case *types.Signature:
		return reflect.TypeFor[func()]()
	case *types.Array:
		return arrayOf(t.Len(), b.shape(t.Elem()))
	case *types.Struct:
		return structOf(t, b.shape)
	case *types.Interface:
		if t.NumMethods() > 0 {
			return reflect.TypeFor[interface{ M() }]()
		}
		return reflect.TypeFor[any]()
	default:
		return b.real(t)
	}
}

// structOf is t with the given field types and no field embedded.
func structOf(t *types.Struct, typeOf func(types.Type) reflect.Type) reflect.Type {
	fields := make([]reflect.StructField, t.NumFields())
	for i := range fields {
		f := t.Field(i)
		fields[i] = reflect.StructField{Name: f.Name(), Type: typeOf(f.Type()), Tag: reflect.StructTag(t.Tag(i)), PkgPath: privateTo(f)}
	}
	return ignoreBlankFields(reflect.StructOf(fields))
}

func privateTo(obj types.Object) string {
	if obj.Exported() {
		return ""
	}
	return obj.Pkg().Path()
}

func (b *Builder) structure(t *types.Struct) reflect.Type {
	plain := structOf(t, b.real)
	var h *header
	var fields []fieldEntry
	for i := range t.NumFields() {
		f := t.Field(i)
		if !f.Embedded() {
			continue
		}
		if h == nil {
			h = b.newShell(t, plain, typeText(t, true), "", 0)
			d := (*structDescriptor)(unsafe.Pointer(h))
			fields = append(fields, d.fields...)
			d.fields = *keep(&fields)
		}
		fields[i].name = name{text: f.Name(), tag: t.Tag(i), exported: f.Exported(), embedded: true}.encode()
	}
	if h == nil {
		return plain
	}
	return h.reflectType()
}

func (b *Builder) iface(t *types.Interface) reflect.Type {
	if t.NumMethods() == 0 {
		return reflect.TypeFor[any]()
	}
	var methods []interfaceMethod
	for m := range t.Methods() { // in the order that the run time wants
		methods = append(methods, interfaceMethod{methodName(m), typeOffset(b.real(m.Type()))})
	}
	h := newDescriptor(b.shape(t), typeText(t, true), "", 0, 0)
	(*interfaceDescriptor)(unsafe.Pointer(h)).methods = *keep(&methods)
	return h.reflectType()
}

func methodName(m types.Object) int32 {
	return name{text: m.Name(), exported: m.Exported(), pkgPath: privateTo(m)}.offset()
}
