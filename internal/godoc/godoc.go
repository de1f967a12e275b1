// Package godoc reads the doc comments of Go source, which types and reflection lack.
package godoc

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
)

// Comments maps "Name" and "Type.Member" to doc comments, and "" to the package's own.
type Comments map[string]string

// Read collects the comments of one package's files.
func Read(readFile func(name string) ([]byte, error), names ...string) (Comments, error) {
	comments := Comments{}
	for _, name := range names {
		source, err := readFile(name)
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
			comments.add(decl)
		}
	}
	return comments, nil
}

func (c Comments) add(decl ast.Decl) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		name := decl.Name.Name
		if decl.Recv.NumFields() > 0 {
			name = baseName(decl.Recv.List[0].Type) + "." + name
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

// baseName returns T for a receiver of type T, *T or *T[P].
func baseName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
