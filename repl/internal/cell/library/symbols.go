package library

import (
	"context"
	"go/types"
	"reflect"
	"slices"
	"sync"
)

// A symbol's value is a function, the address of a variable, a nil pointer to
// a type, or a constant that depends on the platform.
type symbol struct {
	name  string
	value any
}

func symbolsOf(importPath string) []symbol {
	if list, ok := project[importPath]; ok {
		return list
	}
	return standard[importPath]
}

func lookup(importPath, name string) reflect.Value {
	for _, s := range symbolsOf(importPath) {
		if s.name == name {
			return reflect.ValueOf(s.value)
		}
	}
	return reflect.Value{}
}

// Value returns a compiled function, or the address of a compiled variable.
// The result is invalid if there is no such symbol.
func Value(obj types.Object) reflect.Value { return lookup(obj.Pkg().Path(), obj.Name()) }

// WithContext returns fn, a function of the package with the given path. If
// its last parameter is a list of options of which one carries a context, the
// result puts that option first.
func WithContext(importPath string, fn reflect.Value, ctx func() context.Context) reflect.Value {
	t, with := fn.Type(), lookup(importPath, "WithContext")
	if _, ours := project[importPath]; !ours || !t.IsVariadic() || !with.IsValid() {
		return fn
	}
	options := t.In(t.NumIn() - 1)
	if with.Type() != reflect.FuncOf([]reflect.Type{reflect.TypeFor[context.Context]()}, []reflect.Type{options.Elem()}, false) {
		return fn
	}
	return reflect.MakeFunc(t, func(args []reflect.Value) []reflect.Value {
		first := reflect.Append(reflect.Zero(options), with.Call([]reflect.Value{reflect.ValueOf(ctx())})...)
		args[len(args)-1] = reflect.AppendSlice(first, args[len(args)-1])
		return fn.CallSlice(args)
	})
}

// Type returns the compiled type of that name, or nil.
func Type(name *types.TypeName) reflect.Type {
	if name.Pkg() == nil {
		opaque.Lock()
		defer opaque.Unlock()
		return opaque.compiled[name]
	}
	return lookupType(name, Paths())
}

// lookupType seeks a type that has no symbol in its own package, and then in the given ones.
func lookupType(name *types.TypeName, within []string) reflect.Type {
	home := name.Pkg().Path()
	if v := lookup(home, name.Name()); v.IsValid() {
		return v.Type().Elem()
	}
	return reachable.find(home, name.Name(), slices.Concat([]string{home}, within))
}

// Instance returns the compiled instance of a generic type, such as
// iter.Seq[reflect.Method], if the packages of its arguments use one.
func Instance(t *types.Named, name string) reflect.Type {
	var users []string
	for arg := range t.TypeArgs().Types() {
		if pointer, ok := arg.(*types.Pointer); ok {
			arg = pointer.Elem()
		}
		if named, ok := arg.(*types.Named); ok && named.Obj().Pkg() != nil {
			users = append(users, named.Obj().Pkg().Path())
		}
	}
	return reachable.find(t.Obj().Pkg().Path(), name, users)
}

// reachable finds the types that have no symbol, because they or their
// packages are private, by walking from those that have.
var reachable = typeIndex{named: map[[2]string]reflect.Type{}, seen: map[reflect.Type]bool{}}

type typeIndex struct {
	mu    sync.Mutex
	named map[[2]string]reflect.Type
	seen  map[reflect.Type]bool
}

func (x *typeIndex) find(home, name string, within []string) reflect.Type {
	x.mu.Lock()
	defer x.mu.Unlock()
	key := [2]string{home, name}
	for _, importPath := range within {
		if x.named[key] != nil {
			break
		}
		for _, s := range symbolsOf(importPath) {
			x.walk(reflect.TypeOf(s.value))
		}
	}
	return x.named[key]
}

func (x *typeIndex) walk(t reflect.Type) {
	if x.seen[t] {
		return
	}
	x.seen[t] = true
	if t.Name() != "" {
		x.named[[2]string{t.PkgPath(), t.Name()}] = t
		x.walk(reflect.PointerTo(t))
	}
	for m := range t.Methods() {
		x.walk(m.Type)
	}
	switch t.Kind() {
	case reflect.Map:
		x.walk(t.Key())
		x.walk(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
		x.walk(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			x.walk(f.Type)
		}
	case reflect.Func:
		for _, part := range slices.Concat(slices.Collect(t.Ins()), slices.Collect(t.Outs())) {
			x.walk(part)
		}
	}
}
