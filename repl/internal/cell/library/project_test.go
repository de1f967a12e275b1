package library

import (
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/tools/go/packages"
)

// facts returns what a cell can find out about a declaration.
func facts(obj types.Object) []string {
	switch obj := obj.(type) {
	case *types.Const:
		return []string{obj.String(), obj.Val().ExactString()}
	case *types.TypeName:
		t := obj.Type()
		list := []string{fmt.Sprint("size ", types.SizesFor("gc", runtime.GOARCH).Sizeof(t), ", comparable ", types.Comparable(t))}
		if s, ok := t.Underlying().(*types.Struct); ok {
			for i := range s.NumFields() {
				if list = append(list, s.Field(i).Name(), s.Tag(i)); s.Field(i).Exported() {
					list = append(list, s.Field(i).String())
				}
			}
		} else {
			list = append(list, t.Underlying().String())
		}
		for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
			if m.Obj().Exported() {
				list = append(list, m.Obj().String())
			}
		}
		for _, name := range obj.Parent().Names() {
			other := obj.Parent().Lookup(name)
			if iface, ok := other.Type().Underlying().(*types.Interface); ok && other.Exported() && types.Implements(types.NewPointer(t), iface) {
				list = append(list, "implements "+name)
			}
		}
		return list
	}
	return []string{obj.String()}
}

var inventedName = regexp.MustCompile(`\(#rv1 ([^,()]+)\)|#rv\d+ |\b_ `) // A lone result loses its brackets with its name.

func TestStubsAgreeWithTheCompiler(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedTypes}, slices.Collect(maps.Keys(project))...)
	if err != nil {
		t.Fatal(err)
	}
	for _, compiled := range loaded {
		stub, err := New().Import(compiled.ID)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range compiled.Types.Scope().Names() {
			want, got := compiled.Types.Scope().Lookup(name), stub.Scope().Lookup(name)
			switch {
			case !want.Exported():
			case got == nil:
				t.Errorf("%s is missing; run go generate ./...", want)
			case inventedName.ReplaceAllString(fmt.Sprint(facts(got)), "$1") != inventedName.ReplaceAllString(fmt.Sprint(facts(want)), "$1"):
				t.Errorf("%s: got\n%q\nwant\n%q", name, facts(got), facts(want))
			}
		}
	}
}

func TestOnlyListedPackagesCanBeImported(t *testing.T) {
	for importPath := range stubs() {
		_, listed := project[importPath]
		if _, err := New().Import(importPath); (err == nil) != listed {
			t.Errorf("%s: %v", importPath, err)
		}
	}
}
