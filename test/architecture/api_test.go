package architecture

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The libraries are the packages that cells import, and the two front ends.
func TestLibrariesAreDocumented(t *testing.T) {
	list, err := os.ReadFile("../../repl/internal/cell/library/packages.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, importPath := range append(strings.Fields(string(list)), "npulab/repl", "npulab/kernel") {
		dir := strings.TrimPrefix(importPath, "npulab/")
		fset := token.NewFileSet()
		names, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		var files []*ast.File
		for _, name := range names {
			file, err := parser.ParseFile(fset, name, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		checked := slices.ContainsFunc(doc.Examples(files...), func(e *doc.Example) bool { return e.Output != "" })
		if !checked {
			t.Errorf("%s has no example with an output", dir)
		}
		p, err := doc.NewFromFiles(fset, files, dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range undocumented(p) {
			t.Errorf("%s: %s has no doc comment", dir, name)
		}
	}
}

func undocumented(p *doc.Package) (names []string) {
	need := func(name, comment string) {
		if comment == "" {
			names = append(names, name)
		}
	}
	need("the package", p.Doc)
	values, funcs := slices.Concat(p.Consts, p.Vars), p.Funcs
	for _, t := range p.Types {
		need(t.Name, t.Doc)
		values, funcs = slices.Concat(values, t.Consts, t.Vars), slices.Concat(funcs, t.Funcs, t.Methods)
	}
	for _, f := range funcs {
		// Their interfaces say what these do.
		if !slices.Contains([]string{"String", "Error", "Unwrap"}, f.Name) {
			need(strings.TrimPrefix(f.Recv+"."+f.Name, "."), f.Doc)
		}
	}
	for _, v := range values {
		for _, spec := range v.Decl.Specs {
			spec := spec.(*ast.ValueSpec)
			need(spec.Names[0].Name, v.Doc+spec.Doc.Text()+spec.Comment.Text())
		}
	}
	return names
}
