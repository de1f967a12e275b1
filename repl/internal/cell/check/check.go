package check

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"npulab/repl/internal/cell/library"
)

// A checker holds the state of checking one cell.
type checker struct {
	*Scope
	cell     *parsed
	unit     *Unit
	declared map[string]bool // at package level, by this cell
	kept     []string        // types that it declares as they already are
	late     []*lateMethod
	top      topLevel
	problems Problems
}

// Check checks a cell. It leaves the scope's names as they are, but adds the
// cell's methods to earlier types, until [Unit.Abandon]. An error is [Problems].
func (s *Scope) Check(text Text) (unit *Unit, err error) {
	cell, err := s.parse(text)
	if err != nil {
		return nil, err
	}
	c := &checker{Scope: s, cell: cell, unit: &Unit{WholeFile: cell.body == nil}}
	defer func() {
		if r := recover(); r != nil {
			c.unit.Abandon()
			unit, err = nil, problem(token.NoPos, "internal error while checking this cell: %v", r)
		}
	}()
	if err := c.resolveImports(); err != nil {
		return nil, err
	}
	if !c.unit.WholeFile {
		c.keepUnchangedTypes()
		c.prepareStatements()
	}
	if err := c.reopenGenericTypes(); err != nil {
		return nil, err
	}
	c.declared = declaredNames(cell.decls)
	c.findLateMethods()
	for c.typeCheck(); c.problems != nil; c.typeCheck() {
		c.unit.Abandon()
		if !c.repair() {
			return nil, c.explain(c.problems)
		}
	}
	if err := c.finish(); err != nil {
		c.unit.Abandon()
		return nil, err
	}
	return c.unit, nil
}

func (c *checker) resolveImports() error {
	c.unit.imports = map[string]types.Object{}
	for _, spec := range c.cell.decls.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		pkg, err := c.library.Import(path)
		if err != nil {
			return problem(spec.Path.Pos(), "%v", err)
		}
		name := pkg.Name()
		if spec.Name != nil {
			name = spec.Name.Name
		}
		switch name {
		case "_":
		case ".":
			for _, member := range pkg.Scope().Names() {
				if token.IsExported(member) {
					c.unit.imports[member] = pkg.Scope().Lookup(member)
				}
			}
		default:
			c.unit.imports[name] = types.NewPkgName(spec.Pos(), nil, name, pkg)
		}
	}
	return nil
}

// specNames returns the names that a type, const or var spec declares.
func specNames(spec ast.Spec) []*ast.Ident {
	if t, ok := spec.(*ast.TypeSpec); ok {
		return []*ast.Ident{t.Name}
	}
	return spec.(*ast.ValueSpec).Names
}

// declNames returns the package-level names that a declaration introduces.
func declNames(decl ast.Decl) (names []*ast.Ident) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		if decl.Recv == nil {
			names = append(names, decl.Name)
		}
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			names = append(names, specNames(spec)...)
		}
	}
	return names
}

// declaredNames has a method as Type.Method.
func declaredNames(file *ast.File) map[string]bool {
	names := map[string]bool{}
	for _, fn := range methodsIn(file) {
		names[receiverName(fn)+"."+fn.Name.Name] = true
	}
	for _, decl := range file.Decls {
		for _, id := range declNames(decl) {
			names[id.Name] = true
		}
	}
	return names
}

// typeCheck makes one attempt, in a fresh package.
func (c *checker) typeCheck() {
	u := c.unit
	u.Package, u.Info, u.Files = types.NewPackage("main", "main"), library.NewInfo(), []*ast.File{c.cell.decls}
	if c.cell.body != nil {
		u.Files = []*ast.File{c.cell.body, c.cell.decls}
	}
	c.problems, u.Extended = nil, nil
	c.insertMentioned()
	hooks := newHooks(u.Package, types.SizesFor("gc", runtime.GOARCH), c.addLateMethods, c.publishVariables)
	config := types.Config{GoVersion: "go1.26", Sizes: hooks, Error: c.note}
	// Bodies are checked in order, after all signatures. The first one adds the
	// late methods, and the statements then declare variables for the others.
	_ = types.NewChecker(&config, c.library.Fset, u.Package, u.Info).Files(append([]*ast.File{hookFile()}, u.Files...))
}

// insertMentioned puts into the cell's package the earlier objects whose names
// it uses. Inserting them all would make each cell slower than the last.
func (c *checker) insertMentioned() {
	pkg := c.unit.Package
	var visit func(ast.Node) bool
	visit = func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.SelectorExpr:
			ast.Inspect(n.X, visit)
			return false
		case *ast.Ident:
			if !c.declared[n.Name] && pkg.Scope().Lookup(n.Name) == nil {
				if obj := c.meaning(n.Name); obj != nil {
					pkg.Scope().Insert(obj)
				}
			}
		}
		return true
	}
	for _, file := range c.unit.Files {
		for _, decl := range file.Decls {
			ast.Inspect(decl, visit)
		}
	}
}

// meaning returns what a name stands for unless the cell declares it.
func (c *checker) meaning(name string) types.Object {
	from := c.unit.Package
	plain, mustBePackage := strings.CutPrefix(name, packagePrefix)
	if imported := c.packageNamed(plain); imported != nil && (mustBePackage || c.unit.imports[name] != nil) {
		return types.NewPkgName(0, from, name, imported)
	}
	if obj := c.unit.imports[name]; obj != nil {
		return obj
	}
	if obj := c.lookup(name, from); obj != nil {
		return obj
	}
	if strings.HasPrefix(name, "_") {
		return c.prelude.Scope().Lookup(name)
	}
	return nil
}

func (c *checker) packageNamed(name string) *types.Package {
	if obj, ok := c.unit.imports[name]; ok {
		if pkg, ok := obj.(*types.PkgName); ok {
			return pkg.Imported()
		}
		return nil
	}
	return c.Package(name)
}

// note records an error, unless it is about something that cells allow.
func (c *checker) note(err error) {
	e, _ := errors.AsType[types.Error](err)
	switch {
	case e.Soft && strings.Contains(e.Msg, "declared and not used") && !strings.HasPrefix(e.Msg, "label"):
	case strings.HasSuffix(e.Msg, "is not used") && c.top.isCall(e.Pos):
	case strings.HasPrefix(e.Msg, "\t") && c.problems != nil: // the second place of one error
		c.problems[len(c.problems)-1].Message += "\n\t" + c.Position(e.Pos) + ": " + e.Msg[1:]
	default:
		c.problems = append(c.problems, Problem{e.Pos, e.Msg})
	}
}

// finish turns the checked trees into what lowering expects, and lists what
// the cell defines.
func (c *checker) finish() error {
	u := c.unit
	if err := c.refuseEndlessInstances(); err != nil {
		return err
	}
	for id, obj := range u.Info.Uses {
		if fn, ok := obj.(*types.Func); ok && isGeneric(fn) && !inCell(fn) && c.library.Source(fn.Pkg()) == nil {
			if u.Info.Uses[id] = c.library.Shim(fn); u.Info.Uses[id] == nil {
				return problem(id.Pos(), "the generic function %s is not supported in cells", fn.FullName())
			}
		}
	}
	for _, decl := range c.cell.decls.Decls {
		c.defineDecl(decl)
	}
	c.recordSources()
	c.recordLiterals()
	if u.WholeFile {
		if c.declared["main"] {
			u.Entry, _ = u.Package.Scope().Lookup("main").(*types.Func)
		}
		return nil
	}
	u.Entry = u.Info.Defs[c.cell.entry().Name].(*types.Func)
	c.keepStatements()
	c.findDroppedErrors()
	return c.finishStatements()
}

func (c *checker) defineDecl(decl ast.Decl) {
	u := c.unit
	if fn, ok := decl.(*ast.FuncDecl); ok {
		body := u.Info.Defs[fn.Name].(*types.Func)
		if late := c.lateMethod(fn); late != nil {
			u.Definitions = append(u.Definitions, Definition{Object: late.method, Body: body})
			return
		}
		if fn.Recv != nil && fn.Name.Name != "_" {
			u.Definitions = append(u.Definitions, Definition{Object: body, Body: body})
		}
	}
	for _, id := range declNames(decl) {
		if id.Name != "_" && id.Name != "init" {
			c.define(u.Info.Defs[id], 0)
		}
	}
}

func (c *checker) define(obj types.Object, step int) {
	d := Definition{Object: obj, Step: step}
	d.Body, _ = obj.(*types.Func)
	if old := c.names[obj.Name()]; old != nil && inCell(old) {
		d.changesKind = reflect.TypeOf(old) != reflect.TypeOf(obj) && types.Identical(types.Default(old.Type()), types.Default(obj.Type()))
	}
	if slices.ContainsFunc(c.missed[obj.Name()], func(t types.Type) bool { return types.Identical(t, obj.Type()) }) {
		d.changesKind = true
	}
	candidates := []types.Object{c.unset[obj.Name()], c.names[obj.Name()]}
	for _, earlier := range c.unit.Definitions {
		if earlier.Step > 0 && earlier.Object.Name() == obj.Name() {
			candidates = append(candidates, earlier.Object)
		}
	}
	for _, old := range candidates {
		if canReplace(obj, old) {
			d.Replaces = old
		}
	}
	c.unit.Definitions = append(c.unit.Definitions, d)
}
