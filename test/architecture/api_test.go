package architecture

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// libraries are the packages that docs/library.md offers to other programs.
const libraries = `npu npu/ref npu/devices npu/tile npu/models npu/models/npy npu/models/onnx npu/models/tokenizer npu/quant npu/custom
	npu/program npu/timing npu/isa/pccx npu/compiler npu/tl sim sim/calibrate sim/llm sim/scalesim sim/sweep viz repl kernel`

func TestLibrariesAreDocumented(t *testing.T) {
	for dir := range strings.FieldsSeq(libraries) {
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
