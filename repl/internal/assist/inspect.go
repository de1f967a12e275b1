package assist

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/syntax"
)

// Inspect explains the name at the cursor or, failing that, the function whose
// arguments are being typed. It returns "" if there is neither. With source, it
// also gives the code of what a cell declared.
func Inspect(scope *check.Scope, cell string, cursor int, source bool) string {
	code := goOnly(cell)
	for _, at := range append([]int{cursor}, syntax.OpenCalls(code[:cursor])...) {
		start, end := wordAround(code, at)
		if !token.IsIdentifier(code[start:end]) {
			continue
		}
		d := draftAt(scope, code[:start], code[start:end], code[end:])
		name, ok := nodeAbove(d, 0).(*ast.Ident)
		if !ok || d.Info.ObjectOf(name) == nil {
			continue
		}
		var owner types.Type
		if selector, ok := nodeAbove(d, 1).(*ast.SelectorExpr); ok && selector.Sel == name {
			owner = d.Info.TypeOf(selector.X)
		} else if literal, ok := nodeAbove(d, 2).(*ast.CompositeLit); ok {
			owner = d.Info.TypeOf(literal)
		}
		return explain(scope, d.Info.ObjectOf(name), owner, source)
	}
	return ""
}

// explain describes obj. If it is a field, owner is the type it was selected from.
func explain(scope *check.Scope, obj types.Object, owner types.Type, source bool) string {
	var sections []string
	switch obj := obj.(type) {
	case *types.PkgName:
		pkg := obj.Imported()
		var contents []types.Object
		for _, name := range pkg.Scope().Names() {
			contents = append(contents, pkg.Scope().Lookup(name))
		}
		sections = []string{fmt.Sprintf("package %s // import %q", pkg.Name(), pkg.Path()), library.Comments(pkg.Path())[""], listing(contents)}
	case *types.TypeName:
		sections = []string{heading(obj), comment(scope, obj, nil), listing(members(obj.Type()))}
	case *types.Var:
		sections = []string{heading(obj), comment(scope, obj, owner)}
		if named := check.NamedOf(obj.Type()); named != nil {
			sections = append(sections, comment(scope, named.Obj(), nil))
		}
		sections = append(sections, listing(members(obj.Type())))
	default:
		sections = []string{heading(obj), comment(scope, obj, nil)}
	}
	if source && obj.Pkg() != nil && obj.Pkg().Path() == "main" {
		sections = append(sections, scope.Declaration(key(obj, owner)))
	}
	var text strings.Builder
	for _, section := range sections {
		if section != "" {
			text.WriteString("\n" + strings.TrimRight(section, "\n") + "\n")
		}
	}
	return text.String()[1:]
}

// heading returns obj's declaration, on one line.
func heading(obj types.Object) string {
	switch obj := obj.(type) {
	case *types.TypeName:
		// Their members are listed apart, without the private ones.
		name := types.TypeString(obj.Type(), shortNames)
		switch obj.Type().Underlying().(type) {
		case *types.Struct:
			return "type " + name + " struct"
		case *types.Interface:
			return "type " + name + " interface"
		}
	case *types.Const:
		return types.ObjectString(obj, shortNames) + " = " + obj.Val().String()
	}
	return types.ObjectString(obj, shortNames)
}

func listing(objects []types.Object) string {
	var text strings.Builder
	for _, obj := range objects {
		if isVisible(obj, "") {
			fmt.Fprintf(&text, "    %s\n", heading(obj))
		}
	}
	return text.String()
}

func comment(scope *check.Scope, obj types.Object, owner types.Type) string {
	switch {
	case obj.Pkg() == nil:
		return library.Comments("builtin")[obj.Name()]
	case obj.Pkg().Path() != "main":
		return library.Comments(obj.Pkg().Path())[key(obj, owner)]
	}
	var group ast.CommentGroup
	for line := range strings.Lines(scope.Comment(obj.Pos())) {
		group.List = append(group.List, &ast.Comment{Text: strings.TrimSpace(line)})
	}
	return group.Text()
}

// key returns "Name" or "Type.Member".
func key(obj types.Object, owner types.Type) string {
	if method, ok := obj.(*types.Func); ok && method.Signature().Recv() != nil {
		return typeName(method.Signature().Recv().Type()) + "." + obj.Name()
	}
	if field, ok := obj.(*types.Var); !ok || !field.IsField() || owner == nil {
		return obj.Name()
	}
	_, path, _ := types.LookupFieldOrMethod(owner, true, obj.Pkg(), obj.Name())
	for ; len(path) > 1; path = path[1:] { // through embedded structs
		owner = check.Pointee(owner).Underlying().(*types.Struct).Field(path[0]).Type()
	}
	return typeName(owner) + "." + obj.Name()
}

func typeName(t types.Type) string {
	if named := check.NamedOf(t); named != nil {
		return named.Obj().Name()
	}
	return ""
}
