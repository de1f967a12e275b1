package callsite

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"weak"
)

type callsOn struct {
	line     int
	function string
}

// variables has, for the calls of a function on a line in the order in which they run, the variable that takes each result, or "".
type variables map[callsOn][]string

var sources sync.Map // a compiled file's path, or a weak pointer to a cell's token.File, to variables

// NoteCell records a cell's variables, for as long as its file lives.
func NoteCell(file *token.File, tree *ast.File) {
	key := weak.Make(file)
	sources.Store(key, variablesIn(file, tree))
	runtime.AddCleanup(file, func(key weak.Pointer[token.File]) { sources.Delete(key) }, key)
}

// Namer finds the variables to which a user's code assigns a library's results.
type Namer struct {
	// A stack gives no columns, so the calls on a line are told apart by the order in which they first run.
	seen map[Call][]uintptr
}

// Variable returns the name that takes a call's result, or "" if there is none or the source is not at hand.
func (n *Namer) Variable(c Call) string {
	names := variablesOf(c.source)[callsOn{c.line, c.Function}]
	if len(names) == 0 {
		return ""
	}
	if n.seen == nil {
		n.seen = map[Call][]uintptr{}
	}
	id := c.id
	if c.id = 0; !slices.Contains(n.seen[c], id) {
		n.seen[c] = append(n.seen[c], id)
	}
	return names[slices.Index(n.seen[c], id)%len(names)] // inlining repeats a line
}

func variablesOf(source any) variables {
	if known, ok := sources.Load(source); ok {
		return known.(variables)
	}
	path, compiled := source.(string)
	if !compiled {
		return nil
	}
	var found variables
	files := token.NewFileSet()
	if tree, err := parser.ParseFile(files, onDisk(path), nil, parser.SkipObjectResolution); err == nil {
		found = variablesIn(files.File(tree.FileStart), tree)
	}
	sources.Store(path, found)
	return found
}

// onDisk undoes -trimpath for a program that runs inside its own module.
func onDisk(path string) string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return path
	}
	inside, trimmed := strings.CutPrefix(path, build.Main.Path+"/")
	if !trimmed || filepath.IsAbs(path) {
		return path
	}
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, inside)
		}
	}
	return path
}

// settings are the methods that return their receiver, so that a variable takes the result of the call before them.
var settings = []string{"Named", "In", "On", "Slots", "Across"}

func variablesIn(file *token.File, tree *ast.File) variables {
	var calls []*ast.CallExpr
	taken := map[ast.Expr]string{}
	take := func(variable, value ast.Expr) {
		name, ok := variable.(*ast.Ident)
		for call, isCall := value.(*ast.CallExpr); ok && isCall; call, isCall = value.(*ast.CallExpr) {
			taken[call], value = name.Name, nil
			if method, is := call.Fun.(*ast.SelectorExpr); is && slices.Contains(settings, method.Sel.Name) {
				value = method.X
			}
		}
	}
	ast.Inspect(tree, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			calls = append(calls, n)
		case *ast.RangeStmt:
			take(n.Key, n.X)
		case *ast.AssignStmt:
			for i := 0; len(n.Lhs) == len(n.Rhs) && i < len(n.Lhs); i++ {
				take(n.Lhs[i], n.Rhs[i])
			}
		case *ast.ValueSpec:
			for i := 0; len(n.Names) == len(n.Values) && i < len(n.Names); i++ {
				take(n.Names[i], n.Values[i])
			}
		}
		return true
	})
	slices.SortFunc(calls, func(a, b *ast.CallExpr) int { return int(a.Rparen - b.Rparen) })
	found := variables{}
	for _, call := range calls {
		if callee, ok := call.Fun.(*ast.SelectorExpr); ok {
			at := callsOn{file.Line(call.Lparen), callee.Sel.Name}
			found[at] = append(found[at], taken[call])
		}
	}
	return found
}
