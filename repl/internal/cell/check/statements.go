package check

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"npulab/repl/internal/cell/rtype"
)

// topLevel is what the checker knows of a cell's own statements.
type topLevel struct {
	statements []ast.Stmt      // as written, with one statement for each var spec
	calls      []*ast.ExprStmt // those that are calls, whose results are shown once their types are known
}

func (t *topLevel) isCall(pos token.Pos) bool {
	return slices.ContainsFunc(t.calls, func(s *ast.ExprStmt) bool { return s.Pos() <= pos && pos <= ast.Unparen(s.X).Pos() })
}

// declaredBy returns the names on the left of a := or var statement.
func declaredBy(s ast.Stmt) (names []*ast.Ident) {
	switch s := s.(type) {
	case *ast.DeclStmt:
		names = declNames(s.Decl)
	case *ast.AssignStmt:
		for _, left := range s.Lhs {
			if id, ok := left.(*ast.Ident); ok && s.Tok == token.DEFINE {
				names = append(names, id)
			}
		}
	}
	return slices.DeleteFunc(names, func(id *ast.Ident) bool { return id.Name == "_" })
}

// prepareStatements makes the cell's statements legal as a function body.
// Where Go would refuse a second declaration of a name, a new block opens.
func (c *checker) prepareStatements() {
	block := c.cell.entry().Body
	c.top.statements, block.List = splitVarGroups(block.List), nil
	inBlock := map[string]bool{}
	for i, s := range c.top.statements {
		names := declaredBy(s)
		repeated := 0
		for _, id := range names {
			if inBlock[id.Name] {
				repeated++
			}
		}
		if _, isVar := s.(*ast.DeclStmt); repeated > 0 && (isVar || repeated == len(names)) {
			inner := &ast.BlockStmt{Lbrace: s.Pos(), Rbrace: block.Rbrace}
			block.List, block, inBlock = append(block.List, inner), inner, map[string]bool{}
		}
		for _, id := range names {
			inBlock[id.Name] = true
		}
		if s, ok := s.(*ast.ExprStmt); ok {
			if _, isCall := ast.Unparen(s.X).(*ast.CallExpr); isCall {
				c.top.calls = append(c.top.calls, s)
			} else if i == len(c.top.statements)-1 {
				s.X = callOf("_result", s.X)
			} else {
				s.X = callOf("_passing", s.X)
			}
		}
		block.List = append(block.List, s)
	}
	block.List = append(block.List, hookStatement(lastHook, block.Rbrace))
}

func splitVarGroups(list []ast.Stmt) (split []ast.Stmt) {
	for _, s := range list {
		switch s := s.(type) {
		case *ast.EmptyStmt:
		case *ast.DeclStmt:
			group := s.Decl.(*ast.GenDecl)
			if group.Tok != token.VAR {
				split = append(split, s)
				continue
			}
			for _, spec := range group.Specs {
				split = append(split, &ast.DeclStmt{Decl: &ast.GenDecl{TokPos: spec.Pos(), Tok: token.VAR, Specs: []ast.Spec{spec}}})
			}
		default:
			split = append(split, s)
		}
	}
	return split
}

func callOf(name string, arg ast.Expr) *ast.CallExpr {
	return &ast.CallExpr{Fun: &ast.Ident{NamePos: arg.Pos(), Name: name}, Lparen: arg.Pos(), Args: []ast.Expr{arg}, Rparen: arg.End()}
}

// variables returns the variables that s declares.
func (c *checker) variables(s ast.Stmt) (list []*types.Var) {
	for _, id := range declaredBy(s) {
		if v, ok := c.unit.Info.Defs[id].(*types.Var); ok {
			list = append(list, v)
		}
	}
	return list
}

// publishVariables lets the cell's functions see its variables, each name in
// its last meaning.
func (c *checker) publishVariables() {
	for _, s := range slices.Backward(c.top.statements) {
		for _, v := range c.variables(s) {
			c.unit.Info.Scopes[c.cell.decls].Insert(v)
		}
	}
}

// finishStatements makes the variables package-level, and adds the calls that
// show values and report progress.
func (c *checker) finishStatements() error {
	var body []ast.Stmt
	globals := &ast.ValueSpec{}
	step := 0
	for i, s := range c.top.statements {
		if call, ok := s.(*ast.ExprStmt); ok && slices.Contains(c.top.calls, call) {
			c.showResults(call, i == len(c.top.statements)-1)
		}
		variables := c.variables(s)
		if variables == nil {
			body = append(body, s)
			continue
		}
		step++
		for _, v := range variables {
			c.define(v, step)
			id := ast.NewIdent(v.Name())
			c.unit.Info.Defs[id], globals.Names = v, append(globals.Names, id)
		}
		body = append(body, c.asAssignment(s), &ast.ExprStmt{X: c.checkedCall("_declared", c.integer(step, s.End()))})
	}
	c.cell.entry().Body.List = body
	c.cell.body.Decls = append(c.cell.body.Decls, &ast.GenDecl{Tok: token.VAR, Specs: []ast.Spec{globals}})
	if err := c.refuseAmbiguousUses(); err != nil {
		return err
	}
	return c.refuseEarlyUses()
}

// asAssignment rewrites a declaration. Its variables may have the storage of
// earlier ones, so it can count on no zero value.
func (c *checker) asAssignment(s ast.Stmt) ast.Stmt {
	info := c.unit.Info
	assignment, ok := s.(*ast.AssignStmt)
	if !ok {
		spec := s.(*ast.DeclStmt).Decl.(*ast.GenDecl).Specs[0].(*ast.ValueSpec)
		assignment = &ast.AssignStmt{TokPos: s.Pos(), Rhs: spec.Values}
		for _, id := range spec.Names {
			assignment.Lhs = append(assignment.Lhs, id)
			if spec.Values == nil {
				assignment.Rhs = append(assignment.Rhs, c.zero(info.TypeOf(spec.Type), s.Pos()))
			}
		}
	}
	assignment.Tok = token.ASSIGN
	for _, id := range declaredBy(s) {
		info.Uses[id] = info.ObjectOf(id)
	}
	return assignment
}

// checked type-checks a made-up expression, in which the name T is the given object.
func (c *checker) checked(e ast.Expr, obj types.Object) ast.Expr {
	pkg := types.NewPackage("main", "main")
	if obj != nil {
		pkg.Scope().Insert(obj)
	}
	if err := types.CheckExpr(c.library.Fset, pkg, token.NoPos, e, c.unit.Info); err != nil {
		panic(err)
	}
	return e
}

// zero returns *new(T).
func (c *checker) zero(t types.Type, pos token.Pos) ast.Expr {
	name := types.NewTypeName(pos, nil, "T", t)
	return c.checked(&ast.StarExpr{Star: pos, X: callOf("new", &ast.Ident{NamePos: pos, Name: "T"})}, name)
}

func (c *checker) integer(n int, pos token.Pos) ast.Expr {
	literal := &ast.BasicLit{ValuePos: pos, Kind: token.INT, Value: strconv.Itoa(n)}
	c.unit.Info.Types[literal] = types.TypeAndValue{Type: types.Typ[types.Int], Value: constant.MakeInt64(int64(n))}
	return literal
}

// checkedCall returns a call of a function of the prelude.
func (c *checker) checkedCall(name string, arg ast.Expr) ast.Expr {
	call := callOf(name, arg)
	c.checked(call.Fun, c.prelude.Scope().Lookup(name))
	c.unit.Info.Types[call] = types.TypeAndValue{Type: types.NewTuple()}
	return call
}

// showResults passes the results of a call at the top level to the prelude.
func (c *checker) showResults(s *ast.ExprStmt, last bool) {
	results := []types.Type{c.unit.Info.TypeOf(s.X)}
	if tuple, ok := results[0].(*types.Tuple); ok {
		results = rtype.Parts(tuple)
	}
	mayBeRich := func(t types.Type) bool {
		method, _, _ := types.LookupFieldOrMethod(t, false, nil, "MIMEBundle")
		return method != nil || types.IsInterface(t) && t != errorType
	}
	switch {
	case results == nil || len(results) == 1 && c.unit.Drops(s.X) || isPrinting(ast.Unparen(s.X).(*ast.CallExpr), results):
	case last && results[len(results)-1] == errorType:
		s.X = c.checkedCall("_resultOrError", s.X)
	case last:
		s.X = c.checkedCall("_result", s.X)
	case slices.ContainsFunc(results, mayBeRich) || c.unit.Info.Types[s.X].Value != nil:
		s.X = c.checkedCall("_passing", s.X)
	}
}

// isPrinting recognises calls such as fmt.Println and w.Write, whose count of
// bytes nobody wants to see.
func isPrinting(call *ast.CallExpr, results []types.Type) bool {
	name := types.ExprString(call.Fun)
	name = name[strings.LastIndexByte(name, '.')+1:]
	return len(results) == 2 && results[0] == types.Typ[types.Int] &&
		(strings.HasPrefix(name, "Print") || strings.HasPrefix(name, "Fprint") || strings.HasPrefix(name, "Write"))
}

// refuseAmbiguousUses refuses a declaration that uses a variable which has
// another type elsewhere in the cell, since the order of the two is lost.
func (c *checker) refuseAmbiguousUses() error {
	variables := map[string][]types.Object{}
	for _, d := range c.unit.Definitions {
		if d.Step > 0 {
			variables[d.Object.Name()] = append(variables[d.Object.Name()], d.Object)
		}
	}
	for n := range ast.Preorder(c.cell.decls) {
		id, _ := n.(*ast.Ident)
		used, ok := c.unit.Info.Uses[id].(*types.Var)
		if !ok || used != c.names[id.Name] && !slices.Contains(variables[id.Name], types.Object(used)) {
			continue
		}
		for _, other := range variables[id.Name] {
			if !canReplace(other, used) {
				return problem(id.Pos(), "%s has more than one type in this cell; rename one, or split the cell", id.Name)
			}
		}
	}
	return nil
}
