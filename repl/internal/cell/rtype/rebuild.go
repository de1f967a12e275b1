package rtype

import (
	"go/types"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/tools/go/types/typeutil"
)

// The run time caches which interfaces a type lacks, so a method table cannot
// grow. A type that gains a method gets a successor with the same layout.
var (
	successors   sync.Map
	anySuccessor atomic.Bool
)

// Rebuild makes successors for t, whose methods have changed, and for every
// type made from it. They take over when the returned function is called,
// which must be after [Builder.Link].
func (b *Builder) Rebuild(t *types.Named) (publish func()) {
	stale := slices.DeleteFunc(b.built.Keys(), func(built types.Type) bool { return !reaches(built, t, new(typeutil.Map)) })
	old := make([]reflect.Type, len(stale))
	for i, t := range stale {
		old[i] = b.built.At(t).(reflect.Type)
		b.set(t, nil)
	}
	fresh := make([]reflect.Type, len(stale))
	for i, t := range stale {
		fresh[i] = b.Real(t)
	}
	return func() {
		for i := range stale {
			if old[i] != fresh[i] {
				successors.Store(old[i], fresh[i])
				anySuccessor.Store(true)
			}
		}
	}
}

// Latest returns the type that now stands for t.
func Latest(t reflect.Type) reflect.Type {
	for anySuccessor.Load() {
		next, ok := successors.Load(t)
		if !ok {
			break
		}
		t = next.(reflect.Type)
	}
	return t
}

// reaches reports whether t is target, or is made from it.
func reaches(t, target types.Type, seen *typeutil.Map) bool {
	return types.Identical(t, target) ||
		seen.Set(t, true) == nil && slices.ContainsFunc(Parts(t), func(part types.Type) bool { return reaches(part, target, seen) })
}

// Parts returns the types that t is directly made of.
func Parts(t types.Type) (list []types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if pkg := t.Obj().Pkg(); t.TypeArgs() == nil && (pkg == nil || pkg.Path() != "main") {
			return nil // compiled types know nothing of cells
		}
		for m := range t.Methods() {
			list = append(list, m.Type())
		}
		return append(list, t.Underlying())
	case *types.Map:
		return []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		return []types.Type{t.Elem()}
	case *types.Struct:
		for f := range t.Fields() {
			list = append(list, f.Type())
		}
	case *types.Interface:
		for m := range t.Methods() {
			list = append(list, m.Type())
		}
	case *types.Signature:
		return append(Parts(t.Params()), Parts(t.Results())...)
	case *types.Tuple:
		for v := range t.Variables() {
			list = append(list, v.Type())
		}
	}
	return list
}
