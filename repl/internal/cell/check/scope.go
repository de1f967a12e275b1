// Package check parses and type-checks cells against what earlier ones defined.
//
// Each cell is a package of its own, named main, into which the earlier
// objects that it mentions are inserted. Its statements are the body of one
// function, and the variables that they declare become package-level.
package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"sync"

	"npulab/repl/internal/cell/library"
)

// A Scope holds the names that a session's cells have defined.
type Scope struct {
	library *library.Library
	prelude *types.Package
	names   map[string]types.Object
	imports map[string]string       // paths by name; these outlive a variable that hides them
	unset   map[string]types.Object // variables whose declaration a failed cell did not reach
	records map[string]*record      // by name, or Type.Method
	origins sync.Map                // *token.File to Text; read when a goroutine fails

	literals map[string]*record      // by the variable that holds them
	changed  map[string]types.Object // what names meant before the latest cell, if older code cannot follow
	stale    []Stale                 // methods that the latest cell's types have lost
	missed   map[string][]types.Type // the types that names had when older functions last saw them
}

// NewScope returns a scope with the prelude and the preloaded packages.
func NewScope(lib *library.Library) (*Scope, error) {
	prelude, err := lib.Prelude()
	if err != nil {
		return nil, err
	}
	s := &Scope{
		library: lib, prelude: prelude, imports: library.Preloaded(),
		names: map[string]types.Object{}, unset: map[string]types.Object{}, records: map[string]*record{},
		literals: map[string]*record{}, changed: map[string]types.Object{}, missed: map[string][]types.Type{},
	}
	for _, name := range []string{"must", "display", "updateDisplay", "clearOutput", "input", "inputPassword"} {
		s.names[name] = prelude.Scope().Lookup(name)
	}
	return s, nil
}

// Names lists the defined and imported names, in order.
func (s *Scope) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.names)), maps.Keys(s.imports))
	slices.Sort(names)
	return slices.Compact(names)
}

// Lookup returns what a name means, or nil. An import is a *types.PkgName.
func (s *Scope) Lookup(name string) types.Object { return s.lookup(name, nil) }

func (s *Scope) lookup(name string, from *types.Package) types.Object {
	if obj, ok := s.names[name]; ok {
		return obj
	}
	if pkg := s.Package(name); pkg != nil {
		return types.NewPkgName(0, from, name, pkg)
	}
	return nil
}

// Package returns the package imported under a name, even if a variable now
// hides it, or nil.
func (s *Scope) Package(name string) *types.Package {
	path, ok := s.imports[name]
	if !ok {
		return nil
	}
	pkg, _ := s.library.Import(path)
	return pkg
}

// A Unit is a cell that has been checked.
type Unit struct {
	library.Source
	Entry       *types.Func // holds its statements, or is main; may be nil
	Definitions []Definition
	Extended    []*types.Named // earlier types whose methods it changes
	WholeFile   bool           // its variables start at zero, as a program's do
	// Dropped has, by opening parenthesis, the calls that fail the cell if their error is not nil.
	Dropped map[token.Pos]bool
	// Statements are the cell's own, one for each var spec, with the calls that show their values.
	Statements []ast.Stmt
	DeclaredBy map[ast.Stmt][]*ast.Ident // the names on the left of those that are declarations

	imports  map[string]types.Object // what its import declarations bind
	records  map[string]*record
	literals map[string]*record
	undo     []func()
	entry    *Entry
}

// A Definition is an object that a cell adds to the session.
type Definition struct {
	Object   types.Object
	Replaces types.Object // an earlier variable or function of the same type, whose place it takes
	Body     *types.Func  // for a function or method, the object that has its code
	Step     int          // for a variable, how many declarations must run before it exists

	// changesKind is set when, say, a variable takes the name of a constant of
	// its type, or a name gets back the type that older functions knew it by.
	// The name is bound at once, for older functions to be renewed.
	changesKind bool
}

// Abandon takes back what checking the cell did to earlier types.
func (u *Unit) Abandon() {
	for _, undo := range slices.Backward(u.undo) {
		undo()
	}
	u.undo = nil
}

// Define makes the names of a compiled cell visible, except for variables
// that its statements declare. It returns the objects that they hide.
func (s *Scope) Define(u *Unit) (hidden []types.Object) {
	for name, obj := range u.imports {
		if pkg, ok := obj.(*types.PkgName); ok {
			hidden = append(hidden, s.names[name])
			s.imports[name] = pkg.Imported().Path()
			delete(s.names, name)
			delete(s.records, name)
		} else {
			hidden = s.bind(u, obj, hidden)
		}
	}
	for _, d := range u.Definitions {
		switch named := receiverOf(d.Object); {
		case named != nil && slices.Contains(u.Extended, named):
			s.changed[methodKey(d.Object)] = d.Object
		case (d.Step == 0 || d.changesKind) && !isMethod(d.Object):
			hidden = s.bind(u, d.Object, hidden)
		}
	}
	maps.Copy(s.records, u.records)
	return hidden
}

// DefineVariables makes visible the variables of the declarations that ran.
// It returns the objects that they hide.
func (s *Scope) DefineVariables(u *Unit, steps int) (hidden []types.Object) {
	for _, d := range u.Definitions {
		switch name := d.Object.Name(); {
		case s.names[name] == d.Object:
		case d.Step > steps:
			hidden = append(hidden, s.unset[name])
			s.unset[name] = d.Object
		case d.Step > 0:
			hidden = s.bind(u, d.Object, hidden)
		}
	}
	for name, r := range u.literals {
		if s.names[name] == r.holder {
			s.literals[name] = r
		}
	}
	return hidden
}

func (s *Scope) bind(u *Unit, obj types.Object, hidden []types.Object) []types.Object {
	name := obj.Name()
	old := s.names[name]
	hidden = append(hidden, old, s.unset[name])
	if _, wasType := old.(*types.TypeName); wasType {
		s.dropMethods(name, u)
	}
	s.names[name] = obj
	if old != nil && inCell(old) && !s.stillMeans(name, old) {
		s.changed[name] = old
	}
	s.missed[name] = slices.DeleteFunc(s.missed[name], func(t types.Type) bool { return types.Identical(t, obj.Type()) })
	delete(s.literals, name)
	delete(s.unset, name)
	delete(s.records, name)
	return hidden
}

// Pointee returns what t points at, or t itself if it is not a pointer.
func Pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// NamedOf returns T for the named type T and for *T, and otherwise nil.
func NamedOf(t types.Type) *types.Named {
	named, _ := types.Unalias(Pointee(t)).(*types.Named)
	return named
}

func isMethod(obj types.Object) bool {
	fn, ok := obj.(*types.Func)
	return ok && fn.Signature().Recv() != nil
}

func isGeneric(obj types.Object) bool {
	t, ok := obj.Type().(interface{ TypeParams() *types.TypeParamList })
	_, isVar := obj.(*types.Var)
	return ok && !isVar && t.TypeParams().Len() > 0
}

func inCell(obj types.Object) bool { return obj.Pkg() != nil && obj.Pkg().Path() == "main" }

// canReplace reports whether code that used old can use obj in its place.
func canReplace(obj, old types.Object) bool {
	_, isVar := obj.(*types.Var)
	_, wasVar := old.(*types.Var)
	_, isFunc := obj.(*types.Func)
	_, wasFunc := old.(*types.Func)
	return (isVar && wasVar || isFunc && wasFunc) && inCell(old) && types.Identical(obj.Type(), old.Type())
}

// UsedByGenerics returns the objects that the cell's generic functions mention.
func (u *Unit) UsedByGenerics() (used []types.Object) {
	for _, file := range u.Files {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok {
				continue
			}
			if s := u.Info.Defs[fn.Name].(*types.Func).Signature(); s.TypeParams() == nil && s.RecvTypeParams() == nil {
				continue
			}
			for n := range ast.Preorder(fn) {
				if id, ok := n.(*ast.Ident); ok && u.Info.Uses[id] != nil {
					used = append(used, u.Info.Uses[id])
				}
			}
		}
	}
	return used
}
