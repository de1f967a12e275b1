package check

import (
	"go/ast"
	"strings"
)

// A Journal lists the cells that a session has compiled, in order. Checking
// them again in a new Scope gives every name the meaning that it had.
type Journal []*Entry

// An Entry is a cell, and how far it ran.
type Entry struct {
	Text
	Steps   int // as given to DefineVariables
	Failed  bool
	Renewal bool // an Outdated function, compiled again before the preceding cell ran
}

// Add appends what has been compiled. It counts as a renewal unless it is then run.
func (j *Journal) Add(u *Unit, text Text) {
	u.entry = &Entry{Text: text, Renewal: true}
	*j = append(*j, u.entry)
}

// Ran completes the unit's entry in the journal.
func (u *Unit) Ran(steps int, failed bool) {
	*u.entry = Entry{Text: u.entry.Text, Steps: steps, Failed: failed}
}

// keepStatements notes them before they are rewritten as assignments.
func (c *checker) keepStatements() {
	c.unit.Statements, c.unit.DeclaredBy = c.top.statements, map[ast.Stmt][]*ast.Ident{}
	for _, s := range c.top.statements {
		if c.variables(s) != nil {
			c.unit.DeclaredBy[s] = declaredBy(s)
		}
	}
}

// Written returns the name that the cell has where checking left id.
func Written(id *ast.Ident) string { return strings.TrimPrefix(id.Name, packagePrefix) }
