package check

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"npulab/repl/internal/cell/rtype"
)

// A Stale definition goes on using an earlier meaning of a name.
type Stale struct {
	Name   string // the definition
	Keeps  string // the name
	Source Text   // only its Name and Line are set for a variable
}

// Stale returns what the definitions since the last call have left behind,
// ordered by the name that is kept.
func (s *Scope) Stale() []Stale {
	list := s.stale
	if len(s.changed) > 0 {
		list = slices.Concat(list, s.staleIn(s.records), s.staleIn(s.literals), s.staleValues())
	}
	s.stale = nil
	clear(s.changed)
	order := func(a, b Stale) int { return cmp.Or(cmp.Compare(a.Keeps, b.Keeps), cmp.Compare(a.Name, b.Name)) }
	slices.SortStableFunc(list, order)
	return slices.CompactFunc(list, func(a, b Stale) bool { return order(a, b) == 0 })
}

// lost stands in a record for an object that its name no longer leads to.
var lost = types.NewLabel(token.NoPos, nil, "lost")

func (s *Scope) staleIn(records map[string]*record) (list []Stale) {
	for key, r := range records {
		for name := range s.changed {
			old := r.uses[name]
			if old == nil || old.Pkg() != nil && !inCell(old) || old.Parent() == types.Universe || s.stillMeans(name, old) {
				continue
			}
			list = append(list, Stale{key, name, r.source})
			if !canReplace(old, old) { // only variables and functions are reached by name
				continue
			}
			if r.uses[name] = lost; r.kind == token.FUNC {
				s.missed[name] = append(s.missed[name], old.Type())
			}
		}
	}
	return list
}

// staleValues finds the variables that have the methods of a replaced type.
func (s *Scope) staleValues() (list []Stale) {
	for name, old := range s.changed {
		named, ok := old.Type().(*types.Named)
		if !ok || named.Obj() != old || named.NumMethods() == 0 {
			continue
		}
		isOld := func(t types.Type) bool { n, ok := t.(*types.Named); return ok && n.Origin() == named }
		for _, obj := range s.names {
			if v, ok := obj.(*types.Var); ok && inCell(v) && holds(v.Type(), isOld, map[types.Type]bool{}) {
				list = append(list, Stale{v.Name(), name, s.place(v.Pos())})
			}
		}
	}
	return list
}

// holds reports whether t, or a type that it is made of, matches.
func holds(t types.Type, match func(types.Type) bool, seen map[types.Type]bool) bool {
	t = types.Unalias(t)
	if seen[t] {
		return false
	}
	seen[t] = true
	return match(t) || slices.ContainsFunc(rtype.Parts(t.Underlying()), func(part types.Type) bool { return holds(part, match, seen) })
}

// dropMethods forgets the methods of a type that u replaces. Those from other
// cells than the type's own would otherwise vanish without a word.
func (s *Scope) dropMethods(typeName string, u *Unit) {
	for _, key := range s.methodRecords(typeName) {
		own := s.records[typeName]
		if u.records[key] == nil && own != nil && !slices.Contains(own.methods, key[len(typeName)+1:]) {
			s.stale = append(s.stale, Stale{key, typeName, s.records[key].source})
		}
		delete(s.records, key)
	}
}

// methodKey returns Type.Method for a method of a cell's type, or "".
func methodKey(obj types.Object) string {
	if named := receiverOf(obj); named != nil && inCell(obj) && !types.IsInterface(named) {
		return named.Obj().Name() + "." + obj.Name()
	}
	return ""
}

func receiverOf(obj types.Object) *types.Named {
	if !isMethod(obj) {
		return nil
	}
	return NamedOf(obj.(*types.Func).Signature().Recv().Type())
}

// recordLiterals notes the names in the function literals that the cell
// stores in variables. These cannot be compiled again.
func (c *checker) recordLiterals() {
	c.unit.literals = map[string]*record{}
	visit := func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.AssignStmt:
			for _, left := range n.Lhs {
				c.recordLiteralsIn(n, left)
			}
		case *ast.ValueSpec:
			for _, left := range n.Names {
				c.recordLiteralsIn(n, left)
			}
		case *ast.FuncLit, *ast.FuncDecl:
			return false
		}
		return true
	}
	ast.Inspect(c.cell.decls, visit)
	for _, s := range c.top.statements {
		ast.Inspect(s, visit)
	}
}

func (c *checker) recordLiteralsIn(assignment ast.Node, left ast.Expr) {
	u := c.unit
	var id *ast.Ident
	for n := range ast.Preorder(left) { // the m of m[k].f
		if id, _ = n.(*ast.Ident); id != nil {
			break
		}
	}
	v, ok := u.Info.ObjectOf(id).(*types.Var)
	if !ok || !c.isSessionName(v) {
		return
	}
	uses := map[string]types.Object{}
	for n := range ast.Preorder(assignment) {
		if literal, ok := n.(*ast.FuncLit); ok {
			maps.Copy(uses, c.sessionNamesIn(literal))
		}
	}
	if len(uses) == 0 || !holds(v.Type(), mayBeFunc, map[types.Type]bool{}) {
		return
	}
	if u.literals[v.Name()] == nil {
		u.literals[v.Name()] = &record{kind: token.VAR, source: c.place(id.Pos()), uses: map[string]types.Object{}, holder: v}
	}
	maps.Copy(u.literals[v.Name()].uses, uses)
}

func mayBeFunc(t types.Type) bool {
	_, isFunc := t.Underlying().(*types.Signature)
	return isFunc || types.IsInterface(t) && t != errorType
}
