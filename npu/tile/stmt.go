package tile

import (
	"iter"
	"slices"
)

// StmtKind says what a statement is.
type StmtKind string

// The statements. A kernel has only the first two, unless it is Manual.
const (
	For  StmtKind = "for"  // runs Body under Loop
	Do   StmtKind = "do"   // runs Op
	Set  StmtKind = "set"  // adds one to token ID
	Wait StmtKind = "wait" // takes one from token ID
	Next StmtKind = "next" // moves tile ID's cursor to its next slot
	// Behind starts the next stage of a software pipeline: the rest of the loop's body runs one more iteration late.
	Behind StmtKind = "behind"
)

// Stmt is a node of a kernel's or a routine's tree.
type Stmt struct {
	Kind StmtKind `json:"kind"`
	ID   int      `json:"id,omitempty"`
	Op   *Op      `json:"op,omitempty"`
	Loop *Loop    `json:"loop,omitempty"`
	Body []Stmt   `json:"body,omitempty"`
	// Line is where a user wrote the statement, as "file:line". It is empty for the compiler's own.
	Line string `json:"line,omitempty"`
}

// Token is a counting semaphore, by which one unit holds back another.
type Token struct {
	Name    string `json:"name"`
	Setter  string `json:"setter"`
	Waiter  string `json:"waiter"`
	Initial int    `json:"initial,omitempty"`
}

// Ops yields the operations of a body in text order.
func Ops(body []Stmt) iter.Seq[*Op] {
	return func(yield func(*Op) bool) { yieldOps(body, yield) }
}

func yieldOps(body []Stmt, yield func(*Op) bool) bool {
	for i := range body {
		if s := &body[i]; s.Kind == Do && !yield(s.Op) || !yieldOps(s.Body, yield) {
			return false
		}
	}
	return true
}

// Walk visits the operations of a body in text order, with the loops around each. It reuses that list.
func Walk(body []Stmt, visit func(s *Stmt, around []*Loop)) {
	walk(body, make([]*Loop, 0, MaxDepth), visit)
}

func walk(body []Stmt, around []*Loop, visit func(*Stmt, []*Loop)) {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case Do:
			visit(s, around)
		case For:
			walk(s.Body, append(around, s.Loop), visit)
		}
	}
}

// WholeRows reports for each of so many tiles whether all of its accesses start at its first row and cover the same rows.
// A transpose mixes the rows.
func WholeRows(body []Stmt, tiles int) []bool {
	whole, rows := slices.Repeat([]bool{true}, tiles), make([]*Expr, tiles)
	for op := range Ops(body) {
		for ref := range op.Refs() {
			a := len(ref.Extent) - 2
			if ref.Global || a < 0 {
				continue
			}
			if rows[ref.ID] == nil {
				rows[ref.ID] = &ref.Extent[a]
			}
			whole[ref.ID] = whole[ref.ID] && ref.Origin[a].Equal(Expr{}) && ref.Extent[a].Equal(*rows[ref.ID]) && op.Kind != Transpose
		}
	}
	return whole
}

// Refs yields an operation's result and then its operands.
func (op *Op) Refs() iter.Seq[*Ref] {
	return func(yield func(*Ref) bool) {
		more := yield(&op.Out)
		for i := 0; more && i < len(op.In); i++ {
			more = yield(&op.In[i])
		}
	}
}
