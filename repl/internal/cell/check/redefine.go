package check

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// A record remembers how a type, constant, function or method was declared.
type record struct {
	kind    token.Token
	source  Text
	uses    map[string]types.Object // the session's names that it mentions
	methods []string                // those declared in the same cell as a type
	holder  types.Object            // the variable, in a record of function literals
}

// declarations calls f with the key and the syntax of each declaration that gets a record.
func (c *checker) declarations(f func(key string, kind token.Token, n ast.Node, source Text)) {
	for _, decl := range c.cell.decls.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			key := strings.TrimPrefix(receiverName(decl)+"."+decl.Name.Name, ".")
			if late := c.lateMethod(decl); late != nil {
				key = late.typeName + "." + late.name.Name
			}
			if key != "init" && key != "main" && decl.Name.Name != "_" {
				f(key, token.FUNC, decl, c.excerpt("", decl))
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				for _, id := range specNames(spec) {
					switch decl.Tok {
					case token.TYPE:
						f(id.Name, token.TYPE, spec, c.excerpt("type ", spec))
					case token.CONST:
						f(id.Name, token.CONST, decl, c.excerpt("", decl))
					}
				}
			}
		}
	}
}

func (c *checker) recordSources() {
	u := c.unit
	u.records = map[string]*record{}
	usesIn := map[ast.Node]map[string]types.Object{} // constants share their group
	c.declarations(func(key string, kind token.Token, n ast.Node, source Text) {
		if usesIn[n] == nil {
			usesIn[n] = c.sessionNamesIn(n)
		}
		u.records[key] = &record{kind: kind, source: source, uses: usesIn[n]}
	})
	for _, fn := range methodsIn(c.cell.decls) {
		if r := u.records[receiverName(fn)]; r != nil {
			r.methods = append(r.methods, fn.Name.Name)
		}
	}
	for _, name := range c.kept {
		r := *c.records[name]
		r.methods = nil
		for _, m := range c.late {
			if m.typeName == name {
				r.methods = append(r.methods, m.name.Name)
			}
		}
		u.records[name] = &r
	}
}

func (c *checker) sessionNamesIn(root ast.Node) map[string]types.Object {
	u, uses := c.unit, map[string]types.Object{}
	for n := range ast.Preorder(root) {
		if e, ok := n.(*ast.SelectorExpr); ok && u.Info.Selections[e] != nil {
			for _, key := range overriders(u.Info.Selections[e]) {
				uses[key] = promoted
			}
		}
		id, _ := n.(*ast.Ident)
		obj := u.Info.Uses[id]
		if obj == nil {
			continue
		}
		if key := methodKey(obj); key != "" {
			uses[key] = obj
		} else if c.isSessionName(obj) && obj.Name() == id.Name && !strings.HasPrefix(id.Name, packagePrefix) {
			uses[id.Name] = obj
		}
	}
	return uses
}

// promoted stands in a record for a Type.Name that an embedded field supplied.
var promoted = types.NewLabel(token.NoPos, nil, "promoted")

// overriders lists the methods that, if declared, would hide a promoted selection.
func overriders(selection *types.Selection) (keys []string) {
	t, path := selection.Recv(), selection.Index()
	for _, i := range path[:len(path)-1] {
		if named := NamedOf(t); named != nil && inCell(named.Obj()) {
			keys = append(keys, named.Obj().Name()+"."+selection.Obj().Name())
		}
		fields, ok := Pointee(t).Underlying().(*types.Struct)
		if !ok {
			break
		}
		t = fields.Field(i).Type()
	}
	return keys
}

// isSessionName reports whether obj is what its name means outside any function.
func (c *checker) isSessionName(obj types.Object) bool {
	_, found := c.unit.Info.Scopes[c.cell.decls].LookupParent(obj.Name(), token.NoPos)
	return found == obj
}

func (s *Scope) methodRecords(typeName string) (keys []string) {
	if obj := s.names[typeName]; obj != nil {
		if named, ok := obj.Type().(*types.Named); ok {
			for m := range named.Methods() {
				if key := typeName + "." + m.Name(); s.records[key] != nil {
					keys = append(keys, key)
				}
			}
		}
	}
	return keys
}

// stillMeans reports whether code that was compiled when name meant old would
// be compiled the same now.
func (s *Scope) stillMeans(name string, old types.Object) bool {
	if old == promoted {
		return s.records[name] == nil
	}
	if named := receiverOf(old); named != nil {
		return slices.Contains(slices.Collect(named.Origin().Methods()), old.(*types.Func).Origin())
	}
	now := s.names[name]
	switch old := old.(type) {
	case *types.PkgName:
		return s.imports[name] == old.Imported().Path()
	case *types.Const:
		if now, ok := now.(*types.Const); ok {
			return types.Identical(now.Type(), old.Type()) && constant.Compare(now.Val(), token.EQL, old.Val())
		}
	case *types.TypeName:
		if now, ok := now.(*types.TypeName); ok {
			return types.Identical(now.Type(), old.Type())
		}
	}
	return now == old || now == nil && old.Parent() == types.Universe || canReplace(now, old) && !isGeneric(old)
}

// keepUnchangedTypes drops the declarations of types that the session already
// has word for word. Running a cell again then leaves earlier values and
// functions of its types fit to use with new ones.
func (c *checker) keepUnchangedTypes() {
	declared, unchanged := declaredNames(c.cell.decls), map[string]*record{}
	c.declarations(func(name string, kind token.Token, _ ast.Node, source Text) {
		r := c.records[name]
		if r != nil && kind != token.FUNC && r.source.Code == source.Code && c.names[name] != nil && !isGeneric(c.names[name]) &&
			!slices.ContainsFunc(r.methods, func(m string) bool { return !declared[name+"."+m] }) {
			unchanged[name] = r
		}
	})
	for before := 0; before != len(unchanged); {
		before = len(unchanged)
		for name, r := range unchanged {
			for used, obj := range r.uses {
				if !c.stillMeans(used, obj) || declared[used] && !strings.Contains(used, ".") && unchanged[used] == nil || c.importsAnother(used) {
					delete(unchanged, name)
				}
			}
		}
	}
	for _, decl := range c.cell.decls.Decls {
		if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.TYPE {
			group.Rparen = group.End() - 1 // End needs it if no spec is left
			group.Specs = slices.DeleteFunc(group.Specs, func(spec ast.Spec) bool {
				name := spec.(*ast.TypeSpec).Name.Name
				if unchanged[name] != nil {
					c.kept = append(c.kept, name)
				}
				return unchanged[name] != nil
			})
		}
	}
}

// importsAnother reports whether the cell's imports give name a new meaning.
func (c *checker) importsAnother(name string) bool {
	obj := c.unit.imports[name]
	return obj != nil && !c.stillMeans(name, obj)
}

// An Outdated function was compiled with the value of a constant, or the code
// of a generic function, that has since been defined again; or with a promoted
// method that has since been overridden.
type Outdated struct {
	Name, Because string
	Source        Text
	Generic       bool
	Renewable     bool // its other names still mean what they did
}

// Outdated returns the functions that u has made so, each only once.
func (s *Scope) Outdated(u *Unit) (list []Outdated) {
	copied := map[string]bool{}
	for _, d := range u.Definitions {
		if _, isConst := d.Object.(*types.Const); isConst || d.changesKind || d.Replaces != nil && isGeneric(d.Object) {
			copied[d.Object.Name()] = true
		}
	}
	if len(copied) == 0 && u.Extended == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		r := s.records[key]
		o := Outdated{Name: key, Source: r.source, Renewable: true}
		for name, old := range r.uses {
			switch {
			case r.kind != token.FUNC || s.stillMeans(name, old):
			case copied[name] || old == promoted:
				o.Because, r.uses[name] = name, s.names[name]
			default:
				o.Renewable = false
			}
		}
		if typeName, _, isMethod := strings.Cut(key, "."); isMethod && isGeneric(s.names[typeName]) {
			o.Renewable = false
		}
		if o.Because != "" {
			o.Generic = s.names[key] != nil && isGeneric(s.names[key])
			list = append(list, o)
		}
	}
	return list
}
