package check

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strconv"
)

// A lateMethod is declared on a type of an earlier cell. The type checker
// cannot take that, so it is checked as a function of its receiver.
type lateMethod struct {
	decl     *ast.FuncDecl
	name     *ast.Ident
	typeName string
	named    *types.Named
	method   *types.Func
}

// receiverName returns the name of the type that fn is a method of, or "".
func receiverName(fn *ast.FuncDecl) string {
	if fn.Recv == nil || len(fn.Recv.List) != 1 {
		return ""
	}
	for e := fn.Recv.List[0].Type; ; {
		switch t := ast.Unparen(e).(type) {
		case *ast.StarExpr:
			e = t.X
		case *ast.IndexExpr:
			e = t.X
		case *ast.IndexListExpr:
			e = t.X
		case *ast.Ident:
			return t.Name
		default:
			return ""
		}
	}
}

func methodsIn(file *ast.File) (methods []*ast.FuncDecl) {
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && receiverName(fn) != "" {
			methods = append(methods, fn)
		}
	}
	return methods
}

func (c *checker) findLateMethods() {
	for _, fn := range methodsIn(c.cell.decls) {
		typeName := receiverName(fn)
		obj, ok := c.names[typeName].(*types.TypeName)
		if !ok || c.declared[typeName] {
			continue
		}
		named, _ := types.Unalias(obj.Type()).(*types.Named)
		c.late = append(c.late, &lateMethod{decl: fn, name: fn.Name, typeName: typeName, named: named})
		fn.Name = &ast.Ident{NamePos: fn.Name.Pos(), Name: "_method" + strconv.Itoa(len(c.late))}
		fn.Type.Params.List, fn.Recv = slices.Concat(fn.Recv.List, fn.Type.Params.List), nil
		for _, param := range fn.Type.Params.List {
			if param.Names == nil {
				param.Names = []*ast.Ident{{NamePos: param.Pos(), Name: "_"}}
			}
		}
	}
}

func (c *checker) lateMethod(fn *ast.FuncDecl) *lateMethod {
	if i := slices.IndexFunc(c.late, func(m *lateMethod) bool { return m.decl == fn }); i >= 0 {
		return c.late[i]
	}
	return nil
}

func (c *checker) addLateMethods() {
	for i, m := range c.late {
		if problems := m.validate(c.late[:i]); problems != nil {
			c.problems = append(c.problems, problems...)
			continue
		}
		function := c.unit.Info.Defs[m.decl.Name].(*types.Func).Signature()
		params := slices.Collect(function.Params().Variables())
		signature := types.NewSignatureType(params[0], nil, nil, types.NewTuple(params[1:]...), function.Results(), function.Variadic())
		m.method = types.NewFunc(m.name.Pos(), m.named.Obj().Pkg(), m.name.Name, signature)

		methods := slices.Collect(m.named.Methods())
		at := slices.IndexFunc(methods, func(old *types.Func) bool { return old.Name() == m.name.Name })
		if at >= 0 && types.Identical(methods[at].Type(), signature) && types.Identical(methods[at].Signature().Recv().Type(), params[0].Type()) {
			m.method = methods[at] // only its code changes
			continue
		}
		c.unit.undo = append(c.unit.undo, func() { setMethods(m.named, methods) })
		others := slices.DeleteFunc(slices.Clone(methods), func(old *types.Func) bool { return old.Name() == m.name.Name })
		setMethods(m.named, append(others, m.method))
		if !slices.Contains(c.unit.Extended, m.named) {
			c.unit.Extended = append(c.unit.Extended, m.named)
		}
	}
}

func (m *lateMethod) validate(earlier []*lateMethod) Problems {
	pos := m.name.Pos()
	if m.named == nil || !inCell(m.named.Obj()) || m.named.TypeParams() != nil {
		return problem(pos, "cannot define new methods on %s, which is not a plain type of a cell", m.typeName)
	}
	switch t := m.named.Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return problem(pos, "invalid receiver type %s (pointer or interface type)", m.typeName)
	case *types.Struct:
		for field := range t.Fields() {
			if field.Name() == m.name.Name {
				return problem(pos, "field and method with the same name %s", field.Name())
			}
		}
	}
	if slices.ContainsFunc(earlier, func(e *lateMethod) bool { return e.named == m.named && e.name.Name == m.name.Name }) {
		return problem(pos, "method %s.%s already declared", m.typeName, m.name.Name)
	}
	return nil
}

// setMethods replaces a type's methods in place; go/types can only add one.
func setMethods(t *types.Named, methods []*types.Func) {
	reflect.ValueOf(t).Elem().Set(reflect.ValueOf(types.NewNamed(t.Obj(), t.Underlying(), methods)).Elem())
}

// reopenGenericTypes handles a method of an earlier generic type by declaring
// the type again in this cell, with its other methods.
func (c *checker) reopenGenericTypes() error {
	declared := declaredNames(c.cell.decls)
	for _, fn := range methodsIn(c.cell.decls) {
		name := receiverName(fn)
		if obj, ok := c.names[name].(*types.TypeName); !ok || declared[name] || !isGeneric(obj) || c.records[name] == nil {
			continue
		}
		for _, key := range append([]string{name}, c.methodRecords(name)...) {
			if declared[key] {
				continue
			}
			declared[key] = true
			again, err := c.parse(c.records[key].source)
			if err != nil {
				return err
			}
			c.cell.decls.Decls = append(c.cell.decls.Decls, again.decls.Decls[0])
		}
	}
	return nil
}
