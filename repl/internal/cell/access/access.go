// Package access gives this module's front ends the parts of a repl.Session
// that its public API leaves out.
package access

import (
	"npulab/repl/internal/cell/check"
)

// Parts may be used between cells.
type Parts struct {
	Scope   *check.Scope
	Journal *check.Journal
	Bundle  func(value any) (map[string][]byte, error)
}

// Of takes a *repl.Session. Package repl sets it.
var Of func(session any) Parts
