package assist

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/syntax"
)

// placeholder stands for the word being typed, which may be empty or a keyword.
const placeholder = "_typing"

// Candidate is one way to complete a word.
type Candidate struct{ Text, Kind, Type string }

// Complete returns, in order, what could replace cell[from:cursor]. Each begins with that text.
func Complete(scope *check.Scope, cell string, cursor int) (from int, candidates []Candidate) {
	code := goOnly(cell)
	tokens := syntax.Tokens(code[:cursor])
	if at := slices.IndexFunc(tokens, func(t syntax.Token) bool { return t.End == cursor && t.Start < cursor }); at >= 0 {
		switch last := tokens[at]; {
		case last.Kind == token.STRING && last.Open && inImport.MatchString(code[:last.Start]):
			return last.Start + 1, Words(library.Paths(), code[last.Start+1:cursor], "module")
		case last.Kind == token.STRING && last.Open:
			return last.Start + 1, Files(code[last.Start+1 : cursor])
		case last.Kind == token.COMMENT, last.Kind.IsLiteral() && last.Kind != token.IDENT:
			return cursor, nil
		}
	}

	from, end := wordAround(code, cursor)
	typed, found := code[from:cursor], map[string]Candidate{}
	offer := func(obj types.Object) {
		name := obj.Name()
		if _, hidden := found[name]; !hidden && strings.HasPrefix(name, typed) && isVisible(obj, typed) {
			kind, typ := Summary(obj)
			if kind == "type" { // a whole struct is too much for a menu
				typ = ""
			}
			found[name] = Candidate{name, kind, typ}
		}
	}
	d := draftAt(scope, code[:from], placeholder, code[end:])
	if selector, ok := nodeAbove(d, 1).(*ast.SelectorExpr); ok && selector.Sel == nodeAbove(d, 0) {
		offerSelections(scope, d.Info, selector.X, offer)
	} else if !strings.HasSuffix(code[:from], ".") {
		offerInScope(scope, d, typed, offer)
		for keyword := token.BREAK; keyword.IsKeyword(); keyword++ {
			if typed != "" && strings.HasPrefix(keyword.String(), typed) {
				found[keyword.String()] = Candidate{Text: keyword.String(), Kind: "keyword"}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		candidates = append(candidates, found[name])
	}
	return from, candidates
}

func isVisible(obj types.Object, typed string) bool {
	if strings.HasPrefix(obj.Name(), "_") {
		return typed != "" && obj.Pos().IsValid() && obj.Name() != placeholder && obj.Pkg().Path() == "main"
	}
	_, isPackage := obj.(*types.PkgName)
	return isPackage || obj.Exported() || obj.Pkg() == nil || shortNames(obj.Pkg()) == ""
}

// inImport matches code that ends where the path of an import may begin.
var inImport = regexp.MustCompile(`\bimport\s*(\([^()]*|[\w.]*\s*)$`)

func offerSelections(scope *check.Scope, info *types.Info, operand ast.Expr, offer func(types.Object)) {
	if t := info.TypeOf(operand); t != nil {
		for _, member := range members(t) {
			offer(member)
		}
	}
	if name, ok := operand.(*ast.Ident); ok {
		pkg := scope.Package(name.Name) // even if a variable hides it, as when the cell runs
		if imported, ok := info.Uses[name].(*types.PkgName); ok {
			pkg = imported.Imported()
		}
		if pkg != nil {
			for _, member := range pkg.Scope().Names() {
				offer(pkg.Scope().Lookup(member))
			}
		}
	}
}

// members returns a type's fields, the promoted ones included, and its methods.
func members(t types.Type) (list []types.Object) {
	seen := map[*types.Struct]bool{}
	for queue := []types.Type{t}; len(queue) > 0; queue = queue[1:] {
		if fields, ok := check.Pointee(queue[0]).Underlying().(*types.Struct); ok && !seen[fields] {
			seen[fields] = true
			for field := range fields.Fields() {
				if list = append(list, field); field.Embedded() {
					queue = append(queue, field.Type())
				}
			}
		}
	}
	for _, method := range typeutil.IntuitiveMethodSet(t, nil) {
		list = append(list, method.Obj())
	}
	return list
}

// offerInScope offers the innermost meaning of a name first.
func offerInScope(scope *check.Scope, d *check.Draft, typed string, offer func(types.Object)) {
	if literal, ok := nodeAbove(d, 1).(*ast.CompositeLit); ok && d.Info.TypeOf(literal) != nil {
		if fields, ok := check.Pointee(d.Info.TypeOf(literal)).Underlying().(*types.Struct); ok {
			for field := range fields.Fields() {
				offer(field)
			}
		}
	}
	if nodeAbove(d, 0) != nil {
		file := d.Info.Scopes[d.Path[0]]
		innermost := file.Innermost(d.Pos)
		for s := innermost; s != nil && s != types.Universe; s = s.Parent() {
			for _, name := range s.Names() {
				if _, obj := innermost.LookupParent(name, d.Pos); obj != nil && obj.Name() == name {
					offer(obj)
				}
			}
		}
	}
	if d != nil {
		for _, imported := range d.Imports {
			offer(imported)
		}
	}
	for _, name := range scope.Names() {
		if !strings.HasPrefix(name, typed) { // looking up a package loads it
			continue
		}
		if obj := scope.Lookup(name); obj != nil {
			offer(obj)
		}
	}
	for _, name := range types.Universe.Names() {
		offer(types.Universe.Lookup(name))
	}
}

// Words returns the words that begin with what was typed.
func Words(words []string, typed, kind string) (candidates []Candidate) {
	for _, word := range words {
		if strings.HasPrefix(word, typed) {
			candidates = append(candidates, Candidate{Text: word, Kind: kind})
		}
	}
	return candidates
}

// Files completes a path.
func Files(typed string) []Candidate {
	dir, base := filepath.Split(typed)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); base != "" || name[0] != '.' {
			if entry.IsDir() {
				name += "/"
			}
			paths = append(paths, dir+name)
		}
	}
	return Words(paths, typed, "path")
}
