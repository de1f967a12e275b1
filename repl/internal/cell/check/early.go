package check

import (
	"go/ast"
	"go/types"
	"maps"
)

// refuseEarlyUses refuses a statement that calls a function which uses a
// variable declared further down. A Go file would initialize that variable
// first; here it would still be zero.
func (c *checker) refuseEarlyUses() error {
	e := earlyUses{info: c.unit.Info, bodies: map[types.Object]ast.Node{}, fresh: map[string]types.Object{}}
	for _, decl := range c.cell.decls.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok {
			e.bodies[e.info.Defs[fn.Name]] = fn
			if late := c.lateMethod(fn); late != nil {
				e.bodies[late.method] = fn
			}
		}
	}
	for _, d := range c.unit.Definitions {
		if d.Step > 0 && d.Replaces == nil && e.fresh[d.Object.Name()] == nil {
			e.fresh[d.Object.Name()] = d.Object
		}
	}
	for _, s := range c.top.statements {
		maps.DeleteFunc(e.fresh, func(_ string, v types.Object) bool { return v.Pos() < s.End() })
		for _, callee := range calleesIn(s) {
			if v := e.freshIn(callee, c.isSessionName); v != nil {
				return problem(callee.Pos(), "%s uses %s, which is declared further down; move that declaration up", callee.Name, v.Name())
			}
		}
	}
	return nil
}

type earlyUses struct {
	info   *types.Info
	bodies map[types.Object]ast.Node // of the cell's functions that have not been searched
	fresh  map[string]types.Object   // variables that have no value yet
}

// freshIn returns a variable with no value yet that id names, or that the
// function which it names uses, at any depth.
func (e earlyUses) freshIn(id *ast.Ident, isSessionName func(types.Object) bool) types.Object {
	switch obj := e.info.Uses[id].(type) {
	case *types.Var:
		if e.fresh[obj.Name()] != nil && isSessionName(obj) && obj.Pos() >= e.fresh[obj.Name()].Pos() {
			return obj
		}
	case *types.Func:
		body := e.bodies[obj.Origin()]
		if body == nil {
			return nil
		}
		delete(e.bodies, obj.Origin())
		for n := range ast.Preorder(body) {
			if inner, ok := n.(*ast.Ident); ok {
				if v := e.freshIn(inner, isSessionName); v != nil {
					return v
				}
			}
		}
	}
	return nil
}

// calleesIn returns the names that s calls, outside its function literals.
func calleesIn(s ast.Stmt) (names []*ast.Ident) {
	ast.Inspect(s, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit, *ast.DeferStmt:
			return false
		case *ast.CallExpr:
			switch fun := ast.Unparen(n.Fun).(type) {
			case *ast.Ident:
				names = append(names, fun)
			case *ast.SelectorExpr:
				names = append(names, fun.Sel)
			}
		}
		return true
	})
	return names
}
