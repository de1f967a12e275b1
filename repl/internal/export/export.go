// Package export turns a session into a Go program.
//
// The cells are checked again, and their text is copied with as few changes as
// Go needs. Their statements become main. A name that had several meanings gets
// a suffix in all but the last, and a variable stays local to main unless a
// function uses it.
package export

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"

	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
)

// Header begins every exported program.
const Header = "// Exported from an npulab session."

type exporter struct {
	library *library.Library
	scope   *check.Scope
	cells   []*cell

	slots   map[types.Object]*slot
	ordered []*slot
	methods map[methodKey]*ast.FuncDecl // the last declaration of each
	imports map[string]string           // names by path
	helpers map[string]bool
	taken   map[string]bool // package-level names

	declarations, main strings.Builder
}

// cell is a checked entry of the journal.
type cell struct {
	*check.Unit
	statements []ast.Stmt // those that ran
	decls      []ast.Decl
}

// Program returns the source of a program that does what the session's cells
// did. Of a cell that failed, it has what is needed for the names that it defined.
func Program(journal check.Journal) ([]byte, error) {
	e := &exporter{
		library: library.New(),
		slots:   map[types.Object]*slot{}, methods: map[methodKey]*ast.FuncDecl{},
		imports: map[string]string{}, helpers: map[string]bool{}, taken: map[string]bool{},
	}
	var err error
	if e.scope, err = check.NewScope(e.library); err != nil {
		return nil, err
	}
	for _, entry := range journal {
		unit, err := e.scope.Check(entry.Text)
		if err != nil {
			return nil, fmt.Errorf("%s no longer compiles: %w", entry.Name, err)
		}
		e.scope.Define(unit)
		e.scope.DefineVariables(unit, entry.Steps)
		e.cells = append(e.cells, newCell(unit, entry))
	}
	e.findSlots()
	e.placeVariables()
	e.nameSlots()
	for i := 0; i < len(e.cells); {
		end := i + 1
		for end < len(journal) && journal[end].Renewal {
			end++
		}
		e.writeCell(e.cells[i], e.cells[i+1:end])
		i = end
	}
	return e.finish(e.assemble())
}

func newCell(unit *check.Unit, entry *check.Entry) *cell {
	c := &cell{Unit: unit, statements: unit.Statements, decls: unit.Files[len(unit.Files)-1].Decls}
	if entry.Failed {
		end := 0
		for steps := 0; steps < entry.Steps; end++ {
			if unit.DeclaredBy[c.statements[end]] != nil {
				steps++
			}
		}
		c.statements = c.statements[:end]
		if c.WholeFile {
			c.Entry = nil
		}
	}
	return c
}

// eachUse calls f with each identifier below root that refers to something.
func eachUse[Node ast.Node](c *cell, roots []Node, f func(*ast.Ident, types.Object)) {
	for _, root := range roots {
		for n := range ast.Preorder(root) {
			if id, ok := n.(*ast.Ident); ok && c.Info.ObjectOf(id) != nil {
				f(id, c.Info.ObjectOf(id))
			}
		}
	}
}
