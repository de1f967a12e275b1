package check

import (
	"go/ast"
	"go/types"
)

// packagePrefix marks a name as that of a package which a variable hides.
const packagePrefix = "_package_"

// repair rewrites what cells allow and the last attempt refused, and reports
// whether there was any.
func (c *checker) repair() (changed bool) {
	for _, file := range c.unit.Files {
		for n := range ast.Preorder(file) {
			switch n := n.(type) {
			case *ast.SelectorExpr:
				changed = c.revealPackage(n) || changed
			case *ast.CallExpr:
				changed = c.fitMust(n) || changed
			case *ast.CompositeLit:
				changed = c.nameFields(n) || changed
			}
		}
	}
	return changed
}

// revealPackage lets ref := must(ref.Run(g, feed)) run a second time: a
// selector that the variable lacks is looked up in the package.
func (c *checker) revealPackage(e *ast.SelectorExpr) bool {
	id, ok := e.X.(*ast.Ident)
	if !ok || c.unit.Info.Uses[e.Sel] != nil {
		return false
	}
	pkg := c.packageNamed(id.Name)
	if _, isPackage := c.unit.Info.Uses[id].(*types.PkgName); isPackage || pkg == nil || pkg.Scope().Lookup(e.Sel.Name) == nil {
		return false
	}
	id.Name = packagePrefix + id.Name
	return true
}

// fitMust picks the form of must for a call with one result, or three.
func (c *checker) fitMust(call *ast.CallExpr) bool {
	id, ok := call.Fun.(*ast.Ident)
	if !ok || len(call.Args) != 1 || c.unit.Info.Uses[id] != c.prelude.Scope().Lookup("must") {
		return false
	}
	switch t := c.unit.Info.TypeOf(call.Args[0]).(type) {
	case *types.Tuple:
		if t.Len() != 3 {
			return false
		}
		id.Name = "_must2"
	case nil:
		return false
	default:
		if !types.AssignableTo(t, errorType) {
			return false
		}
		id.Name = "_check"
	}
	return true
}

// nameFields turns T{1, 2} into T{a: 1, b: 2} for a struct of an earlier cell.
// The type checker takes its private fields for another package's in the first
// form, and only in that.
func (c *checker) nameFields(literal *ast.CompositeLit) bool {
	t := c.unit.Info.TypeOf(literal)
	if t == nil || len(literal.Elts) == 0 {
		return false
	}
	fields, ok := Pointee(t).Underlying().(*types.Struct)
	if !ok || fields.NumFields() != len(literal.Elts) || !inCell(fields.Field(0)) || fields.Field(0).Pkg() == c.unit.Package {
		return false
	}
	var keyed []ast.Expr
	for i, value := range literal.Elts {
		name := fields.Field(i).Name()
		if _, hasKey := value.(*ast.KeyValueExpr); hasKey || name == "_" && c.unit.Info.Types[value].Value == nil {
			return false
		}
		if name != "_" {
			keyed = append(keyed, &ast.KeyValueExpr{Key: &ast.Ident{NamePos: value.Pos(), Name: name}, Colon: value.Pos(), Value: value})
		}
	}
	literal.Elts = keyed
	return true
}
