package export

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"

	"npulab/repl/internal/cell/check"
)

// edit replaces text[start:end].
type edit struct {
	start, end int
	with       string
}

func apply(text string, start, end int, edits []edit) string {
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var result strings.Builder
	for _, e := range edits {
		if e.start >= start && e.end <= end {
			result.WriteString(text[start:e.start] + e.with)
			start = e.end
		}
	}
	return result.String() + text[start:end]
}

// text returns the source of n from the position from on, with the program's names.
func (e *exporter) text(c *cell, n ast.Node, from token.Pos) string {
	code, start := e.scope.Origin(from)
	_, end := e.scope.Origin(n.End())
	var edits []edit
	ast.PreorderStack(n, nil, func(n ast.Node, parents []ast.Node) bool {
		if s, ok := n.(*ast.ExprStmt); ok && c.Drops(s.X) {
			check := "mustSucceed"
			if _, several := c.Info.TypeOf(s.X).(*types.Tuple); several {
				check = "mustEndWell"
			}
			_, open := e.scope.Origin(s.Pos())
			_, closed := e.scope.Origin(s.End())
			edits = append(edits, edit{open, open, e.useHelper(check) + "("}, edit{closed, closed, ")"})
		}
		id, ok := n.(*ast.Ident)
		if !ok || c.Info.ObjectOf(id) == nil {
			return true
		}
		selected := false
		if len(parents) > 0 {
			selector, ok := parents[len(parents)-1].(*ast.SelectorExpr)
			selected = ok && selector.Sel == id
		}
		written := check.Written(id)
		if isPrelude(c.Info.Uses[id]) && strings.HasPrefix(written, "_") {
			written = "must" // checking chose the form that fits its argument
		}
		if name := e.nameOf(c.Info.ObjectOf(id), selected); name != "" {
			_, at := e.scope.Origin(id.Pos())
			edits = append(edits, edit{at, at + len(written), name})
		}
		return true
	})
	return apply(code, start, end, edits)
}

func isPrelude(obj types.Object) bool {
	return obj != nil && obj.Pkg() != nil && obj.Pkg().Path() == "prelude"
}

// nameOf returns what the program calls obj, or "" for whatever the cell does.
func (e *exporter) nameOf(obj types.Object, selected bool) string {
	if field, ok := obj.(*types.Var); ok && field.Embedded() {
		if s := e.slots[typeName(field.Type())]; s != nil {
			return s.name
		}
	}
	pkg, isPackage := obj.(*types.PkgName)
	switch {
	case e.slots[obj] != nil:
		return e.slots[obj].name
	case isPackage:
		return e.importAs(pkg.Imported(), pkg.Name())
	case isPrelude(obj):
		return e.useHelper(obj.Name())
	case !selected && obj.Pkg() != nil && obj.Pkg().Path() != "main" && obj.Parent() == obj.Pkg().Scope(): // a dot import
		return e.importAs(obj.Pkg(), obj.Pkg().Name()) + "." + obj.Name()
	}
	return ""
}

// commented puts around text the comments that the cell has above and after n.
func (e *exporter) commented(n ast.Node, text string) string {
	code, start := e.scope.Origin(n.Pos())
	_, end := e.scope.Origin(n.End())
	lineStart := strings.LastIndexByte(code[:start], '\n') + 1
	if before := strings.TrimSpace(code[lineStart:start]); before == "" || before == "var" || before == "type" {
		text = code[check.CommentStart(code, start):lineStart] + text
	}
	if rest, _, _ := strings.Cut(code[end:], "\n"); strings.HasPrefix(strings.TrimSpace(rest), "//") {
		text += rest
	}
	return text + "\n"
}

// writeDeclarations returns what main must do for them.
func (e *exporter) writeDeclarations(c *cell) string {
	var body, calls strings.Builder
	for _, decl := range c.decls {
		fn, ok := decl.(*ast.FuncDecl)
		if !ok {
			e.writeGroup(c, decl.(*ast.GenDecl))
			continue
		}
		s := e.slots[c.Info.Defs[fn.Name]]
		if key, isMethod := c.methodKey(fn); isMethod && e.methods[key] != fn {
			continue
		}
		if s != nil && s.hoisted {
			body.WriteString(e.commented(fn, s.name+" = func"+e.text(c, fn, fn.Type.Params.Pos())))
			continue
		}
		e.declarations.WriteString("\n" + e.commented(fn, e.text(c, fn, fn.Pos())))
		if s != nil && fn.Name.Name == "init" {
			calls.WriteString(s.name + "()\n")
		}
	}
	return body.String() + calls.String()
}

func (e *exporter) writeCell(c *cell, renewals []*cell) {
	var body strings.Builder
	for _, declaring := range append([]*cell{c}, renewals...) {
		body.WriteString(e.writeDeclarations(declaring))
	}
	if c.WholeFile && c.Entry != nil {
		body.WriteString(e.slots[c.Entry].name + "()\n")
	}
	for _, s := range c.statements {
		body.WriteString(e.statement(c, s))
	}
	if c.needsOwnFunction() {
		fmt.Fprintf(&e.main, "\nfunc() {\n%s}()\n", &body)
	} else if body.Len() > 0 {
		e.main.WriteString("\n" + body.String())
	}
}

func (e *exporter) writeGroup(c *cell, group *ast.GenDecl) {
	if group.Tok != token.TYPE {
		e.declarations.WriteString("\n" + e.commented(group, e.text(c, group, group.Pos())))
		return
	}
	for _, spec := range group.Specs { // checking removes those that the session already has
		e.declarations.WriteString("\n" + e.commented(spec, "type "+e.text(c, spec, spec.Pos())))
	}
}

func (e *exporter) statement(c *cell, s ast.Stmt) string {
	declares := false
	eachUse(c, c.DeclaredBy[s], func(_ *ast.Ident, obj types.Object) {
		slot := e.slots[obj]
		declares, slot.inMain = declares || !slot.hoisted && !slot.inMain, true
	})
	list := func(exprs []ast.Expr) string {
		var texts []string
		for _, x := range exprs {
			texts = append(texts, e.text(c, x, x.Pos()))
		}
		return strings.Join(texts, ", ")
	}
	switch s := s.(type) {
	case *ast.ExprStmt:
		if call, ok := s.X.(*ast.CallExpr); ok && call.Lparen == call.Pos() { // added by checking, to show a value
			show, shown := call.Fun.(*ast.Ident).Name, list(call.Args)
			if show == "_passing" && c.Drops(call.Args[0]) {
				shown = e.useHelper("mustEndWell") + "(" + shown + ")..."
			}
			return e.commented(call.Args[0], e.useHelper(show)+"("+shown+")")
		}
	case *ast.AssignStmt:
		if c.DeclaredBy[s] != nil && !declares {
			return e.commented(s, list(s.Lhs)+" = "+list(s.Rhs))
		}
	case *ast.DeclStmt:
		group := s.Decl.(*ast.GenDecl)
		if group.Tok != token.VAR {
			break
		}
		spec := group.Specs[0].(*ast.ValueSpec)
		if declares || c.DeclaredBy[s] == nil {
			return e.commented(s, "var "+e.text(c, spec, spec.Pos()))
		}
		var names []ast.Expr
		for _, name := range spec.Names {
			names = append(names, name)
		}
		values := list(spec.Values)
		if values == "" {
			values = strings.Repeat(", *new("+e.text(c, spec.Type, spec.Type.Pos())+")", len(names))[2:]
		}
		return e.commented(s, list(names)+" = "+values)
	}
	return e.commented(s, e.text(c, s, s.Pos()))
}

func (e *exporter) assemble() string {
	var variables, program strings.Builder
	for _, s := range e.ordered {
		if s.hoisted {
			fmt.Fprintf(&variables, "%s %s\n", s.name, e.typeText(s.objects[0].Type()))
		}
	}
	fmt.Fprintf(&program, "%s\npackage main\n\n%s", Header, e.importSource())
	if variables.Len() > 0 {
		fmt.Fprintf(&program, "\nvar (\n%s)\n", &variables)
	}
	fmt.Fprintf(&program, "%s\nfunc main() {\n%s}\n", &e.declarations, strings.TrimPrefix(e.main.String(), "\n"))
	for _, h := range allHelpers() {
		if e.helpers[h.name] {
			program.WriteString("\n" + h.source + "\n")
		}
	}
	return program.String()
}

func (e *exporter) importSource() string {
	var standard, others string
	for importPath, name := range e.imports {
		line := fmt.Sprintf("%s %q\n", name, importPath)
		if name == path.Base(importPath) {
			line = fmt.Sprintf("%q\n", importPath)
		}
		if first, _, _ := strings.Cut(importPath, "/"); first == "npulab" || strings.Contains(first, ".") {
			others += line
		} else {
			standard += line
		}
	}
	if standard+others == "" {
		return ""
	}
	return "import (\n" + standard + "\n" + others + ")\n" // formatting sorts each group
}
