package export

import (
	"cmp"
	_ "embed"
	"go/ast"
	"go/parser"
	"go/token"
	"sync"
)

//go:embed helpers/helpers.go
var helpersFile string

// helperImports are the imports of that file, by name.
var helperImports = map[string]string{"fmt": "fmt", "log": "log", "os": "os", "strings": "strings"}

// helperFor renames the prelude's private functions.
var helperFor = map[string]string{
	"_must2": "mustBoth", "_check": "mustSucceed",
	"_result": "display", "_resultOrError": "displayOrFail", "_passing": "displayRich",
}

type helper struct {
	name, source string
	mentions     []string
}

var allHelpers = sync.OnceValue(func() (list []helper) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", helpersFile, parser.ParseComments)
	for _, decl := range file.Decls[1:] { // after the imports
		var h helper
		start := decl.Pos()
		for n := range ast.Preorder(decl) {
			start = min(start, n.Pos()) // of the comment
			if id, ok := n.(*ast.Ident); ok {
				h.name, h.mentions = cmp.Or(h.name, id.Name), append(h.mentions, id.Name)
			}
		}
		h.source = helpersFile[start-file.FileStart : decl.End()-file.FileStart]
		list = append(list, h)
	}
	return list
})

// useHelper adds the stand-in for a function of the prelude, and returns its name.
func (e *exporter) useHelper(name string) string {
	name = cmp.Or(helperFor[name], name)
	if path := helperImports[name]; path != "" {
		e.imports[path] = name
	}
	for _, h := range allHelpers() {
		if h.name == name && !e.helpers[name] {
			e.helpers[name] = true
			for _, mentioned := range h.mentions {
				e.useHelper(mentioned)
			}
		}
	}
	return name
}
