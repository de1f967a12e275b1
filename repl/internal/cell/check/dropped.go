package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// errorIsNoFailure lists, by prefix, the functions whose error is a value that was asked for,
// and those whose error nobody checks.
var errorIsNoFailure = []string{
	"errors.", "fmt.Errorf", "context.Cause", "(context.Context).Err",
	"fmt.Print", "(*strings.Builder).Write", "(*bytes.Buffer).Write",
}

// findDroppedErrors notes the calls among the cell's own statements, at any depth, whose
// error nothing receives. Functions are left as Go has them.
func (c *checker) findDroppedErrors() {
	c.unit.Dropped = map[token.Pos]bool{}
	for _, s := range c.top.statements {
		ast.Inspect(s, func(n ast.Node) bool {
			if s, ok := n.(*ast.ExprStmt); ok {
				if call, ok := ast.Unparen(s.X).(*ast.CallExpr); ok && c.mayFail(call) {
					c.unit.Dropped[call.Lparen] = true
				}
			}
			_, isExpr := n.(ast.Expr)
			return !isExpr
		})
	}
}

func (c *checker) mayFail(call *ast.CallExpr) bool {
	info := c.unit.Info
	last := info.TypeOf(call)
	if tuple, ok := last.(*types.Tuple); ok && tuple.Len() > 0 {
		last = tuple.At(tuple.Len() - 1).Type()
	}
	if !types.Identical(last, errorType) || !info.Types[call.Fun].IsValue() {
		return false
	}
	fn, ok := typeutil.Callee(info, call).(*types.Func)
	if !ok {
		return true
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(fn.FullName(), prefix) }
	return fn.Name() != "Unwrap" && !slices.ContainsFunc(errorIsNoFailure, hasPrefix)
}

var errorType = types.Universe.Lookup("error").Type()

// Drops reports whether a statement is one of the calls in Dropped.
func (u *Unit) Drops(x ast.Expr) bool {
	call, ok := ast.Unparen(x).(*ast.CallExpr)
	return ok && u.Dropped[call.Lparen]
}
