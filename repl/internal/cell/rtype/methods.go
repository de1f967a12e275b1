package rtype

import (
	"cmp"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"
)

// A Method runs a method on the value at an address, with erased arguments
// and results.
type Method func(receiver Word, args []reflect.Value) []reflect.Value

// Link fills the method tables of the types built so far, asking implement
// for each method of *t.
func (b *Builder) Link(implement func(t types.Type, method *types.Selection) Method) {
	for len(b.unlinked) > 0 {
		s := b.unlinked[0]
		b.link(s, implement)
		b.unlinked = b.unlinked[1:]
	}
}

func (b *Builder) link(s shell, implement func(types.Type, *types.Selection) Method) {
	value, valueSet := s.descriptor, types.NewMethodSet(s.source)
	pointer := headerOf(reflect.PointerTo(value.reflectType()))
	methods := slices.SortedFunc(types.NewMethodSet(types.NewPointer(s.source)).Methods(), runtimeOrder)
	value.uncommon().exported, pointer.uncommon().exported = 0, 0
	next := 0
	for i, m := range methods {
		signature, run := b.Real(m.Type()), implement(s.source, m)
		entry := methodEntry{name: methodName(m.Obj()), signature: typeOffset(signature)}
		entry.direct = entryPoint(Signature(signature, WordType), func(args []reflect.Value) []reflect.Value {
			return run(args[0].UnsafePointer(), args[1:])
		})
		entry.viaInterface = entry.direct
		pointer.setMethod(i, entry, m.Obj().Exported())
		if valueSet.Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
			continue
		}
		entry.direct = entryPoint(Signature(signature, Erase(value.reflectType())), func(args []reflect.Value) []reflect.Value {
			return run(AddressOfCopy(args[0]), args[1:])
		})
		if value.flags&flagDirect != 0 {
			entry.viaInterface = entry.direct
		}
		value.setMethod(next, entry, m.Obj().Exported())
		next++
	}
}

func (h *header) setMethod(i int, entry methodEntry, exported bool) {
	h.methodTable()[i] = entry
	if exported {
		h.uncommon().exported++
	}
}

// runtimeOrder puts exported methods first, as the compiler does.
func runtimeOrder(x, y *types.Selection) int {
	a, b := x.Obj(), y.Obj()
	switch {
	case a.Exported() == b.Exported():
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(privateTo(a), privateTo(b)))
	case a.Exported():
		return -1
	}
	return 1
}

// A method table holds plain code addresses, with no room for a closure.
// So the program carries a row of stubs, and stub i jumps to closures[i].
const (
	stubCount = 1 << 16
	stubBytes = 16
)

var (
	closures  [stubCount]Word
	stubsUsed atomic.Int64
)

func entryPoint(signature reflect.Type, run func([]reflect.Value) []reflect.Value) int32 {
	i := stubsUsed.Add(1) - 1
	if i >= stubCount {
		panic(Unsupported(fmt.Sprintf("defining more than %d methods without a restart", stubCount/2)))
	}
	closures[i] = WordOf(reflect.MakeFunc(signature, run))
	return offsetOf(unsafe.Add(firstStub(), i*stubBytes))
}
