package check

import (
	"go/ast"
	"go/token"
	"go/types"
)

// hooks runs code of ours at chosen statements in the middle of type checking.
// The checker offers no such thing, but it does ask for the size of whatever
// is passed to unsafe.Sizeof.
type hooks struct {
	types.Sizes
	actions map[types.Type]func()
}

const (
	hookPackage = "_hook"
	firstHook   = "_hookFirst"
	lastHook    = "_hookLast"
)

func newHooks(pkg *types.Package, sizes types.Sizes, first, last func()) hooks {
	h := hooks{sizes, map[types.Type]func(){}}
	pkg.Scope().Insert(types.NewPkgName(0, pkg, hookPackage, types.Unsafe))
	for name, action := range map[string]func(){firstHook: first, lastHook: last} {
		marker := types.NewStruct(nil, nil)
		pkg.Scope().Insert(types.NewVar(0, pkg, name, marker))
		h.actions[marker] = action
	}
	return h
}

func (h hooks) Sizeof(t types.Type) int64 {
	if action := h.actions[t]; action != nil {
		action()
	}
	return h.Sizes.Sizeof(t)
}

// hookStatement returns _ = unsafe.Sizeof(name).
func hookStatement(name string, pos token.Pos) ast.Stmt {
	ident := func(name string) *ast.Ident { return &ast.Ident{NamePos: pos, Name: name} }
	sizeof := &ast.CallExpr{Fun: &ast.SelectorExpr{X: ident(hookPackage), Sel: ident("Sizeof")}, Args: []ast.Expr{ident(name)}}
	return &ast.AssignStmt{Lhs: []ast.Expr{ident("_")}, Tok: token.ASSIGN, Rhs: []ast.Expr{sizeof}}
}

// hookFile returns a file whose only function runs the first hook.
func hookFile() *ast.File {
	return &ast.File{Name: ast.NewIdent("main"), Decls: []ast.Decl{&ast.FuncDecl{
		Name: ast.NewIdent("_"),
		Type: &ast.FuncType{Params: &ast.FieldList{}},
		Body: &ast.BlockStmt{List: []ast.Stmt{hookStatement(firstHook, token.NoPos)}},
	}}}
}
