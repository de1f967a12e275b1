// Package godoc has the doc comments of the packages that cells can import,
// which export data lacks. No Go toolchain is needed at run time.
package godoc

//go:generate go run ./gen

import (
	"archive/zip"
	"cmp"
	_ "embed"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strings"
	"sync"

	"npulab"
)

// outsideZip holds IMPORTPATH.json for the standard library and gonum, and their licences.
//
//go:embed outside.zip
var outsideZip string

// Comments maps "Name" and "Type.Member" to doc comments, and "" to the package's own.
type Comments map[string]string

var loaded sync.Map // import path to Comments

// Of returns the comments of a package, or nil if there are none.
func Of(importPath string) Comments {
	comments, ok := loaded.Load(importPath)
	if !ok {
		comments = load(importPath)
		loaded.Store(importPath, comments)
	}
	return comments.(Comments)
}

func load(importPath string) (comments Comments) {
	if dir, ours := strings.CutPrefix(importPath, "npulab/"); ours {
		names, _ := fs.Glob(npulab.Source, path.Join(dir, "*.go"))
		comments, _ = Read(npulab.Source, names)
		return comments
	}
	archive, err := zip.NewReader(strings.NewReader(outsideZip), int64(len(outsideZip)))
	if err != nil {
		return nil
	}
	if data, err := fs.ReadFile(archive, importPath+".json"); err == nil {
		_ = json.Unmarshal(data, &comments)
	}
	return comments
}

// Read collects the comments of one package's files, leaving out tests.
func Read(files fs.FS, names []string) (Comments, error) {
	comments := Comments{}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		source, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(file.Doc.Text(), "Package ") {
			comments[""] = file.Doc.Text()
		}
		for _, decl := range file.Decls {
			comments.Add(decl)
		}
	}
	return comments, nil
}

// Add records the comments of a declaration.
func (c Comments) Add(decl ast.Decl) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		name := decl.Name.Name
		if decl.Recv.NumFields() > 0 {
			name = BaseName(decl.Recv.List[0].Type) + "." + name
		}
		c.set(name, decl.Doc)
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					c.set(name.Name, spec.Doc, spec.Comment, decl.Doc)
				}
			case *ast.TypeSpec:
				c.set(spec.Name.Name, spec.Doc, decl.Doc, spec.Comment)
				c.addMembers(spec)
			}
		}
	}
}

func (c Comments) addMembers(spec *ast.TypeSpec) {
	members := &ast.FieldList{}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		members = t.Fields
	case *ast.InterfaceType:
		members = t.Methods
	}
	for _, member := range members.List {
		for _, name := range member.Names {
			c.set(spec.Name.Name+"."+name.Name, member.Doc, member.Comment)
		}
	}
}

func (c Comments) set(name string, choices ...*ast.CommentGroup) {
	if text := cmp.Or(choices...).Text(); text != "" {
		c[name] = text
	}
}

// BaseName returns T for a receiver of type T, *T or *T[P].
func BaseName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
