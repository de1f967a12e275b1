package export

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"npulab/repl/internal/cell/check"
)

// A slot is one name of the program. The definitions of a variable or function
// that replace one another in the session share one.
type slot struct {
	objects []types.Object
	name    string
	hoisted bool // it is declared as a package-level variable, and its definitions assign to it
	inMain  bool // main has declared it, so far
}

type methodKey struct {
	receiver types.Object
	name     string
}

func (e *exporter) findSlots() {
	for _, c := range e.cells {
		for _, d := range c.Definitions {
			fn, isFunc := d.Object.(*types.Func)
			if isFunc && fn.Signature().Recv() != nil {
				continue
			}
			// Neither a generic function nor a whole file's variable can be assigned in main.
			s := e.slots[d.Replaces]
			if s == nil || isFunc && (fn.Signature().TypeParams() != nil || fn.Name() == "main") || !isFunc && c.WholeFile {
				s = e.newSlot()
			} else if isFunc {
				s.hoisted = true
			}
			s.objects, e.slots[d.Object] = append(s.objects, d.Object), s
			s.inMain = s.inMain || c.WholeFile
		}
		for _, decl := range c.decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok {
				continue
			}
			if key, ok := c.methodKey(fn); ok {
				e.methods[key] = fn
			} else if obj := c.Info.Defs[fn.Name]; fn.Name.Name == "init" { // main calls it in its turn
				e.slots[obj] = e.newSlot()
				e.slots[obj].objects = []types.Object{obj}
			}
		}
	}
}

func (e *exporter) newSlot() *slot {
	e.ordered = append(e.ordered, &slot{})
	return e.ordered[len(e.ordered)-1]
}

func (c *cell) methodKey(fn *ast.FuncDecl) (methodKey, bool) {
	for _, d := range c.Definitions {
		if method, ok := d.Object.(*types.Func); ok && d.Body == c.Info.Defs[fn.Name] && method.Signature().Recv() != nil {
			return methodKey{typeName(method.Signature().Recv().Type()), method.Name()}, true
		}
	}
	return methodKey{}, false
}

// typeName returns the name of T or *T, or nil.
func typeName(t types.Type) types.Object {
	if named, ok := check.Pointee(t).(interface{ Obj() *types.TypeName }); ok {
		return named.Obj()
	}
	return nil
}

// placeVariables decides which variables cannot be local to main.
func (e *exporter) placeVariables() {
	hoist := func(_ *ast.Ident, obj types.Object) {
		if _, isVar := obj.(*types.Var); isVar && e.slots[obj] != nil && !e.slots[obj].inMain {
			e.slots[obj].hoisted = true
		}
	}
	for _, c := range e.cells {
		eachUse(c, c.decls, hoist)
		for _, s := range c.statements {
			if c.needsOwnFunction() {
				eachUse(c, c.DeclaredBy[s], hoist)
			}
		}
	}
	// A statement either declares or assigns, so its variables go together.
	for changed := true; changed; {
		changed = false
		seen := map[*slot]bool{}
		for _, c := range e.cells {
			for _, s := range c.statements {
				var fresh, old []*slot
				eachUse(c, c.DeclaredBy[s], func(_ *ast.Ident, obj types.Object) {
					if slot := e.slots[obj]; slot.hoisted || slot.inMain || seen[slot] {
						old = append(old, slot)
					} else {
						fresh, seen[slot] = append(fresh, slot), true
					}
				})
				_, isShort := s.(*ast.AssignStmt) // which may reuse main's own variables
				if slices.ContainsFunc(old, func(s *slot) bool { return !isShort || s.hoisted || s.inMain }) {
					for _, slot := range fresh {
						slot.hoisted, changed = true, true
					}
				}
			}
		}
	}
}

// needsOwnFunction reports whether a statement acts on the cell as a whole.
func (c *cell) needsOwnFunction() (needs bool) {
	for _, s := range c.statements {
		ast.Inspect(s, func(n ast.Node) bool {
			switch n.(type) {
			case *ast.DeferStmt, *ast.ReturnStmt, *ast.LabeledStmt:
				needs = true
			case *ast.FuncLit:
				return false
			}
			return true
		})
	}
	return needs
}

// nameSlots gives the plain names to the packages and built-ins that are used,
// and then to the last slot that wants each.
func (e *exporter) nameSlots() {
	written := map[string]bool{}
	for name := range helperImports {
		e.taken[name] = true
	}
	for _, h := range allHelpers() {
		e.taken[h.name] = true
	}
	note := func(id *ast.Ident, obj types.Object) {
		written[id.Name] = true
		if obj.Parent() == types.Universe {
			e.taken[id.Name] = true
		} else if pkg, ok := obj.(*types.PkgName); ok {
			e.importAs(pkg.Imported(), check.Written(id))
		}
	}
	for _, c := range e.cells {
		eachUse(c, c.decls, note)
		eachUse(c, c.statements, note)
	}
	e.taken["main"], e.taken["init"], e.taken["new"] = true, true, true
	for _, s := range slices.Backward(e.ordered) {
		s.name = e.unique(s.objects[0].Name(), written)
	}
	for _, s := range e.ordered {
		if name, ok := s.objects[0].(*types.TypeName); ok && s.name != name.Name() {
			// types.TypeString has no other way to learn the new name. The scope is ours alone.
			*name = *types.NewTypeName(token.NoPos, name.Pkg(), s.name, name.Type())
		}
	}
}

// unique claims the name, or one with a suffix that is not among those to avoid.
func (e *exporter) unique(name string, avoid map[string]bool) string {
	candidate := name
	for n := 1; e.taken[candidate] || candidate != name && avoid[candidate]; n++ {
		candidate = fmt.Sprintf("%s_%d", name, n)
	}
	e.taken[candidate] = true
	return candidate
}

// importAs returns the name under which the program imports pkg.
func (e *exporter) importAs(pkg *types.Package, wanted string) string {
	if e.imports[pkg.Path()] == "" {
		if helperImports[wanted] == pkg.Path() {
			e.imports[pkg.Path()] = wanted
		} else {
			e.imports[pkg.Path()] = e.unique(wanted, nil)
		}
	}
	return e.imports[pkg.Path()]
}

func (e *exporter) typeText(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg.Path() == "main" {
			return ""
		}
		return e.importAs(pkg, pkg.Name())
	})
}
