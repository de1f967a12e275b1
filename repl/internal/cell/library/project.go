package library

import (
	_ "embed"
	"go/ast"
	"go/parser"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/tools/txtar"
)

//go:embed project.txtar
var projectArchive []byte

// stubs has, by import path, declarations without bodies: of the project's
// packages, and of the types elsewhere that those mention.
var stubs = sync.OnceValue(func() map[string][]byte {
	files := map[string][]byte{}
	for _, file := range txtar.Parse(projectArchive).Files {
		files[file.Name] = file.Data
	}
	return files
})

// A stubImporter also imports the packages that cells cannot name.
type stubImporter struct{ *Library }

func (l stubImporter) Import(importPath string) (*types.Package, error) {
	stub, ok := stubs()[importPath]
	if !ok {
		return l.Library.Import(importPath)
	}
	if pkg := l.packages[importPath]; pkg != nil {
		return pkg, nil
	}
	file, err := parser.ParseFile(l.Fset, importPath, stub, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	// Errors and tracebacks must not point into a stub.
	defer l.Fset.RemoveFile(l.Fset.File(file.FileStart))
	config := types.Config{Importer: l, IgnoreFuncBodies: true}
	pkg, err := config.Check(importPath, l.Fset, []*ast.File{file}, nil)
	if err != nil {
		return nil, err
	}
	for _, name := range pkg.Scope().Names() {
		if obj, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && !obj.IsAlias() {
			restorePrivateFields(obj)
		}
	}
	l.packages[importPath] = pkg
	return pkg, nil
}

// restorePrivateFields takes from the compiled type the fields for which a stub
// has a blank one. They decide a struct's size, and whether it is comparable.
func restorePrivateFields(obj *types.TypeName) {
	stub, ok := obj.Type().Underlying().(*types.Struct)
	if !ok || stub.NumFields() == 0 || stub.Field(stub.NumFields()-1).Name() != "_" {
		return
	}
	compiled := lookupType(obj, slices.Sorted(maps.Keys(project)))
	if compiled == nil {
		return
	}
	opaque.Lock()
	defer opaque.Unlock()
	declared := slices.Collect(stub.Fields())
	var fields []*types.Var
	var tags []string
	for f := range compiled.Fields() {
		if i := slices.IndexFunc(declared, func(v *types.Var) bool { return v.Name() == f.Name }); i >= 0 && f.Name != "_" {
			fields = append(fields, declared[i])
		} else {
			fields = append(fields, types.NewField(0, types.NewPackage(f.PkgPath, obj.Pkg().Name()), f.Name, opaqueType(f.Type), false))
		}
		tags = append(tags, string(f.Tag))
	}
	obj.Type().(*types.Named).SetUnderlying(types.NewStruct(fields, tags))
}

var errorName = types.Universe.Lookup("error").(*types.TypeName)

// opaque has the types of private fields. A cell cannot name them, so each is
// a named type of no package, with the structure of the compiled one and no methods.
var opaque = struct {
	sync.Mutex
	types    map[reflect.Type]types.Type
	compiled map[*types.TypeName]reflect.Type
}{
	types:    map[reflect.Type]types.Type{reflect.TypeFor[error](): errorName.Type()},
	compiled: map[*types.TypeName]reflect.Type{errorName: reflect.TypeFor[error]()},
}

// opaqueType must be called with the lock held.
func opaqueType(t reflect.Type) types.Type {
	if opaque.types[t] == nil {
		named := types.NewNamed(types.NewTypeName(0, nil, t.String(), nil), nil, nil)
		opaque.types[t], opaque.compiled[named.Obj()] = named, t // first, since t may refer to itself
		named.SetUnderlying(structureOf(t))
	}
	return opaque.types[t]
}

func structureOf(t reflect.Type) types.Type {
	switch t.Kind() {
	case reflect.Struct:
		var fields []*types.Var
		for f := range t.Fields() {
			fields = append(fields, types.NewField(0, nil, "_", opaqueType(f.Type), false))
		}
		return types.NewStruct(fields, nil)
	case reflect.Array:
		return types.NewArray(opaqueType(t.Elem()), int64(t.Len()))
	case reflect.Slice:
		return types.NewSlice(opaqueType(t.Elem()))
	case reflect.Map:
		return types.NewMap(opaqueType(t.Key()), opaqueType(t.Elem()))
	case reflect.Pointer, reflect.Chan:
		return types.NewPointer(opaqueType(t.Elem()))
	case reflect.UnsafePointer:
		return types.Typ[types.UnsafePointer]
	case reflect.Func:
		return types.NewSignatureType(nil, nil, nil, nil, nil, false)
	case reflect.Interface:
		return types.Universe.Lookup("any").Type().Underlying()
	}
	return types.Universe.Lookup(t.Kind().String()).Type()
}
